"""Figures that error and ECE hide when there are two classes, or rare ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring.predictions import Predictions

# A class is rare below this fraction of an even share.
_RARE = 0.25


class Recalls(NamedTuple):
    """Each class's number of samples, and `(rows, 2, classes)` recalls: raw, then calibrated."""

    counts: np.ndarray
    values: np.ndarray


def class_counts(p: Predictions) -> np.ndarray:
    """Returns each class's number of samples that have weight."""
    samples = p.samples
    totals = np.bincount(samples, p.weights)[samples]  # A soft label is shared.
    shares = p.weights / np.where(totals > 0, totals, 1)
    return np.ceil(np.bincount(p.labels, shares, p.num_classes) - 1e-6).astype(int)


def needs_class_figures(p: Predictions) -> bool:
    """Returns whether there are two classes, or one that is rare by count or by weight."""
    num_classes = p.num_classes
    sizes = class_counts(p), np.bincount(p.labels, p.weights, num_classes)
    return num_classes == 2 or any(size.min() < _RARE * size.mean() for size in sizes)


def recalls(p: Predictions) -> np.ndarray:
    """Returns the share of each class that is classified correctly; NaN for an absent class."""
    num_classes = p.num_classes
    totals = np.bincount(p.labels, p.weights, num_classes)
    found = np.bincount(p.labels, p.weights * p.correct, num_classes)
    return found / np.where(totals > 0, totals, np.nan)


def recalls_by_row(rows: Sequence[Row]) -> Recalls:
    """Returns every row's recalls."""
    values = np.array([[recalls(row.raw), recalls(row.calibrated)] for row in rows])
    return Recalls(class_counts(rows[0].raw), values)


def ranking_scores(p: Predictions) -> tuple[float, float]:
    """Returns AUROC and average precision, or NaN twice if only one class is present.

    With two classes they are those of class 1. With more they are plain means, over the classes
    that are present, of each class against the rest.
    """
    present = np.flatnonzero(class_counts(p))
    if len(present) < 2:
        return np.nan, np.nan
    if p.num_classes == 2:
        return rank(_log_odds(p), p.labels == 1, p.weights)
    each = enumerate(p.each_class(logs=True))
    by_class = [rank(logs, p.labels == k, p.weights) for k, logs in each if k in present]
    auroc, average_precision = np.mean(by_class, axis=0)
    return float(auroc), float(average_precision)


def rank(values: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Returns the AUROC and average precision of values that should be high for positives."""
    # Both curves turn only at a positive's value. Placing the negatives among those spares a
    # sort of all samples for each class.
    is_hit = is_positive & (weights > 0)
    levels, inverse = np.unique(-values[is_hit], return_inverse=True)
    hits = np.bincount(inverse, weights[is_hit])
    negatives = np.where(is_positive, 0.0, weights)
    places = np.searchsorted(levels, -values)
    is_tied = levels.take(places, mode="clip") == -values
    false_alarms = np.bincount(places, negatives, len(levels))[: len(levels)].cumsum()
    ties = np.bincount(places[is_tied], negatives[is_tied], len(levels))

    outranked = (false_alarms - ties / 2) / negatives.sum()
    precisions = hits.cumsum() / (hits.cumsum() + false_alarms)
    auroc = 1 - np.average(outranked, weights=hits)
    return float(auroc), float(np.average(precisions, weights=hits))


def _log_odds(p: Predictions) -> np.ndarray:
    return p.logits[:, 1] - p.logits[:, 0]
