"""The temperature and the bias that make labels most likely.

The NLL is convex in the bias and the inverse temperature, here called the scale, so a local
minimum is the minimum.
"""

import functools
from collections.abc import Callable

import numpy as np
from scipy import optimize

from keras_pcs.calibration.fit.evidence import effective_weights
from keras_pcs.scoring.nll import HUGE_LOGITS, HUGE_TOLERANCE, Rescalings
from keras_pcs.scoring.predictions import Predictions

MIN_TEMPERATURE = 0.01
_USUAL_MAX_TEMPERATURE = 100.0
# For logits so large that the usual bound would not flatten them.
_WIDE_MAX_TEMPERATURE = 1e8
_LARGE_LEAD = 10.0
BOUNDS = (MIN_TEMPERATURE, _USUAL_MAX_TEMPERATURE, _WIDE_MAX_TEMPERATURE)

# The deviation of a normal prior on each bias. It weighs less than one sample of the class, yet
# keeps the bias of a class without samples finite.
_BIAS_DEVIATION = 3.0
_ROUGH_ROWS = 400
_NEAR = 0.3  # How far the logarithm of a rough temperature is likely to be off.


class TemperatureFit:
    """Finds the temperature, or the temperature and the bias, for some predictions.

    The weights are the effective ones, so a difference of NLLs is a log likelihood ratio. A fit to
    many logits starts from a few rows, and stops well within its sampling error.
    """

    def __init__(self, p: Predictions) -> None:
        self._rescalings = Rescalings(p.stored, p.labels, effective_weights(p))
        self._many, self._huge = self._rescalings.is_single, p.stored.size >= HUGE_LOGITS
        self._start = p.take(_rough_rows(p)) if self._many and len(p) > 2 * _ROUGH_ROWS else None

    def nll(self, temperature: float, bias: np.ndarray | None = None) -> float:
        """Returns the summed NLL of `logits / temperature + bias`."""
        return self._rescalings.nll_and_slopes(1 / temperature, bias)[0]

    def best_temperature(self) -> float:
        """Returns the temperature of least NLL; exactly a bound, if the minimum lies beyond it."""
        pieces = self._rescalings.pieces
        if not any(logits[:, weights > 0].any() for logits, weights in pieces):
            return 1.0  # Every temperature gives the same uniform predictions.

        @functools.cache
        def slope(log_scale: float) -> float:
            return self._rescalings.nll_and_slopes(np.exp(log_scale))[1]

        low, high = -np.log(_USUAL_MAX_TEMPERATURE), -np.log(MIN_TEMPERATURE)
        if self._start is not None:
            near = -np.log(TemperatureFit(self._start).best_temperature()) + np.array(
                [-_NEAR, _NEAR]
            )
            if low < near[0] and near[1] < high and slope(near[0]) < 0 < slope(near[1]):
                error = HUGE_TOLERANCE**0.5 if self._huge else 1e-5
                return _temperature_at_root(slope, near[0], near[1], error)
        if slope(low) >= 0:
            leads = [-np.partition(logits, -2, axis=0)[-2] for logits, _ in pieces]
            if np.median(np.concatenate(leads)) < _LARGE_LEAD:
                return _USUAL_MAX_TEMPERATURE
            low, high = -np.log(_WIDE_MAX_TEMPERATURE), low
            if slope(low) >= 0:
                return _WIDE_MAX_TEMPERATURE
        if slope(high) <= 0:
            return MIN_TEMPERATURE
        return _temperature_at_root(slope, low, high, 1e-8)

    def best_temperature_and_bias(self, temperature: float) -> tuple[float, np.ndarray]:
        """Returns the most probable temperature and bias, given the best temperature alone."""
        start, count = 1 / temperature, len(self._rescalings.counts)
        # In standard errors, rare and common classes converge alike, and one tolerance suits any
        # data.
        units = self._rescalings.curvatures(start, _BIAS_DEVIATION**-2) ** -0.5

        def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
            scale, bias = x[0] * units[0], x[1:] * units[1:]
            nll, scale_slope, bias_slopes = self._rescalings.nll_and_slopes(scale, bias)
            pull = bias / _BIAS_DEVIATION**2
            return nll + (pull * bias).sum() / 2, np.append(scale_slope, bias_slopes + pull) * units

        # A bias can raise the best temperature, so one that is near the usual bound gets room.
        near = temperature > _USUAL_MAX_TEMPERATURE / 2 and temperature != _USUAL_MAX_TEMPERATURE
        largest = _WIDE_MAX_TEMPERATURE if near else _USUAL_MAX_TEMPERATURE
        low, high = 1 / largest / units[0], 1 / MIN_TEMPERATURE / units[0]
        # L-BFGS-B calls threaded LAPACK at each step, which on a busy machine is several times
        # slower than the whole of a small fit. TNC calls none, but evaluates far more often. Its
        # own scaling is turned off, as `units` does that better.
        ones = np.ones_like(units)
        options = {"gtol": 1e-3, "maxfun": 2000, "scale": ones, "offset": 0 * ones}
        tolerance = HUGE_TOLERANCE if self._huge else 1e-7
        x = optimize.minimize(
            objective,
            np.append(start, np.zeros(count)) / units,
            jac=True,
            method="L-BFGS-B" if self._many else "TNC",
            bounds=[(low, high)] + [(None, None)] * count,
            options={"gtol": 0.05, "ftol": tolerance} if self._many else options,
        ).x
        if x[0] <= low:
            temperature = largest
        elif x[0] >= high:
            temperature = MIN_TEMPERATURE
        else:
            temperature = float(1 / (x[0] * units[0]))
        return temperature, x[1:] * units[1:]


def _temperature_at_root(
    slope: Callable[[float], float], low: float, high: float, error: float
) -> float:
    # SciPy's function outlives the call in a cycle, so it must not hold the logits.
    return float(np.exp(-optimize.brentq(lambda x, f: f(x), low, high, (slope,), xtol=error)))


def rough_temperature(p: Predictions) -> float:
    """Returns the best temperature for a few of the rows; at a bound only if all the rows agree."""
    temperature = TemperatureFit(p.take(_rough_rows(p))).best_temperature()
    return TemperatureFit(p).best_temperature() if temperature in BOUNDS else temperature


def _rough_rows(p: Predictions) -> np.ndarray:
    rows = np.flatnonzero(p.weights)
    return rows[:: max(len(rows) // _ROUGH_ROWS, 1)]
