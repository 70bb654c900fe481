"""The temperature and the bias that make labels most likely.

The NLL is convex in the bias and the inverse temperature, here called the scale, so a local
minimum is the minimum.
"""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import optimize

from keras_pcs.calibration.fit.evidence import effective_weights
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
# From so many logits on, a fit is in single precision, and stops well within its sampling error.
MANY_LOGITS = 100_000
_LOWEST_SINGLE = -1e10  # A mask's logit, times e⁻⁶⁰, must still come to nothing.
_NEAR = 0.3  # How far the logarithm of a rough temperature is likely to be off.


class Likelihood:
    """The summed NLL of some predictions, as a function of how their logits are rescaled.

    The weights are the effective ones, so a difference of NLLs is a log likelihood ratio.

    Sums use `einsum`, which avoids BLAS: on arrays this small its threads cost more than they
    save, and far more while a model trains beside them.
    """

    def __init__(self, p: Predictions) -> None:
        weights, self._many = effective_weights(p), p.logits.size >= MANY_LOGITS
        self._start = p.take(_rough_rows(p)) if self._many and len(p) > 2 * _ROUGH_ROWS else None
        self._counts = np.bincount(p.labels, weights, p.logits.shape[1])
        self._pieces, self._label_logits, low = [], 0.0, 0
        for piece in p.pieces():
            # One row for each class, because NumPy reduces over a short last axis slowly.
            logits, own = np.array(piece.logits.T, order="C"), weights[low : low + len(piece)]
            logits -= logits.max(axis=0)
            self._label_logits += (logits[piece.labels, np.arange(len(piece))] * own).sum()
            self._pieces.append(
                (logits.clip(_LOWEST_SINGLE).astype("float32") if self._many else logits, own)
            )
            low += len(piece)

    def nll(self, temperature: float, bias: np.ndarray | None = None) -> float:
        """Returns the summed NLL of `logits / temperature + bias`."""
        return self._evaluate(1 / temperature, bias)[0]

    def best_temperature(self) -> float:
        """Returns the temperature of least NLL; exactly a bound, if the minimum lies beyond it."""
        if not any(logits[:, weights > 0].any() for logits, weights in self._pieces):
            return 1.0  # Every temperature gives the same uniform predictions.

        @functools.cache
        def slope(log_scale: float) -> float:
            return self._evaluate(np.exp(log_scale), None)[1]

        low, high = -np.log(_USUAL_MAX_TEMPERATURE), -np.log(MIN_TEMPERATURE)
        if self._start is not None:
            near = -np.log(Likelihood(self._start).best_temperature()) + np.array([-_NEAR, _NEAR])
            if low < near[0] and near[1] < high and slope(near[0]) < 0 < slope(near[1]):
                return float(np.exp(-optimize.brentq(slope, *near, xtol=1e-5)))
        if slope(low) >= 0:
            leads = [-np.partition(logits, -2, axis=0)[-2] for logits, _ in self._pieces]
            if np.median(np.concatenate(leads)) < _LARGE_LEAD:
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
        # L-BFGS-B calls threaded LAPACK at each step, which on a busy machine is several times
        # slower than the whole of a small fit. TNC calls none, but evaluates far more often. Its
        # own scaling is turned off, as `units` does that better.
        ones = np.ones_like(units)
        options = {"gtol": 1e-3, "maxfun": 2000, "scale": ones, "offset": 0 * ones}
        x = optimize.minimize(
            objective,
            np.append(start, np.zeros_like(self._counts)) / units,
            jac=True,
            method="L-BFGS-B" if self._many else "TNC",
            bounds=[(low, high)] + [(None, None)] * len(self._counts),
            options={"gtol": 0.05, "ftol": 1e-7} if self._many else options,
        ).x
        if x[0] <= low:
            temperature = largest
        elif x[0] >= high:
            temperature = MIN_TEMPERATURE
        else:
            temperature = float(1 / (x[0] * units[0]))
        return temperature, x[1:] * units[1:]

    def _softmax(self, scale: float, bias: np.ndarray | None) -> Iterator[tuple[np.ndarray, ...]]:
        """Yields each piece's logits, weights, probabilities, and logarithms of its normalisers."""
        for logits, weights in self._pieces:
            values, peaks = np.multiply(logits, scale, dtype=logits.dtype), 0.0
            if bias is not None:
                values += bias[:, None].astype(values.dtype)
                peaks = values.max(axis=0)
                values -= peaks
            # exp is many times slower where it underflows, and such terms add nothing to the sums.
            np.exp(np.maximum(values, -60 if self._many else -500, out=values), out=values)
            sums = values.sum(axis=0)
            values /= sums
            yield logits, weights, values, np.log(sums) + peaks

    def _evaluate(self, scale: float, bias: np.ndarray | None) -> tuple[float, float, np.ndarray]:
        """Returns the NLL and its derivatives by the scale and, if there is one, by the bias."""
        nll, scale_slope, bias_slopes = (
            -scale * self._label_logits,
            -self._label_logits,
            -self._counts,
        )
        for logits, weights, probabilities, log_sums in self._softmax(scale, bias):
            nll += (log_sums * weights).sum()
            scale_slope += (np.einsum("kn,kn->n", probabilities, logits) * weights).sum()
            if bias is not None:
                bias_slopes += np.einsum("kn,n->k", probabilities, weights.astype(logits.dtype))
        nll -= 0 if bias is None else (bias * self._counts).sum()
        return float(nll), float(scale_slope), bias_slopes

    def _standard_errors(self, scale: float) -> np.ndarray:
        """Returns 1/√curvature for the scale and each bias.

        In these units rare and common classes converge alike, and one tolerance suits any data.
        """
        curvatures = np.full(1 + len(self._counts), _BIAS_DEVIATION**-2)
        for logits, weights, probabilities, _ in self._softmax(scale, None):
            deviations = logits - np.einsum("kn,kn->n", probabilities, logits)
            curvatures[0] += np.einsum("kn,kn->n", probabilities * deviations, deviations) @ weights
            curvatures[1:] += np.einsum("kn,n->k", probabilities * (1 - probabilities), weights)
        return curvatures**-0.5


def rough_temperature(p: Predictions) -> float:
    """Returns the best temperature for a few of the rows; at a bound only if all the rows agree."""
    temperature = Likelihood(p.take(_rough_rows(p))).best_temperature()
    return Likelihood(p).best_temperature() if temperature in BOUNDS else temperature


def _rough_rows(p: Predictions) -> np.ndarray:
    rows = np.flatnonzero(p.weights)
    return rows[:: max(len(rows) // _ROUGH_ROWS, 1)]
