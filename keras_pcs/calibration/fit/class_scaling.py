"""A temperature and, where it helps, a bias for each class of a softmax or of one sigmoid."""

import functools

import numpy as np
from scipy import special

from keras_pcs.calibration.fit.absent_classes import absent_classes, fit_without, without_ruled_out
from keras_pcs.calibration.fit.temperature import TemperatureFit
from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

GRID = tuple(step / 10 for step in range(1, 101))
# How often the stand-in for "auto" may take a bias on data that need none.
_FALSE_BIAS_RATE = 0.001


def scale_classes(p: Predictions, method: str) -> Calibration:
    """Fits what `method` allows. `"auto"` and `"matrix"` take a bias only if it clearly helps."""
    if method == "grid":
        # `min` keeps the first of equals, so a tie goes to the smallest change.
        candidates = map(Calibration, sorted(GRID, key=lambda t: abs(np.log(t))))
        return min(candidates, key=lambda candidate: scores.ece(rescale(p, candidate)))
    fit = functools.partial(_most_likely, method=method)
    return fit_without(absent_classes(p), without_ruled_out(p), fit)


def _most_likely(p: Predictions, method: str) -> Calibration:
    fit = TemperatureFit(p)
    plain = Calibration(fit.best_temperature())
    if method == "temperature":
        return plain
    biased = Calibration(*fit.best_temperature_and_bias(plain.temperature))
    if method == "temperature_and_bias":
        return biased
    gain = fit.nll(plain.temperature) - fit.nll(biased.temperature, biased.bias)
    return biased if gain > _gain_needed(p.num_classes - 1) else plain


def _gain_needed(num_parameters: int) -> float:
    """Returns the log likelihood ratio above which more parameters clearly help.

    It must pass a likelihood-ratio test and Akaike's criterion. With many classes the second is
    the stricter: a real but small bias costs more in noise than it gains on new data.
    """
    return max(float(special.chdtri(num_parameters, _FALSE_BIAS_RATE)) / 2, num_parameters)
