"""Calibration after training: a temperature and, where it helps, a bias for each class."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from keras_pcs.calibration import scores
from keras_pcs.calibration.likelihood import MAX_TEMPERATURE, MIN_TEMPERATURE, Likelihood
from keras_pcs.calibration.predictions import Predictions

METHODS = ("auto", "temperature", "temperature_and_bias", "grid")

_GRID = tuple(step / 10 for step in range(1, 101))
# How often "auto" may take a bias on data that need none.
_FALSE_BIAS_RATE = 0.001


@dataclass(frozen=True, eq=False)
class Calibration:
    """A rescaling of logits: calibrated logits are `logits / temperature + bias`.

    Attributes:
        temperature: Above 1 it softens predictions, below 1 it sharpens them.
        bias: `None`, or one shift for each class. A common shift changes no probability, so it is
            stored with `bias[0] == 0`. For one sigmoid, the logit's shift is `bias[1]`.
    """

    temperature: float = 1.0
    bias: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not 0 < self.temperature < np.inf:
            raise ValueError(
                f"`temperature` is {self.temperature!r}. Pass a finite positive number."
            )
        object.__setattr__(self, "temperature", float(self.temperature))
        if self.bias is not None:
            bias = np.asarray(self.bias, dtype=np.float64)
            if bias.ndim != 1 or len(bias) < 2 or not np.isfinite(bias).all():
                raise ValueError(
                    f"`bias` is {self.bias!r}. Expected one finite number for each class. "
                    "For one sigmoid, pass `[0, shift]`."
                )
            object.__setattr__(self, "bias", bias - bias[0])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calibration) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def _values(self) -> tuple[float, ...]:
        return (self.temperature, *(() if self.bias is None else self.bias))


def fit_calibration(
    y_true: Any,
    y_pred: Any,
    *,
    method: str = "temperature",
    from_logits: bool = False,
    sample_weight: Any = None,
) -> Calibration:
    """Fits a calibration to predictions on data that the model was not trained on.

    Args:
        y_true: Class indices of shape `(n,)` or `(n, 1)`, or one-hot rows.
        y_pred: Outputs of shape `(n, classes)`, or `(n,)` or `(n, 1)` for one sigmoid.
        method: One of
            - `"temperature"`: the temperature of least NLL, from 0.01 to 100.
            - `"temperature_and_bias"`: that and a bias for each class, which undoes class
              weights and resampling. A bias can change the predicted class.
            - `"auto"`: the second where the data clearly call for a bias, else the first.
            - `"grid"`: the paper's, the temperature of least ECE among 0.1, 0.2, … 10.
        from_logits: Whether `y_pred` holds logits and not probabilities.
        sample_weight: One weight for each sample. Only their ratios matter.

    Raises:
        ValueError: If `method` is unknown, or the data are not those of a classifier.

    Warns:
        UserWarning: If the temperature is at an end of its range.

    Example:
        >>> calibration = fit_calibration([0, 0, 0, 1], [[2, 0]] * 4, from_logits=True)
        >>> round(calibration.temperature, 4)
        1.8205
    """
    p = Predictions.read(y_true, y_pred, from_logits=from_logits, sample_weight=sample_weight)
    calibration = fit_scaling(p, method)
    warn_if_at_bound(calibration)
    return calibration


def check_method(method: str | None) -> None:
    """Raises a `ValueError` unless `method` is one of `METHODS` or `None`."""
    if method is not None and method not in METHODS:
        raise ValueError(
            f"Unknown calibration method {method!r}. Pass one of "
            f"{', '.join(map(repr, METHODS))}, or None for no calibration."
        )


def fit_scaling(p: Predictions, method: str | None) -> Calibration:
    """Fits as `fit_calibration` does, but never warns. `None` gives the identity."""
    check_method(method)
    if method is None:
        return Calibration()
    if method == "grid":
        # `min` keeps the first of equals, so a tie goes to the smallest change.
        candidates = map(Calibration, sorted(_GRID, key=lambda t: abs(np.log(t))))
        return min(candidates, key=lambda candidate: scores.ece(rescale(p, candidate)))

    likelihood = Likelihood(p)
    plain = Calibration(likelihood.best_temperature())
    if method == "temperature":
        return plain
    biased = Calibration(*likelihood.best_temperature_and_bias(plain.temperature))
    if method == "temperature_and_bias":
        return biased
    gain = likelihood.nll(plain.temperature) - likelihood.nll(biased.temperature, biased.bias)
    return biased if gain > _gain_needed(p.logits.shape[1] - 1) else plain


def _gain_needed(num_parameters: int) -> float:
    """Returns the log likelihood ratio above which more parameters clearly help.

    It must pass a likelihood-ratio test and Akaike's criterion. With many classes the second is
    the stricter: a real but small bias costs more in noise than it gains on new data.
    """
    return max(float(special.chdtri(num_parameters, _FALSE_BIAS_RATE)) / 2, num_parameters)


def rescale(p: Predictions, calibration: Calibration) -> Predictions:
    """Returns the predictions after calibration."""
    if calibration == Calibration():
        return p
    logits = p.logits / calibration.temperature
    if calibration.bias is not None:
        if len(calibration.bias) != logits.shape[1]:
            raise ValueError(
                f"The calibration has a bias for {len(calibration.bias)} classes, but the "
                f"predictions have {logits.shape[1]}. Fit it to this model's predictions."
            )
        logits += calibration.bias
    return p.with_logits(logits)


def warn_if_at_bound(calibration: Calibration) -> None:
    """Warns if a fitted temperature is at an end of its method's range."""
    # Only the grid gives exactly 0.1 or 10.
    if calibration.temperature in (MIN_TEMPERATURE, _GRID[0]):
        cause = (
            "Sharper predictions would fit better still, as when every sample is classified "
            "correctly, so the result may be overconfident. Use more data that the model was not "
            "trained on, and check `from_logits`."
        )
    elif calibration.temperature in (MAX_TEMPERATURE, _GRID[-1]):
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
