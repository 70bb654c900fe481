"""What a reliability diagram shows, and the ECE that chance alone produces."""

from dataclasses import dataclass

import numpy as np

from keras_pcs.calibration import scores
from keras_pcs.calibration.predictions import Predictions

NUM_BINS = 15

_NUM_SIMULATIONS = 1000
_BATCH_CELLS = 1_000_000
_Z = 1.959964  # The normal quantile of a two-sided 95% interval.


@dataclass(frozen=True, eq=False)
class Curve:
    """A reliability curve. Each array has one entry for each bin that has weight.

    Attributes:
        predicted: The mean confidence or, with two classes, the mean probability of class 1.
        observed: The accuracy or, with two classes, the share of class 1.
        low: The lower end of the 95% Wilson interval of `observed`.
        high: Its upper end.
        shares: The bin's share of the total weight.
        is_binary: Whether there are two classes.
    """

    predicted: np.ndarray
    observed: np.ndarray
    low: np.ndarray
    high: np.ndarray
    shares: np.ndarray
    is_binary: bool


def reliability_curve(p: Predictions, num_bins: int = NUM_BINS) -> Curve:
    """Returns the curve over the equal-width bins that ECE uses."""
    is_binary = p.logits.shape[1] == 2
    stated = p.probabilities[:, 1] if is_binary else p.confidences
    happened = p.labels == 1 if is_binary else p.correct
    bins = scores.bin_indices(stated, num_bins)
    weights = p.weights / p.weights.sum()
    sums = np.array([np.bincount(bins, weights * x) for x in (1, stated, happened, weights)])
    shares, stated_sums, happened_sums, squares = sums[:, sums[-1] > 0]

    observed = happened_sums / shares
    # z² over the bin's effective number of samples, (Σw)² / Σw².
    spread = _Z**2 * squares / shares**2
    centre = (observed + spread / 2) / (1 + spread)
    half = np.sqrt(spread * observed * (1 - observed) + spread**2 / 4) / (1 + spread)
    return Curve(stated_sums / shares, observed, centre - half, centre + half, shares, is_binary)


def noise_floor(p: Predictions, seed: int) -> tuple[float, float, float]:
    """Returns the mean and 95% range of the ECE of a perfectly calibrated model.

    That model has these confidences and weights, and is right exactly as often as it says.
    """
    rng = np.random.default_rng([seed, 2])
    shares = bin_membership(p) * (p.weights / p.weights.sum())[:, None]
    expected = p.confidences @ shares
    batches = (
        (rng.random((size, len(p))) < p.confidences) @ shares
        for size in batch_sizes(_NUM_SIMULATIONS, len(p))
    )
    eces = np.abs(np.vstack(list(batches)) - expected).sum(axis=1)
    low, high = np.quantile(eces, [0.025, 0.975])
    return float(eces.mean()), float(low), float(high)


def bin_membership(p: Predictions) -> np.ndarray:
    """Returns whether each sample's confidence is in each of ECE's bins, `(n, bins)`."""
    return scores.bin_indices(p.confidences, NUM_BINS)[:, None] == np.arange(NUM_BINS)


def batch_sizes(num_draws: int, num_samples: int) -> list[int]:
    """Splits random draws of all samples into batches of bounded memory."""
    size = max(1, _BATCH_CELLS // num_samples)
    return [min(size, num_draws - start) for start in range(0, num_draws, size)]
