"""What the result does to the user's decisions, in words."""

from collections.abc import Sequence

import numpy as np

from keras_pcs.report.compare.decisions import Change
from keras_pcs.report.text.names import class_label, quoted
from keras_pcs.report.text.wordings import wording_of


def opening(
    found: Sequence[Change],
    outputs: Sequence[str | None],
    names_by_output: Sequence[list[str] | None],
) -> list[str]:
    """Returns a line for each output in which a class or label is predicted more or less often."""
    lines = []
    for change, output, names in zip(found, outputs, names_by_output, strict=True):
        if not len(moved := change.moved()):
            continue
        where = "" if output is None else f" in output {quoted(output)}"
        text = f"Decisions: {max(change.share, 0.001):.1%}{where} differ from your model's, and "
        effect, remedy = wording_of(change.own.parts[0]).of_change(change, moved, names)
        lines.append(text + effect + remedy * (change.thresholds is not None))
    return lines


def describe(change: Change, names: Sequence[str] | None) -> str:
    """Says how to decide as the user's model did, where each sample has one class."""
    if change.thresholds is None or np.ptp(np.log(change.thresholds)) < 0.002:
        if not change.share:
            return "The result makes the same decisions as your model."
        return f"The result decides otherwise than your model on {change.share:.1%} of the samples."
    if len(change.thresholds) > 2:
        return (
            "To predict each class as often as your model did, divide the probabilities by "
            "`result.thresholds` before you take the largest."
        )
    # Near 1 it is the distance from 1 that needs its three digits.
    distance = float(f"{change.thresholds.min():.3g}")
    threshold = 1 - distance if change.thresholds[1] > 0.5 else distance
    return (
        f"To predict {class_label(1, names)} as often as your model did, do so above "
        f"{threshold:.12g} and not above 0.5. That is in `result.thresholds`."
    )
