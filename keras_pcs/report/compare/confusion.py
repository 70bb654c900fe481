"""Figures for each class or label, which a mean over pixels, tokens or labels hides."""

import numpy as np

from keras_pcs.report.compare import classes
from keras_pcs.report.compare.reliability import binned_gaps
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions


def counts(p: Predictions, predicted: np.ndarray | None = None) -> np.ndarray:
    """Returns the right, the true and the predicted weight of each class or label."""
    predicted = p.logits.argmax(axis=1) if predicted is None else predicted
    if p.origin and p.is_multi_label:
        columns, size = p.origin.columns, p.origin.parts[0].width
        flags = p.labels * predicted, p.labels, predicted
        return np.array([np.bincount(columns, p.weights * flag, size) for flag in flags])
    right = p.weights * (predicted == p.labels)
    pairs = (p.labels, right), (p.labels, p.weights), (predicted, p.weights)
    return np.array([np.bincount(at, weights, p.logits.shape[1]) for at, weights in pairs])


def overlaps(p: Predictions, decisions: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns each one's F1 (Dice) and IoU; NaN where it is ignored, or not even predicted."""
    right, true, predicted = counts(p, decisions)
    scored = p.is_multi_label or p.scored_classes
    both = np.where(scored & (true + predicted > 0), true + predicted, np.nan)
    return 2 * right / both, right / (both - right)


def class_eces(p: Predictions) -> np.ndarray:
    """Returns the ECE among whatever is predicted as each class; NaN where nothing is.

    Among whatever truly has a class, even a perfect model would look miscalibrated.
    """
    predicted, size = p.logits.argmax(axis=1), p.logits.shape[1]
    gaps = binned_gaps(p.confidences, p.correct, p.weights, predicted, size)
    totals = np.bincount(predicted, p.weights, size) * p.scored_classes
    return np.abs(gaps).sum(axis=1) / np.where(totals > 0, totals, np.nan)


def figures(p: Predictions) -> dict[str, float]:
    """Returns the figures that are usual for one output's kind."""
    f1, iou = overlaps(p)
    if not p.is_multi_label:
        found = {"macro_f1": mean(f1), "mean_iou": mean(iou), "class_ece": mean(class_eces(p))}
        return {"accuracy": 1 - scores.error(p), **found}
    ranked = np.array([classes.ranking_scores(label) for label in p.by_label()])
    return {
        **f1_scores(p),
        "auroc": mean(ranked[:, 0]),
        "average_precision": mean(ranked[:, 1]),
        "classwise_ece": scores.classwise_ece(p),
    }


def f1_scores(p: Predictions) -> dict[str, float]:
    """Returns those of several labels at a threshold of 0.5."""
    right, true, predicted = counts(p).sum(axis=1)
    micro = float(2 * right / (true + predicted)) if true + predicted else np.nan
    return {"micro_f1": micro, "macro_f1": mean(overlaps(p)[0])}


def mean(values: np.ndarray) -> float:
    """Returns the mean of the figures that are defined."""
    return np.nan if np.isnan(values).all() else float(np.nanmean(values))
