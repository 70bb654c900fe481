"""The plain calibrations: a temperature and, where it helps, a bias for each class."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Iterable

import numpy as np
from scipy import special

from keras_pcs.calibration.fit import labelwise
from keras_pcs.calibration.fit.absent_classes import absent_classes, fit_without, without_ruled_out
from keras_pcs.calibration.fit.temperature import BOUNDS, MIN_TEMPERATURE, TemperatureFit
from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

METHODS = ("auto", "temperature", "temperature_and_bias", "matrix", "grid")

_GRID = tuple(step / 10 for step in range(1, 101))
# How often the stand-in for "auto" may take a bias on data that need none.
_FALSE_BIAS_RATE = 0.001


def check_method(method: str | None) -> None:
    """Raises a `ValueError` unless `method` is one of `METHODS` or `None`."""
    if method is not None and method not in METHODS:
        raise ValueError(
            f"Unknown calibration method {method!r}. Pass one of "
            f"{', '.join(map(repr, METHODS))}, or None for no calibration."
        )


def fit_scaling(p: Predictions, method: str | None) -> Calibration:
    """Fits no more than a temperature and a bias, and never warns.

    `None` gives the identity. For `"auto"` and `"matrix"` this is a quick stand-in, by which a
    search ranks its candidates: a temperature, and a bias only where it clearly helps.
    """
    check_method(method)
    if method is None or not len(p):
        return Calibration()
    if p.has_several_outputs:
        return each_output(p, itertools.repeat(functools.partial(fit_scaling, method=method)))
    if p.is_multi_label:
        if method not in ("temperature", "grid"):
            return labelwise.fit_labels(p, scales=False)
        pooled = dataclasses.replace(p, origin=None)
        return labelwise.uniform(fit_scaling(pooled, method).temperature, p.width)
    if method == "grid":
        # `min` keeps the first of equals, so a tie goes to the smallest change.
        candidates = map(Calibration, sorted(_GRID, key=lambda t: abs(np.log(t))))
        return min(candidates, key=lambda candidate: scores.ece(rescale(p, candidate)))
    fit = functools.partial(_most_likely, method=method)
    return fit_without(absent_classes(p), without_ruled_out(p), fit)


def each_output(
    p: Predictions, fits: Iterable[Callable[[Predictions], Calibration]]
) -> Calibration:
    """Calibrates several outputs, each with its own fit. One without labels is left as it is."""
    pairs = zip(fits, p.by_output(), strict=False)
    return Calibration(outputs=tuple(f(q) if q.weights.any() else Calibration() for f, q in pairs))


def _most_likely(p: Predictions, method: str) -> Calibration:
    fit = TemperatureFit(p)
    plain = Calibration(fit.best_temperature())
    if method == "temperature":
        return plain
    biased = Calibration(*fit.best_temperature_and_bias(plain.temperature))
    if method == "temperature_and_bias":
        return biased
    gain = fit.nll(plain.temperature) - fit.nll(biased.temperature, biased.bias)
    return biased if gain > _gain_needed(p.logits.shape[1] - 1) else plain


def _gain_needed(num_parameters: int) -> float:
    """Returns the log likelihood ratio above which more parameters clearly help.

    It must pass a likelihood-ratio test and Akaike's criterion. With many classes the second is
    the stricter: a real but small bias costs more in noise than it gains on new data.
    """
    return max(float(special.chdtri(num_parameters, _FALSE_BIAS_RATE)) / 2, num_parameters)


def warn_if_at_bound(calibration: Calibration) -> None:
    """Warns if a fitted temperature is at an end of its method's range."""
    for part in calibration.outputs or ():
        warn_if_at_bound(part)
    # Only the grid gives exactly 0.1 or 10.
    if calibration.temperature in (MIN_TEMPERATURE, _GRID[0]):
        cause = (
            "Sharper predictions would fit better still, as when every sample is classified "
            "correctly, so the result may be overconfident. Use more data that the model was not "
            "trained on, and check `from_logits`."
        )
    elif calibration.temperature in (*BOUNDS, _GRID[-1]):
        cause = (
            "Flatter predictions would fit better still, as when the model is no better than "
            "chance. Check that it is trained and that the labels belong to these predictions."
        )
    else:
        return
    warnings.warn(
        f"The temperature fit reached its bound, {calibration.temperature:g}. {cause}",
        UserWarning,
        stacklevel=3,
    )
