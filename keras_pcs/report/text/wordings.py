"""What a summary says of an output's classes, and what it says of its labels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_pcs.report.compare import confusion
from keras_pcs.report.compare.decisions import Change
from keras_pcs.report.text.layout import ARROW
from keras_pcs.report.text.names import class_label
from keras_pcs.scoring.origins import Part

_OF_A_LABEL = {
    "predicted": "predicted %",
    "observed": "observed %",
    "ece": "ECE %",
    "auroc": "AUROC",
    "nll": "NLL",
    "baseline_nll": "baseline's NLL",
    "threshold": "threshold",
    "your_f1": "your F1 %",
    "f1": "F1 at 0.5, %",
    "f1_at_threshold": "F1 at threshold, %",
}
_OF_A_CLASS = {
    "true": "true %",
    "predicted": "predicted %",
    "ece": "ECE %",
    "baseline_ece": "baseline's ECE %",
    "iou": "IoU %",
    "baseline_iou": "baseline's IoU %",
}


class Wording(NamedTuple):
    """The words for one kind of output.

    Attributes:
        of_rows: The caption of the table of all rows.
        of_result: That of the result's breakdown, with a place for its `order`.
        headings: Of the breakdown's columns.
        of_change: Takes a change, its `moved` and their names. Returns a sentence on its effect,
            and one on the thresholds that undo it.
    """

    of_rows: str
    of_result: str
    headings: dict[str, str]
    of_change: Callable[[Change, np.ndarray, Sequence[str] | None], tuple[str, str]]


def wording_of(part: Part) -> Wording:
    """Returns the words that suit one output."""
    return _OF_LABELS if part.multi_label else _OF_CLASSES


def _recalls(change: Change, moved: np.ndarray, names: Sequence[str] | None) -> tuple[str, str]:
    """Names the class whose recall falls most, and the one whose recall rises most."""
    remedy = " If you want the old balance back, `result.thresholds` gives it."
    before, after = change.recalls()
    gains = (after - before)[moved]
    named = [int(moved[np.argmax(sign * gains)]) for sign in (-1, 1) if max(sign * gains) >= 0.01]
    if not named:
        return "No class's recall clearly changes by a point.", remedy
    labels = [class_label(k, names) for k in named]
    spans = [f"from {before[k]:.0%} to {after[k]:.0%}" for k in named]
    other = f" That of {labels[1]} goes {spans[1]}." if named[1:] else ""
    return f"The share of {labels[0]} that is found (its recall) goes {spans[0]}.{other}", remedy


def _macro_f1(change: Change, moved: np.ndarray, names: Sequence[str] | None) -> tuple[str, str]:
    own, plain, restored = map(confusion.mean, change.f1_scores())
    effect = f"Macro F1 at 0.5 goes from {own:.1%} to {plain:.1%}."
    return effect, f" At `result.thresholds` it is {restored:.1%}."


_OF_CLASSES = Wording(
    "After calibration. All but accuracy are means over classes, so that a common one cannot hide "
    "the others.",
    "The result's classes, {order}. A class's ECE is among whatever is predicted to be of it, and "
    "is noisy where that is little.",
    _OF_A_CLASS,
    _recalls,
)
_OF_LABELS = Wording(
    f"F1 is at a threshold of 0.5, uncalibrated{ARROW}calibrated, and the rest is after "
    "calibration. Every column but micro F1 is a mean over the labels.",
    "The result's labels, {order}. Your F1 is that of your model as it was, at 0.5.",
    _OF_A_LABEL,
    _macro_f1,
)
