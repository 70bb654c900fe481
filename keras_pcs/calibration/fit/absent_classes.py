"""What the data cannot teach: classes or labels without samples, and a probability of zero."""

import dataclasses
from collections.abc import Callable

import numpy as np

from keras_pcs.calibration.fit.evidence import effective_weights
from keras_pcs.calibration.fit.temperature import rough_temperature
from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.scoring.nll import spans
from keras_pcs.scoring.predictions import Predictions

# How often a fair sample may be taken to lack a class.
_FALSE_ABSENCE_RATE = 0.001
_MAX_RULED_OUT = 0.05


def without_ruled_out(p: Predictions) -> Predictions:
    """Drops a few rows whose label was given a probability of 0, which no temperature can mend.

    Where they are many, or the only mistakes, they are all that shows the overconfidence, and stay.
    """
    if not p.ruled_out.any():
        return p
    few = np.average(p.ruled_out, weights=p.weights) <= _MAX_RULED_OUT
    return p.take(~p.ruled_out) if few and p.weights[~p.ruled_out & ~p.correct].any() else p


def absent_classes(p: Predictions) -> np.ndarray:
    """Returns a mask of the classes that have no sample, though the model expects several."""
    num_classes = p.num_classes
    unseen = np.bincount(p.labels, p.weights, num_classes) == 0
    if not unseen.any():
        return unseen
    # An underconfident model expects every class, so it is sharpened first. It is never softened:
    # the absence itself would call for that.
    temperature = min(rough_temperature(p), 1)
    weights, sharpened = effective_weights(p), Calibration(temperature)
    expected = sum(
        weights[rows] @ rescale(p.take(rows), sharpened).probabilities for rows in spans(p.stored)
    )
    return unseen & (expected > np.log(num_classes / _FALSE_ABSENCE_RATE))


def without_absent_labels(p: Predictions) -> Predictions:
    """Drops rows of no weight, and labels without a positive though the model expects several."""
    count, weights = p.width, p.weights / p.weights[p.weights > 0].mean()
    seen = np.bincount(p.columns, weights * p.labels, count)
    expected = np.bincount(p.columns, weights * p.probabilities[:, 1], count)
    absent = (seen == 0) & (expected > np.log(count / _FALSE_ABSENCE_RATE))
    return p.take((p.weights > 0) & ~absent[p.columns])


def fit_without(
    absent: np.ndarray, p: Predictions, fit: Callable[[Predictions], Calibration]
) -> Calibration:
    """Fits a calibration without a matrix to the other classes; `absent` keep their probability."""
    if not absent.any():
        return fit(p)
    if (~absent).sum() < 2:
        return Calibration()
    p = p.take(p.weights > 0)
    renumbered = np.cumsum(~absent)[p.labels] - 1
    fitted = fit(dataclasses.replace(p, logits=p.logits[:, ~absent], labels=renumbered))
    if fitted.bias is None:
        return fitted

    def mass(bias: np.ndarray | None) -> np.ndarray:
        probabilities = rescale(p, Calibration(fitted.temperature, bias)).probabilities
        return p.weights @ probabilities[:, absent] + np.finfo(float).tiny

    bias = np.full(len(absent), fitted.bias.mean())
    bias[~absent] = fitted.bias
    target = mass(None)
    for _ in range(8):
        bias[absent] += np.log(target / mass(bias))
    return dataclasses.replace(fitted, bias=bias)
