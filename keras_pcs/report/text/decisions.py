"""What the result does to the decisions that the user's model made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_pcs.decisions.thresholds import drift
from keras_pcs.report.compare import confusion
from keras_pcs.report.text.names import class_label, names_by_output, quoted
from keras_pcs.scoring.predictions import Predictions

_CLEAR = 2.0  # Standard errors.


class Change(NamedTuple):
    """One output of the user's model as it was, beside the result as it is returned.

    Attributes:
        thresholds: None for a result that was saved without them.
        names: What its classes or labels are called.
    """

    own: Predictions
    result: Predictions
    thresholds: np.ndarray | None
    names: list[str] | None

    @property
    def share(self) -> float:
        """The share of the decisions that differ."""
        differ = self.own.logits.argmax(axis=1) != self.result.logits.argmax(axis=1)
        return float(self.own.weights @ differ / max(self.own.weights.sum(), 1e-300))

    def f1_scores(self) -> np.ndarray:
        """Returns each label's F1: the user's, the result's at 0.5, and at its threshold."""
        scores = [confusion.overlaps(p)[0] for p in (self.own, self.result)]
        if self.thresholds is None:
            return np.array([*scores, np.nan * scores[0]])
        restored = confusion.overlaps(self.result, self.result.decisions(self.thresholds))[0]
        return np.array([*scores, restored])


def changes(
    own: Predictions,
    result: Predictions,
    thresholds: Sequence[np.ndarray] | None,
    names: Sequence[str] | None,
) -> list[Change]:
    """Returns the change in each output."""
    outputs = own.by_output(), result.by_output()
    each = [thresholds[n] if thresholds else None for n in range(len(outputs[0]))]
    return list(map(Change, *outputs, each, names_by_output(own, names)))


def opening(found: Sequence[Change]) -> list[str]:
    """Returns a line for each output in which a class or label is predicted more or less often."""
    lines = []
    for change in found:
        if not len(moved := _moved(change)):
            continue
        origin, share = change.own.origin, f"{max(change.share, 0.001):.1%}"
        where = f" in output {quoted(origin.parts[0].name)}" if origin and found[1:] else ""
        text = f"Decisions: {share}{where} differ from your model's, and "
        if change.own.is_multi_label:
            own, plain, restored = map(confusion.mean, change.f1_scores())
            text += f"macro F1 at 0.5 goes from {own:.1%} to {plain:.1%}."
            remedy = f" At `result.thresholds` it is {restored:.1%}."
        else:
            text += _recalls(change, moved)
            remedy = " To decide as before, use `result.thresholds`."
        lines.append(text + remedy * (change.thresholds is not None))
    return lines


def _recalls(change: Change, moved: np.ndarray) -> str:
    """Names the class whose recall falls most, and the one whose recall rises most."""
    (old, true, _), (new, _, _) = map(confusion.counts, change[:2])
    before, after = (right / np.maximum(true, 1e-300) for right in (old, new))
    gains = (after - before)[moved]
    named = [int(moved[np.argmax(sign * gains)]) for sign in (-1, 1) if max(sign * gains) >= 0.01]
    if not named:
        return "no class's recall clearly changes by a point."
    labels = [class_label(k, change.names) for k in named]
    spans = [f"from {before[k]:.0%} to {after[k]:.0%}" for k in named]
    other = f" That of {labels[1]} goes {spans[1]}." if named[1:] else ""
    return f"the recall of {labels[0]} goes {spans[0]}.{other}"


def describe(change: Change) -> str:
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
        f"To predict {class_label(1, change.names)} as often as your model did, do so above "
        f"{threshold:.12g} and not above 0.5. That is in `result.thresholds`."
    )


def _moved(change: Change) -> np.ndarray:
    """Returns the classes or labels that gain or lose more samples than chance swaps explain."""
    before, after = (p.logits.argmax(axis=1) for p in change[:2])
    differ, origin = np.flatnonzero(before != after), change.own.origin
    before, after, weights = before[differ], after[differ], change.own.weights[differ]
    if origin and change.own.is_multi_label:  # A no is a class that is not counted.
        before, after = (np.where(said, origin.columns[differ], -1) for said in (before, after))
    classes, numbers = np.unique([before, after], return_inverse=True)
    before, after = numbers.reshape(2, -1)
    drifts = drift(before, after, weights, len(classes))
    return classes[np.abs(drifts) > _CLEAR]
