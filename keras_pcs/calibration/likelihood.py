"""The temperature and the bias that make labels most likely.

The NLL is convex in the bias and the inverse temperature, here called the scale, so a local
minimum is the minimum.
"""

import numpy as np
from scipy import optimize

from keras_pcs.calibration.evidence import effective_weights
from keras_pcs.calibration.predictions import Predictions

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


class Likelihood:
    """The summed NLL of some predictions, as a function of how their logits are rescaled.

    The weights are the effective ones, so a difference of NLLs is a log likelihood ratio.

    Sums use `einsum`, which avoids BLAS: on arrays this small its threads cost more than they
    save, and far more while a model trains beside them.
    """

    def __init__(self, p: Predictions) -> None:
        self._weights = effective_weights(p)
        # One row for each class, because NumPy reduces over a short last axis slowly.
        self._logits = np.array(p.logits.T, order="C")
        self._logits -= self._logits.max(axis=0)
        self._counts = np.bincount(p.labels, self._weights, len(self._logits))
        self._label_logits = (self._logits[p.labels, np.arange(len(p))] * self._weights).sum()

    def nll(self, temperature: float, bias: np.ndarray | None = None) -> float:
        """Returns the summed NLL of `logits / temperature + bias`."""
        return self._evaluate(1 / temperature, bias)[0]

    def best_temperature(self) -> float:
        """Returns the temperature of least NLL; exactly a bound, if the minimum lies beyond it."""
        if not self._logits[:, self._weights > 0].any():
            return 1.0  # Every temperature gives the same uniform predictions.

        def slope(log_scale: float) -> float:
            return self._evaluate(np.exp(log_scale), None)[1]

        low, high = -np.log(_USUAL_MAX_TEMPERATURE), -np.log(MIN_TEMPERATURE)
        if slope(low) >= 0:
            leads = -np.partition(self._logits, -2, axis=0)[-2]
            if np.median(leads) < _LARGE_LEAD:
                return _USUAL_MAX_TEMPERATURE
            low, high = -np.log(_WIDE_MAX_TEMPERATURE), low
            if slope(low) >= 0:
                return _WIDE_MAX_TEMPERATURE
        if slope(high) <= 0:
            return MIN_TEMPERATURE
        return float(np.exp(-optimize.brentq(slope, low, high, xtol=1e-8)))

    def best_temperature_and_bias(self, temperature: float) -> tuple[float, np.ndarray]:
        """Returns the most probable temperature and bias, given the best temperature alone."""
        start = 1 / temperature
        units = self._standard_errors(start)

        def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
            scale, bias = x[0] * units[0], x[1:] * units[1:]
            nll, scale_slope, bias_slopes = self._evaluate(scale, bias)
            pull = bias / _BIAS_DEVIATION**2
            return nll + (pull * bias).sum() / 2, np.append(scale_slope, bias_slopes + pull) * units

        # A bias can raise the best temperature, so one that is near the usual bound gets room.
        near = temperature > _USUAL_MAX_TEMPERATURE / 2 and temperature != _USUAL_MAX_TEMPERATURE
        largest = _WIDE_MAX_TEMPERATURE if near else _USUAL_MAX_TEMPERATURE
        low, high = 1 / largest / units[0], 1 / MIN_TEMPERATURE / units[0]
        # L-BFGS-B would call threaded LAPACK at each step, which on a busy machine is several times
        # slower than the whole of this fit. TNC calls none.
        x = optimize.minimize(
            objective,
            np.append(start, np.zeros_like(self._counts)) / units,
            jac=True,
            method="TNC",
            bounds=[(low, high)] + [(None, None)] * len(self._counts),
            # TNC's own scaling is turned off, as `units` does that better.
            options={
                "gtol": 1e-3,
                "maxfun": 2000,
                "scale": np.ones_like(units),
                "offset": np.zeros_like(units),
            },
        ).x
        if x[0] <= low:
            temperature = largest
        elif x[0] >= high:
            temperature = MIN_TEMPERATURE
        else:
            temperature = float(1 / (x[0] * units[0]))
        return temperature, x[1:] * units[1:]

    def _softmax(self, scale: float, bias: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the probabilities, `(k, n)`, and the logarithm of each sample's normaliser."""
        values = self._logits * scale
        peaks = 0.0
        if bias is not None:
            values += bias[:, None]
            peaks = values.max(axis=0)
            values -= peaks
        # exp is many times slower where it underflows, and such terms add nothing to the sums.
        np.exp(np.maximum(values, -500, out=values), out=values)
        sums = values.sum(axis=0)
        values /= sums
        return values, np.log(sums) + peaks

    def _evaluate(self, scale: float, bias: np.ndarray | None) -> tuple[float, float, np.ndarray]:
        """Returns the NLL and its derivatives by the scale and by the bias."""
        probabilities, log_sums = self._softmax(scale, bias)
        nll = (log_sums * self._weights).sum() - scale * self._label_logits
        if bias is not None:
            nll -= (bias * self._counts).sum()
        mean_logits = np.einsum("kn,kn->n", probabilities, self._logits)
        scale_slope = (mean_logits * self._weights).sum() - self._label_logits
        bias_slopes = np.einsum("kn,n->k", probabilities, self._weights) - self._counts
        return float(nll), float(scale_slope), bias_slopes

    def _standard_errors(self, scale: float) -> np.ndarray:
        """Returns 1/√curvature for the scale and each bias.

        In these units rare and common classes converge alike, and one tolerance suits any data.
        """
        probabilities, _ = self._softmax(scale, None)
        deviations = self._logits - np.einsum("kn,kn->n", probabilities, self._logits)
        of_scale = np.einsum("kn,kn,n->", probabilities * deviations, deviations, self._weights)
        of_bias = np.einsum("kn,kn,n->k", probabilities, 1 - probabilities, self._weights)
        return (np.append(of_scale, of_bias) + _BIAS_DEVIATION**-2) ** -0.5


def rough_temperature(p: Predictions) -> float:
    """Returns the best temperature for a few of the rows; at a bound only if all the rows agree."""
    rows = np.flatnonzero(p.weights)
    temperature = Likelihood(p.take(rows[:: max(len(rows) // _ROUGH_ROWS, 1)])).best_temperature()
    return Likelihood(p).best_temperature() if temperature in BOUNDS else temperature
