"""Figures for each class or label, which a mean over pixels, tokens or labels hides."""

import numpy as np

from keras_pcs.report.compare.reliability import binned_gaps
from keras_pcs.scoring.predictions import Predictions


def counts(p: Predictions, predicted: np.ndarray | None = None) -> np.ndarray:
    """Returns the right, the true and the predicted weight of each class or label."""
    predicted = p.predicted if predicted is None else predicted
    right, true = p.weights * (predicted == p.labels), p.named(p.labels)
    pairs = (true, right), (true, p.weights), (p.named(predicted), p.weights)
    # The first cell gathers each no, which counts for no label.
    return np.array([np.bincount(at + 1, weights, p.width + 1)[1:] for at, weights in pairs])


def overlaps(p: Predictions, decisions: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns each one's F1 (Dice) and IoU; NaN where it is ignored, or not even predicted."""
    right, true, predicted = counts(p, decisions)
    both = np.where(p.scored_classes & (true + predicted > 0), true + predicted, np.nan)
    return 2 * right / both, right / (both - right)


def class_eces(p: Predictions) -> np.ndarray:
    """Returns the ECE among whatever is predicted as each class; NaN where nothing is.

    Among whatever truly has a class, even a perfect model would look miscalibrated.
    """
    predicted, size = p.predicted, p.num_classes
    gaps = binned_gaps(p.confidences, p.correct, p.weights, predicted, size)
    totals = np.bincount(predicted, p.weights, size) * p.scored_classes
    return np.abs(gaps).sum(axis=1) / np.where(totals > 0, totals, np.nan)


def f1_scores(p: Predictions) -> dict[str, float]:
    """Returns those of several labels at a threshold of 0.5."""
    right, true, predicted = counts(p).sum(axis=1)
    micro = float(2 * right / (true + predicted)) if true + predicted else np.nan
    return {"micro_f1": micro, "macro_f1": mean(overlaps(p)[0])}


def mean(values: np.ndarray) -> float:
    """Returns the mean of the figures that are defined."""
    return np.nan if np.isnan(values).all() else float(np.nanmean(values))
