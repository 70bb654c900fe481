"""Thresholds at which a calibrated model says yes as often as the user's model did.

They are matched to the user's decisions and never to the labels, so they cannot overfit those.
"""

import numpy as np
from scipy import special

from keras_pcs.scoring.predictions import Predictions

_MOST_LOGITS = 2**19
_MOST_ROUNDS = 30
_FARTHEST = 60.0  # In log-odds. Anything beyond is a mask.


def fit_thresholds(own: Predictions, result: Predictions) -> np.ndarray:
    """Returns a threshold for each label of one output, or for each class, which then sum to 1.

    Args:
        own: The user's model as it was.
        result: The result's calibrated predictions of the same rows, none of which it learned from.
    """
    if own.is_multi_label:
        pairs = zip(own.by_label(), result.by_label(), strict=True)
        return np.array([fit_thresholds(*pair)[1] for pair in pairs])
    rows = np.flatnonzero(own.weights)
    rows = rows[:: len(rows) * own.num_classes // _MOST_LOGITS + 1]
    shifts = np.zeros(own.num_classes)
    if not len(rows):
        return special.softmax(shifts)
    before, logits, weights = _margins(own.stored[rows]), result.stored[rows], own.weights[rows]
    if len(shifts) == 2:
        return special.softmax([0, _crossing(before[:, 1], _margins(logits)[:, 1], weights)])
    for _ in range(_MOST_ROUNDS):
        after = _margins(logits - shifts)
        drifts = drift(before.argmax(axis=1), after.argmax(axis=1), weights, len(shifts))
        # A class that wins and loses samples at random needs no threshold of its own.
        if not len(moved := np.flatnonzero(np.abs(drifts) > 1.001)):
            break
        for k in moved:  # By half, since the classes that it trades with move too.
            shifts[k] += _crossing(before[:, k], after[:, k], weights) / 2
    return special.softmax(shifts)


def drift(before: np.ndarray, after: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Returns how much more often each class is chosen, in standard errors of chance swaps."""
    weights = weights * (before != after)
    gained = np.bincount(after, weights, size) - np.bincount(before, weights, size)
    variance = np.bincount(after, weights**2, size) + np.bincount(before, weights**2, size)
    return gained / np.sqrt(np.maximum(variance, 1e-300))


def _margins(logits: np.ndarray) -> np.ndarray:
    """Returns how far each class is ahead of the best other one."""
    second, first = np.partition(logits, -2, axis=1)[:, -2:, None].swapaxes(0, 1)
    return np.clip(logits - np.where(logits == first, second, first), -_FARTHEST, _FARTHEST)


def _crossing(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> float:
    """Returns the value that has the place among `after` which 0 has among `before`."""
    values, inverse = np.unique(after, return_inverse=True)
    below, above = before[before <= 0], before[before > 0]
    if len(below) and len(above) and len(values) > 1:
        totals = np.bincount(inverse, weights).cumsum()[:-1]
        cut = np.abs(totals - weights[before <= 0].sum()).argmin()
        return float(np.interp(0, [below.max(), above.min()], values[cut : cut + 2]))
    slope = after.std() / before.std() if before.std() else 1.0
    nearest, end = (below.max(), values[-1]) if len(below) else (above.min(), values[0])
    return float(np.clip(end - slope * nearest, -_FARTHEST, _FARTHEST))
