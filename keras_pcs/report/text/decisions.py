"""What the result does to the user's decisions, in words."""

from collections.abc import Sequence

import numpy as np

from keras_pcs.report.compare import confusion
from keras_pcs.report.compare.decisions import Change
from keras_pcs.report.text.names import class_label, quoted


def opening(found: Sequence[Change], names_by_output: Sequence[list[str] | None]) -> list[str]:
    """Returns a line for each output in which a class or label is predicted more or less often."""
    lines = []
    for change, names in zip(found, names_by_output, strict=True):
        if not len(moved := change.moved()):
            continue
        origin, share = change.own.origin, f"{max(change.share, 0.001):.1%}"
        where = f" in output {quoted(origin.parts[0].name)}" if origin and found[1:] else ""
        text = f"Decisions: {share}{where} differ from your model's, and "
        if change.own.is_multi_label:
            own, plain, restored = map(confusion.mean, change.f1_scores())
            text += f"macro F1 at 0.5 goes from {own:.1%} to {plain:.1%}."
            remedy = f" At `result.thresholds` it is {restored:.1%}."
        else:
            text += _recalls(change, moved, names)
            remedy = " To decide as before, use `result.thresholds`."
        lines.append(text + remedy * (change.thresholds is not None))
    return lines


def _recalls(change: Change, moved: np.ndarray, names: Sequence[str] | None) -> str:
    """Names the class whose recall falls most, and the one whose recall rises most."""
    before, after = change.recalls()
    gains = (after - before)[moved]
    named = [int(moved[np.argmax(sign * gains)]) for sign in (-1, 1) if max(sign * gains) >= 0.01]
    if not named:
        return "no class's recall clearly changes by a point."
    labels = [class_label(k, names) for k in named]
    spans = [f"from {before[k]:.0%} to {after[k]:.0%}" for k in named]
    other = f" That of {labels[1]} goes {spans[1]}." if named[1:] else ""
    return f"the recall of {labels[0]} goes {spans[0]}.{other}"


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
