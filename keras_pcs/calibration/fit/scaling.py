"""The plain calibrations, of any outputs: a temperature and, where it helps, a bias."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterable

from keras_pcs.calibration.fit.class_scaling import GRID
from keras_pcs.calibration.fit.families import family_of
from keras_pcs.calibration.fit.temperature import BOUNDS, MIN_TEMPERATURE
from keras_pcs.calibration.maps import Calibration
from keras_pcs.scoring.predictions import Predictions

METHODS = ("auto", "temperature", "temperature_and_bias", "matrix", "grid")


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
    return family_of(p).scaling(method)


def each_output(
    p: Predictions, fits: Iterable[Callable[[Predictions], Calibration]]
) -> Calibration:
    """Calibrates several outputs, each with its own fit. One without labels is left as it is."""
    pairs = zip(fits, p.by_output(), strict=False)
    return Calibration(outputs=tuple(f(q) if q.weights.any() else Calibration() for f, q in pairs))


def warn_if_at_bound(calibration: Calibration) -> None:
    """Warns if a fitted temperature is at an end of its method's range."""
    for part in calibration.outputs or ():
        warn_if_at_bound(part)
    # Only the grid gives exactly 0.1 or 10.
    if calibration.temperature in (MIN_TEMPERATURE, GRID[0]):
        cause = (
            "Sharper predictions would fit better still, as when every sample is classified "
            "correctly, so the result may be overconfident. Use more data that the model was not "
            "trained on, and check `from_logits`."
        )
    elif calibration.temperature in (*BOUNDS, GRID[-1]):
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
