"""Which models an ensemble takes, and with what shares: the selection of Caruana et al. (2004)."""

import numpy as np

from keras_pcs.scoring.predictions import Predictions

MOST_MEMBERS = 8
_STEPS = 24
_BAGS = 8
_LEAST_SHARE = 0.04  # A member with less costs as much to serve as any other.
_MOST_ROWS = 20_000


class Likelihoods:
    """The probability that a calibrated model gives each label, which is all that selection needs.

    Args:
        calibrated: Its predictions. Of very many, a fixed random part is kept.
    """

    def __init__(self, calibrated: Predictions) -> None:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(calibrated.weights))
        self.values = np.exp(-np.minimum(calibrated.losses[rows[:_MOST_ROWS]], 700))
        self.weights = calibrated.weights[rows[:_MOST_ROWS]]

    @property
    def nll(self) -> float:
        """That of the model alone."""
        return mixed_nll([self], np.ones(1))


def mixed_nll(each: list[Likelihoods], shares: np.ndarray) -> float:
    """Returns the NLL of a weighted mean of some models' probabilities."""
    mean = shares @ np.stack([own.values for own in each])
    return float(np.average(-np.log(mean), weights=each[0].weights))


def select(each: list[Likelihoods], most: int = MOST_MEMBERS) -> np.ndarray:
    """Returns each model's share, which is 0 for all but `most`.

    The model that lowers the NLL most is added again and again, and may be one that is already in.
    So that the shares follow the rows' noise less, that is repeated on resampled rows, and they
    are then moved halfway to equal ones.
    """
    values, weights = np.stack([own.values for own in each]), each[0].weights
    kept = np.arange(len(each))
    while True:
        rng = np.random.default_rng(0)
        bags = (weights * rng.exponential(size=len(weights)) for _ in range(_BAGS))
        found = np.mean([_greedy(values[kept], bag) for bag in bags], axis=0)
        best = np.argsort(-found, kind="stable")[: max(most, 1)]
        best = np.sort(best[found[best] >= min(_LEAST_SHARE, found.max())])
        if len(best) == len(kept):
            return np.bincount(kept, (found + 1 / len(kept)) / 2, len(each))
        kept = kept[best]


def _greedy(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total, counts = np.zeros(values.shape[1]), np.zeros(len(values))
    for _ in range(_STEPS):
        best = np.argmax(np.log(total + values) @ weights)
        total += values[best]
        counts[best] += 1
    return counts / _STEPS
