"""The trials that the estimator learns from, and the targets that it is given for them."""

import collections

import numpy as np
from scipy import stats

from keras_pcs.strategies.base import Space
from keras_pcs.strategies.settings import Settings


class Memory:
    """Trials as pairs of a choice, shaped `(blocks, largest size)`, and the objective's terms.

    Args:
        space: The space of the search.
        settings: Says how many trials are kept, and what the targets are.
    """

    def __init__(self, space: Space, settings: Settings) -> None:
        self._term_weights = np.array(space.term_weights)
        self._rank_targets = settings.rank_targets
        self._choices: collections.deque[np.ndarray] = collections.deque(
            maxlen=settings.memory_size
        )
        self._terms: collections.deque[tuple[float, ...] | None] = collections.deque(
            maxlen=settings.memory_size
        )

    @property
    def has_success(self) -> bool:
        """Whether any remembered trial succeeded. Failures alone give nothing to learn."""
        return any(terms is not None for terms in self._terms)

    def add(self, choice: np.ndarray, terms: tuple[float, ...] | None) -> None:
        """Remembers a trial, and forgets the oldest if the memory is full."""
        self._choices.append(choice)
        self._terms.append(terms)

    def choices(self) -> np.ndarray:
        """Returns the choices, oldest first, shaped `(trials, blocks, largest size)`."""
        return np.array(self._choices, "float32")

    def targets(self) -> np.ndarray:
        """Returns what the estimator should predict, shaped `(trials, outputs)`.

        At least one remembered trial must have succeeded.
        """
        succeeded = np.array([terms is not None for terms in self._terms])
        terms = np.array([terms for terms in self._terms if terms is not None])
        encode = self._ranks if self._rank_targets else self._bounded_terms
        return encode(terms, succeeded).astype("float32")

    def _ranks(self, terms: np.ndarray, succeeded: np.ndarray) -> np.ndarray:
        """Ranks in [−1, 1], which no objective's scale or outliers affect. Failures come last."""
        scores = np.full(len(succeeded), np.inf)
        scores[succeeded] = terms @ self._term_weights
        ranks = stats.rankdata(scores)
        return (2 * (ranks - ranks.mean()) / max(len(ranks) - 1, 1))[:, None]

    def _bounded_terms(self, terms: np.ndarray, succeeded: np.ndarray) -> np.ndarray:
        """Terms in [0, 1]. A failure takes the worst value of each."""
        # Error and ECE pass unchanged. Other objectives may lie where 2·sigmoid cannot reach, and
        # one shift and scale for all terms keeps the order of their weighted sums.
        low, high = min(terms.min(), 0.0), max(terms.max(), 1.0)
        terms = (terms - low) / (high - low)
        worst = np.where(self._term_weights < 0, terms.min(axis=0), terms.max(axis=0))
        targets = np.tile(worst, (len(succeeded), 1))
        targets[succeeded] = terms
        return targets
