"""What a reliability diagram shows, and the ECE that chance alone produces."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_pcs.report.compare import units
from keras_pcs.report.compare.calibration_tests import main_event
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

NUM_BINS = 15

# A diagram's bins are narrower towards 0 and 1, where a rate is known more precisely.
_FINEST_EDGES = np.sin(np.linspace(0, np.pi / 2, 21)[1:-1]) ** 2
_UNITS_IN_A_BIN = 40
_PREDICTIONS_WORTH_A_UNIT = 3

# Many samples get fewer simulations, so that about this many outcomes are drawn in all.
_NUM_OUTCOMES = 4_000_000
_MIN_SIMULATIONS, _MAX_SIMULATIONS = 250, 1000
_BATCH_CELLS = 1_000_000
_Z = 1.959964  # The normal quantile of a two-sided 95% interval.


@dataclass(frozen=True)
class Curve:
    """A reliability curve. Each list has one entry for each bin that has weight.

    Attributes:
        predicted: The mean confidence or, with two classes, the mean probability of class 1.
        observed: The accuracy or, with two classes, the share of class 1.
        low: The lower end of the 95% Wilson interval of `observed`.
        high: Its upper end.
        shares: The bin's share of the total weight.
        is_binary: Whether there are two classes.
    """

    predicted: list[float]
    observed: list[float]
    low: list[float]
    high: list[float]
    shares: list[float]
    is_binary: bool

    def __post_init__(self) -> None:
        columns = self.predicted, self.observed, self.low, self.high, self.shares
        if not all(len(c) == len(self.shares) > 0 and all(0 <= x <= 1 for x in c) for c in columns):
            raise ValueError("A curve needs five values from 0 to 1 for each bin")


def reliability_curve(p: Predictions, num_bins: int | None = None) -> Curve:
    """Returns the curve over equal-width bins, or by default as many as the samples can fill."""
    event = main_event(p)
    stated, happened, is_binary = event.stated, event.happened, event.subject.kind != "top class"
    if num_bins is None:
        bins, num_bins = _filled_bins(stated, p), len(_FINEST_EDGES) + 1
    else:
        bins = scores.bin_indices(stated, num_bins)
    weights = p.weights / p.weights.sum()
    # A unit's samples in a bin count as one, of their whole weight: they may be copies.
    cells = np.bincount(units.numbers(p) * num_bins + bins, weights)
    filled = np.flatnonzero(cells)
    squares = np.bincount(filled % num_bins, cells[filled] ** 2, num_bins)
    totals = [np.bincount(bins, weights * x, num_bins) for x in (1, stated, happened)]
    shares, stated_sums, happened_sums, squares = np.array([*totals, squares])[:, squares > 0]

    observed = np.minimum(happened_sums / shares, 1)
    ends = wilson(observed, shares**2 / squares / p.redundancy)
    columns = np.clip([stated_sums / shares, observed, *ends, shares], 0, 1)
    predicted, observed, low, high, shares = columns.tolist()
    return Curve(predicted, observed, low, high, shares, is_binary)


def _filled_bins(stated: np.ndarray, p: Predictions) -> np.ndarray:
    """Joins the finest bins from the left until each is full. What is left joins the last."""
    finest = np.searchsorted(_FINEST_EDGES, stated)
    # A sample's labels or positions spread over the bins, and it is evidence in each.
    count = units.effective_count(p) if p.is_plain else len(p) / _PREDICTIONS_WORTH_A_UNIT
    sizes = np.bincount(finest, p.weights) * count / p.weights.sum()
    joined, number, held = [], 0, 0.0
    for size in sizes:
        joined.append(number)
        if (held := held + size) >= _UNITS_IN_A_BIN - 1e-6:
            number, held = number + 1, 0.0
    return np.minimum(joined, max(number - 1, 0))[finest]


def binned_gaps(
    stated: np.ndarray, happened: np.ndarray, weights: np.ndarray, sets: np.ndarray, size: int
) -> np.ndarray:
    """Returns the weighted sum of (happened - stated) in each bin of each set, `(size, bins)`."""
    cells = sets * NUM_BINS + scores.bin_indices(stated, NUM_BINS)
    return np.bincount(cells, weights * (happened - stated), size * NUM_BINS).reshape(size, -1)


def wilson(rate: Any, count: Any) -> np.ndarray:
    """Returns the two ends of the 95% interval of a rate among `count` effective units."""
    spread = _Z**2 / count
    half = np.sqrt(spread * np.maximum(rate * (1 - rate), 0) + spread**2 / 4)
    return np.clip((rate + spread / 2 + np.array([-half, half])) / (1 + spread), 0, 1)


def noise_floor(p: Predictions, seed: int) -> tuple[float, float, float]:
    """Returns the mean and 95% range of the ECE of a perfectly calibrated model.

    That model has these confidences and weights, and is right exactly as often as it says. The
    samples of a unit are right or wrong together about as much as they are here.
    """
    rng = np.random.default_rng([seed, 2])
    bins, numbers = scores.bin_indices(p.confidences, NUM_BINS), units.numbers(p)
    shares = np.zeros((len(p), NUM_BINS), np.float32)
    shares[np.arange(len(p)), bins] = p.weights / p.weights.sum()
    confidences = p.confidences.astype(np.float32)
    expected = confidences @ shares
    togetherness = _togetherness(p, bins, numbers)

    def simulate(size: int) -> np.ndarray:
        luck = rng.random((size, len(p)), np.float32)
        if togetherness:
            shared, chance = rng.random((2, size, numbers.max() + 1), np.float32)
            luck = np.where((chance < togetherness)[:, numbers], shared[:, numbers], luck)
        return np.abs((luck < confidences).astype(np.float32) @ shares - expected).sum(axis=1)

    count = min(max(_NUM_OUTCOMES // len(p), _MIN_SIMULATIONS), _MAX_SIMULATIONS)
    eces = np.concatenate([simulate(size) for size in batch_sizes(count, len(p))])
    eces *= p.redundancy**0.5
    low, high = np.quantile(eces, [0.025, 0.975])
    return float(eces.mean()), float(low), float(high)


def _togetherness(p: Predictions, bins: np.ndarray, numbers: np.ndarray) -> float:
    """Returns 1 if a unit's samples err as copies would, down to 0 if they err independently."""
    if numbers.max() + 1 == len(p):
        return 0.0
    gaps = p.weights * (p.correct - p.confidences)
    # What a whole bin has in common is miscalibration, and says nothing about the units.
    weights = np.bincount(bins, p.weights)
    gaps -= p.weights * (np.bincount(bins, gaps) / np.where(weights > 0, weights, 1))[bins]
    # Sums of products over the pairs within a unit: as they are, and if all had one sign.
    seen, most = ((np.bincount(numbers, x) ** 2).sum() - (x**2).sum() for x in (gaps, abs(gaps)))
    return float(np.clip(seen / most, 0, 1)) if most > 0 else 1.0


def batch_sizes(num_draws: int, num_samples: int) -> list[int]:
    """Splits random draws of all samples into batches of bounded memory."""
    size = max(1, _BATCH_CELLS // num_samples)
    return [min(size, num_draws - start) for start in range(0, num_draws, size)]
