"""A Gaussian process over the epochs, which says which of some candidates is most worth a trial."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from keras_pcs.strategies.base import Indices, Space

# A block's epochs span [0, 1]. The pair with the greatest likelihood is used.
_LENGTH_SCALES = (0.4, 0.8, 1.6, 3.2)
_NOISE_RATIOS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
_OPTIMISM = 2.0  # In standard deviations.
_MAX_TRIALS = 200  # A fit's cost grows with the cube of this.
_REFERENCE_TRIALS = 10


class Surrogate:
    """Knows how uncertain it is, which the estimator does not.

    Args:
        space: The space of the search.
    """

    def __init__(self, space: Space) -> None:
        self._term_weights = np.array(space.term_weights)
        self._spans = np.maximum(np.array(space.sizes) - 1, 1)
        self._trials: list[Indices] = []
        self._scores: list[float] = []

    @property
    def best(self) -> Indices:
        """The trial with the lowest score."""
        return self._trials[np.argmin(self._scores)]

    def add(self, indices: Indices, terms: tuple[float, ...] | None) -> None:
        """Remembers a trial, whose terms are `None` if it failed."""
        self._trials.append(indices)
        self._scores.append(math.inf if terms is None else float(self._term_weights @ terms))

    def choose(self, candidates: Sequence[Indices], pending: Sequence[Indices]) -> Indices:
        """Returns the candidate whose score has the lowest confidence bound.

        Args:
            candidates: What to choose from. At least one trial must have succeeded.
            pending: Trials that are under way. They will settle their surroundings, which
                therefore promise less, and so workers spread out.
        """
        kept = np.argsort(self._scores, kind="stable")[:_MAX_TRIALS]
        scores = self._tamed_scores()[kept]
        if np.ptp(scores) == 0:
            return candidates[0]
        scores = (scores - scores.mean()) / np.ptp(scores)
        points = np.array([*(self._trials[i] for i in kept), *pending]) / self._spans
        distances, done = cdist(points, points), len(scores)
        length, noise, variance = _fit(distances[:done, :done], scores)

        kernel = _matern(distances / length) + noise * np.eye(len(points))
        cross = _matern(cdist(points, np.array(candidates) / self._spans) / length)
        mean = np.linalg.solve(kernel[:done, :done], scores) @ cross[:done]
        unexplained = 1 - np.sum(cross * np.linalg.solve(kernel, cross), axis=0)
        bounds = mean - _OPTIMISM * np.sqrt(variance * unexplained.clip(0))
        return candidates[int(bounds.argmin())]

    def _tamed_scores(self) -> np.ndarray:
        """Caps outliers, one of which would flatten all the rest. A failure ties with the worst."""
        scores = np.array(self._scores)
        finite = scores[np.isfinite(scores)]
        # The first trials are random, and show the usual spread. Later ones crowd at the best.
        low, high = np.percentile(finite[:_REFERENCE_TRIALS], [25, 75])
        return scores.clip(max=min(finite.max(), high + 3 * (high - low)))


def _fit(distances: np.ndarray, scores: np.ndarray) -> tuple[float, float, float]:
    """Returns the likeliest length scale, noise ratio and variance."""
    fits = []
    for length in _LENGTH_SCALES:
        # Noise only shifts the eigenvalues, so one decomposition serves every ratio.
        values, vectors = np.linalg.eigh(_matern(distances / length))
        squares = (scores @ vectors) ** 2
        for noise in _NOISE_RATIOS:
            variance = np.mean(squares / (values + noise))
            deviance = len(scores) * np.log(variance) + np.sum(np.log(values + noise))
            fits.append((deviance, length, noise, variance))
    return min(fits)[1:]


def _matern(distances: np.ndarray) -> np.ndarray:
    """The Matérn kernel with ν = 5/2."""
    scaled = math.sqrt(5) * distances
    return (1 + scaled + scaled**2 / 3) * np.exp(-scaled)
