"""Weighted scores of `Predictions`. Lower is better for all of them."""

import numpy as np

from keras_pcs.scoring.predictions import Predictions

# float32(0.6) and 1 - 0.7 lie just above the edges that they stand for. Raising the edges by about
# one float32 step puts them in the bin they close, whichever type or route they came by.
_EDGE_TOLERANCE = 1e-7


def check_num_bins(num_bins: int) -> None:
    """Raises a `ValueError` unless `num_bins` is a positive integer."""
    if isinstance(num_bins, bool) or not isinstance(num_bins, int | np.integer) or num_bins < 1:
        raise ValueError(f"`num_bins` is {num_bins!r}. Pass a positive integer, such as 15.")


def inner_edges(num_bins: int) -> np.ndarray:
    """Returns the edges between equal-width bins, in float32 so that Keras can share them."""
    check_num_bins(num_bins)
    return (np.arange(1, num_bins) / num_bins + _EDGE_TOLERANCE).astype(np.float32)


def bin_indices(probabilities: np.ndarray, num_bins: int) -> np.ndarray:
    """Returns the `(low, high]` bin of each probability. The first bin also holds 0."""
    return np.searchsorted(inner_edges(num_bins), probabilities)


def error(p: Predictions) -> float:
    """Returns the share of samples whose most likely class is not their label."""
    return _mean(~p.correct, p)


def nll(p: Predictions) -> float:
    """Returns the mean of -log(probability of the label), in nats."""
    return _mean(p.losses, p)


def brier(p: Predictions) -> float:
    """Returns the mean of Σ over classes of (one-hot - probability)², from 0 to 2.

    One sigmoid has two classes, so its score is twice the mean of (label - probability)².
    """
    return _mean(p.briers, p)


def ece(p: Predictions, num_bins: int = 15) -> float:
    """Returns Σ over equal-width bins of (share of samples) × |accuracy - mean confidence|."""
    gaps = np.bincount(bin_indices(p.confidences, num_bins), _weighted_gaps(p))
    return float(np.abs(gaps).sum() / p.weights.sum())


def mce(p: Predictions, num_bins: int = 15) -> float:
    """Returns the largest |accuracy - mean confidence| of an equal-width bin that has weight."""
    bins = bin_indices(p.confidences, num_bins)
    gaps = np.bincount(bins, _weighted_gaps(p))
    weights = np.bincount(bins, p.weights)
    filled = weights > 0
    return float(np.abs(gaps[filled] / weights[filled]).max())


def adaptive_ece(p: Predictions, num_bins: int = 15) -> float:
    """Returns the ECE over bins of equal weight.

    Samples of equal confidence are pooled, and a pool that straddles an edge is shared between
    the bins in proportion. So order does not matter, and a weight of 2 equals two samples.
    """
    check_num_bins(num_bins)
    _, pools = np.unique(p.confidences, return_inverse=True)
    weight_below = np.append(0.0, np.bincount(pools, p.weights).cumsum())
    gap_below = np.append(0.0, np.bincount(pools, _weighted_gaps(p)).cumsum())
    edges = np.linspace(0.0, weight_below[-1], num_bins + 1)
    gaps = np.diff(np.interp(edges, weight_below, gap_below))
    return float(np.abs(gaps).sum() / weight_below[-1])


def classwise_ece(p: Predictions, num_bins: int = 15) -> float:
    """Returns the mean over classes of the ECE of a class's probability against "is that class"."""
    if p.is_multi_label:
        return float(np.mean([binary_ece(q, num_bins) for q in p.by_label() if q.weights.any()]))
    num_classes = p.num_classes
    cells = bin_indices(p.probabilities, num_bins)
    cells += np.arange(num_classes) * num_bins
    size = num_classes * num_bins
    predicted = np.bincount(cells.ravel(), (p.probabilities * p.weights[:, None]).ravel(), size)
    observed = np.bincount(cells[np.arange(len(p)), p.labels], p.weights, size)
    gaps = np.abs(observed - predicted).reshape(num_classes, -1).sum(axis=1)
    return float(gaps[p.scored_classes].mean() / p.weights.sum())


def binary_ece(p: Predictions, num_bins: int = 15) -> float:
    """Returns the ECE of the probability of class 1 against "is class 1"."""
    stated = p.probabilities[:, 1]
    gaps = np.bincount(bin_indices(stated, num_bins), p.weights * (p.labels - stated))
    return float(np.abs(gaps).sum() / p.weights.sum())


def _weighted_gaps(p: Predictions) -> np.ndarray:
    return p.weights * (p.correct - p.confidences)


def _mean(values: np.ndarray, p: Predictions) -> float:
    # Not a dot product: waking BLAS's threads costs more than the sum.
    return float((values * p.weights).sum() / p.weights.sum())
