"""Calibrating several labels: one line for all, and for each a departure that is shrunk to zero.

How far the labels depart from the common line is estimated from them all. So a rare label borrows
the others' calibration, and a common one gets its own.
"""

import dataclasses

import numpy as np
from scipy import special

from keras_pcs.calibration.fit.absent_classes import without_absent_labels
from keras_pcs.calibration.fit.evidence import effective_weights, prior_variance
from keras_pcs.calibration.fit.minimiser import minimise
from keras_pcs.calibration.fit.temperature import BOUNDS, TemperatureFit, rough_temperature
from keras_pcs.calibration.maps import Calibration, rescaled_logits
from keras_pcs.scoring.nll import sigmoid_losses
from keras_pcs.scoring.predictions import Predictions

_TINY = 1e-6
_COUPLING_PRICE = 5.0  # The log likelihood that its two new numbers must gain.


def uniform(temperature: float, count: int, shift: float = 0.0) -> Calibration:
    """Returns the calibration that treats `count` labels alike."""
    return Calibration(temperature, by_label=np.tile([1.0, shift], (count, 1)))


def fit_labels(p: Predictions, *, scales: bool) -> Calibration:
    """Fits a temperature, a bias for each label and, with `scales`, a scale for each."""
    count = p.width
    p = without_absent_labels(p)
    if len(np.unique(p.labels)) < 2:
        return uniform(1.0, count)
    temperature, bias = TemperatureFit(p).best_temperature_and_bias(rough_temperature(p))
    if temperature in BOUNDS:
        return uniform(temperature, count, bias[1] - bias[0])
    columns, weights = p.columns, effective_weights(p)
    logits = np.diff(p.logits)[:, 0] / temperature + bias[1] - bias[0]

    def by_label(values: np.ndarray) -> np.ndarray:
        return np.bincount(columns, values, count)

    stated = special.expit(logits)
    curvatures = weights * stated * (1 - stated)
    # A label's scale turns about the logit at which it is most in doubt, and so leaves its bias be.
    centres = by_label(curvatures * logits) / (by_label(curvatures) + _TINY)
    features = [np.ones(len(p)), logits - centres[columns]][: 1 + scales]
    bends = np.array([by_label(curvatures * feature**2) for feature in features]) + _TINY
    slopes = [by_label(weights * (stated - p.labels) * feature) for feature in features]
    ranges = (1e-3, 9.0), (1e-4, 0.25)
    families = zip(slopes, bends, ranges, strict=False)
    variances = np.array([[prior_variance(s, b, *ends)[0]] for s, b, ends in families])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        table = x.reshape(len(features), -1)
        common, own = table[:, :1], table[:, 1:]
        moved = logits + sum(
            row[columns] * f for row, f in zip(common + own, features, strict=True)
        )
        gaps = weights * (special.expit(moved) - p.labels)
        gradient = np.array([by_label(gaps * feature) for feature in features])
        loss = (weights * sigmoid_losses(moved, p.labels)).sum()
        both = np.hstack([gradient.sum(axis=1, keepdims=True), gradient + own / variances])
        return loss + (own**2 / variances).sum() / 2, both.ravel()

    of_all = np.hstack([bends.sum(axis=1, keepdims=True), bends + 1 / variances]).ravel()
    table = minimise(objective, np.zeros_like(of_all), of_all)[0].reshape(len(features), -1)
    changes = table[:, :1] + table[:, 1:]
    # The order of a label's probabilities is never reversed.
    steeper = np.maximum(changes[1], -0.9) if scales else np.zeros(count)
    shifts = (1 + steeper) * (bias[1] - bias[0]) + changes[0] - steeper * centres
    shifts[by_label(weights) == 0] = bias[1] - bias[0]
    steeper[by_label(weights) == 0] = 0
    return Calibration(temperature, by_label=np.column_stack([1 + steeper, shifts]))


def couple(p: Predictions, lines: Calibration) -> Calibration:
    """Adds a coupling, which all labels share, if it clearly helps."""
    p = without_absent_labels(p)
    if len(np.unique(p.labels)) < 2 or lines.temperature in BOUNDS:
        return lines
    odds, weights = rescaled_logits(p, lines)[:, 1], effective_weights(p)
    above = np.logaddexp(0, odds)
    # The first two are the slopes far below and far above 50%, which bounds can keep positive.
    features, stated = (
        np.array([odds - above, above, np.ones(len(p)), p.logits[:, 0]]),
        special.expit(odds),
    )

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        moved = x @ features
        loss = weights @ sigmoid_losses(moved, p.labels)
        return float(loss), features @ (weights * (special.expit(moved) - p.labels))

    start, curvatures = np.array([1.0, 1, 0, 0]), features**2 @ (weights * stated * (1 - stated))
    bounds = np.array([[0.2, 5], [0.2, 5], [-10, 10], [-3, 3]])
    (low, high, shift, pull), loss = minimise(objective, start, curvatures + 1, bounds)
    if objective(start)[0] - loss < _COUPLING_PRICE:
        return lines
    return dataclasses.replace(lines, coupling=(low, shift, high - low, pull))
