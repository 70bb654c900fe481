"""The picture of each row's gain. It is HTML, so that its text wraps on a phone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from keras_pcs.report.compare.intervals import Interval
from keras_pcs.report.compare.rows import FREE_ROWS
from keras_pcs.report.findings import Findings, Number
from keras_pcs.report.text.changes import amount, reach

_WAYS = "better", "worse"
_EDGE = 3  # Percent of the width, to keep marks whole.
_NARROWEST = 0.01  # A smaller gain does not matter, and must not look large.


class Bar(NamedTuple):
    """One row. `at`, `left` and `right` are percentages of the picture's width."""

    name: str
    tag: str
    figure: str
    range: str
    at: float
    left: float
    right: float
    is_marked: bool


class Chart(NamedTuple):
    """A heading, its text, and bars about a line at `zero`, which stands for `reference`."""

    title: str
    text: str
    reference: str
    zero: float
    bars: list[Bar]


def chart_of(findings: Findings) -> Chart | None:
    """Returns any rivals against the result, or else the search's rows against the baseline."""
    if not (findings.is_measured and findings.rows[1:]):
        return None
    own, result = findings.rows[0], findings.row(findings.result)
    is_nll = math.isclose(*(float(own.figures[key]) for key in ("objective", "calibrated_nll")))
    score = "log loss is, which is not the same as its accuracy" if is_nll else "score is"
    reading = (
        f"A dot shows how much better or worse a model's {score}. Its bar covers what the true "
        "figure may be. Where a bar crosses the line, the difference could be chance."
    )
    if rivals := {rival.name: rival.change for rival in findings.rivals}:
        reference = "the deployed model"
        zero, bars = _bars(rivals, float(result.figures["objective"]), None)
        text = f"The upright line is {reference}. {reading}"
        return Chart("Is another model better?", text, reference, zero, bars)
    rows = {row.name: row.differences["objective"] for row in findings.rows[1:]}
    is_calibrated = own.figures["nll"] != own.figures["calibrated_nll"]
    reference = "calibration alone" if is_calibrated else "your model"
    zero, bars = _bars(rows, own_score := float(own.figures["objective"]), findings.result)
    line = "your model after calibration alone" if is_calibrated else reference
    line += ", which is the result" * (result is own)
    text = f"The search tried these variants of the model. The upright line is {line}. {reading}"
    own_change = float(result.differences["objective"][0]) if result is not own else 0
    if any(float(change[0]) < own_change - _NARROWEST * abs(own_score) for change in rows.values()):
        text += (
            " Another row looks better than the result here, which can be luck. The search chose "
            "on the validation data, and made allowance for luck."
        )
    return Chart("What the search gained", text, reference, zero, bars)


def _bars(
    rows: dict[str, tuple[Number, Number, Number]], score: float, marked: str | None
) -> tuple[float, list[Bar]]:
    changes = {name: Interval(*map(float, ends)) for name, ends in rows.items()}
    gains = {name: [-end / (abs(score) or 1) for end in c] for name, c in changes.items()}
    least, most = _span(list(gains.values()), gains.get(marked or "", []))

    def place(gain: float) -> float:
        share = (min(max(gain, least), most) - least) / (most - least) if gain == gain else 0
        return round(_EDGE + (100 - 2 * _EDGE) * share, 1)

    bars = [
        Bar(
            name,
            "the result" if name == marked else "free alternative" * (name in FREE_ROWS),
            amount(change.estimate, score, _WAYS),
            reach(
                change._replace(low=change.high, high=change.low), score, _WAYS
            ),  # As it is drawn.
            place(gains[name][0]),
            place(gains[name][2]),
            place(gains[name][1]),
            name == marked,
        )
        for name, change in changes.items()
    ]
    return place(0), bars


def _span(gains: Sequence[Sequence[float]], marked: Sequence[float]) -> tuple[float, float]:
    """A row that has lost badly runs off the edge, and so does not flatten the others."""
    ends = [end for row in gains for end in row if math.isfinite(end)]
    most = max([_NARROWEST, *ends])
    kept = [max((row[0] for row in gains if math.isfinite(row[0])), default=0), *marked]
    bound = min([-2 * most, -0.05, *(1.2 * end for end in kept if math.isfinite(end))])
    return max(min([-_NARROWEST, *ends]), bound), most
