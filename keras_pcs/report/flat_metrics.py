"""The result's figures, in the form that experiment trackers take."""

import math
import re

from keras_pcs.report.findings import Findings

_BEFORE_CALIBRATION = ("error", "nll", "brier", "ece", "classwise_ece")
_LONGEST = 200  # MLflow takes 250 characters.


def flat_metrics(findings: Findings, prefix: str) -> dict[str, float]:
    """Returns the finite figures, under names of ASCII letters, digits and underscores."""
    if not re.fullmatch(r"([A-Za-z_]\w{0,39})?", prefix, re.ASCII):
        raise ValueError(
            "`prefix` must be up to 40 ASCII letters, digits and underscores that start with no "
            f'digit, such as "test_". Received: {prefix!r}.'
        )
    if not findings.is_measured:
        return {}
    own, row = findings.rows[0], findings.row(findings.result)
    figures = [
        (key.removeprefix("calibrated_") if "/" not in key else f"output_{key}", value)
        for key, value in row.figures.items()
        if key not in _BEFORE_CALIBRATION and not key.rpartition("/")[2].startswith("uncalibrated_")
    ]
    figures += [
        ("baseline_nll", own.figures["calibrated_nll"]),
        ("original_nll", own.figures["nll"]),
        ("num_samples", findings.num_samples),
    ]
    if score := abs(float(own.figures["objective"])):
        ends = row.differences.get("objective", (0, 0, 0))
        gains = (0 - float(end) / score for end in ends)
        figures += zip(("gain", "gain_high", "gain_low"), gains, strict=True)
    flat: dict[str, float] = {}
    taken = set()
    for key, value in figures:
        name = prefix + re.sub(r"\W", "_", key, flags=re.ASCII)[-_LONGEST:]
        while name in taken:  # Two outputs' names differed only in other characters.
            name += "_"
        taken.add(name)
        if math.isfinite(float(value)):
            flat[name] = float(value)
    return flat
