"""What the result does to the decisions that the user's model made."""

from typing import NamedTuple

import numpy as np

from keras_pcs.decisions.thresholds import drift
from keras_pcs.report.compare import classes, confusion
from keras_pcs.report.compare.rows import Lineup
from keras_pcs.scoring.predictions import Predictions

_CLEAR = 2.0  # Standard errors.


class Change(NamedTuple):
    """One output of the user's model as it was, beside the result as it is returned.

    Attributes:
        thresholds: None for a result that was saved without them.
    """

    own: Predictions
    result: Predictions
    thresholds: np.ndarray | None

    @property
    def share(self) -> float:
        """The share of the decisions that differ."""
        differ = self.own.predicted != self.result.predicted
        return float(self.own.weights @ differ / max(self.own.weights.sum(), 1e-300))

    def f1_scores(self) -> np.ndarray:
        """Returns each label's F1: the user's, the result's at 0.5, and at its threshold."""
        scores = [confusion.overlaps(p)[0] for p in (self.own, self.result)]
        if self.thresholds is None:
            return np.array([*scores, np.nan * scores[0]])
        restored = confusion.overlaps(self.result, self.result.decisions(self.thresholds))[0]
        return np.array([*scores, restored])

    def recalls(self) -> list[np.ndarray]:
        """Returns each class's recall before and after. That of an absent class is 0."""
        return [np.nan_to_num(classes.recalls(p)) for p in (self.own, self.result)]

    def moved(self) -> np.ndarray:
        """Returns the classes or labels that gain or lose more than chance swaps explain."""
        before, after = (p.named(p.predicted) for p in (self.own, self.result))
        differ = np.flatnonzero(before != after)
        before, after, weights = before[differ], after[differ], self.own.weights[differ]
        involved, numbers = np.unique([before, after], return_inverse=True)
        before, after = numbers.reshape(2, -1)
        return involved[np.abs(drift(before, after, weights, len(involved))) > _CLEAR]


def changes(lineup: Lineup) -> list[Change]:
    """Returns the change in each output."""
    returned = lineup.chosen.calibrated if lineup.returned is None else lineup.returned
    own = lineup.own.raw.by_output()
    unsaved = [None] * len(own)
    return list(map(Change, own, returned.by_output(), lineup.thresholds or unsaved))
