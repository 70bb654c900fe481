"""The seam between a search and its strategy: index vectors out, objective terms in."""

import abc
import dataclasses
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

Indices = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Space:
    """The combinations that a strategy may propose, and how their trials are scored.

    Attributes:
        sizes: For each block, from input to output, how many predecessors it can take. A block's
            predecessors are ordered by epoch.
        term_weights: A trial's score is the dot product of these with its terms. Lower is better.
        budget: How many trials are planned. It spares preparations, and changes no proposal.
    """

    sizes: tuple[int, ...]
    term_weights: tuple[float, ...]
    budget: float = math.inf

    def __post_init__(self) -> None:
        if not self.sizes or min(self.sizes) < 1:
            raise ValueError(
                "A space needs at least one block, and each block at least one predecessor. "
                f"Received: sizes={self.sizes}"
            )
        if not self.term_weights or not all(map(math.isfinite, self.term_weights)):
            raise ValueError(
                "A space needs a finite weight for each term of the objective. "
                f"Received: term_weights={self.term_weights}"
            )

    @property
    def num_combinations(self) -> int:
        """How many combinations there are."""
        # Python's integers, because 50**12 overflows NumPy's.
        return math.prod(map(int, self.sizes))


class Proposer(abc.ABC):
    """The state of one search: asked for combinations, and told how they did.

    The same seed and the same sequence of calls give the same proposals, so a search resumes by
    replaying its calls. No global random state is read or changed.

    Args:
        space: What may be proposed.
        seed: The source of all randomness.
    """

    def __init__(self, space: Space, seed: int) -> None:
        self._space = space
        self._rng = np.random.default_rng(seed)
        self._seen: set[Indices] = set()
        self._leftovers: list[Indices] = []

    def ask(self, wishes: Sequence[Indices] = ()) -> Indices | None:
        """Proposes a combination that has been neither asked for nor told.

        Several proposals may await their results at once.

        Args:
            wishes: The first of these that is new is proposed, whatever the strategy thinks.

        Returns:
            A predecessor's index for each block, or `None` once the space is used up.
        """
        if len(self._seen) == self._space.num_combinations:
            return None
        indices = next((wish for wish in wishes if wish not in self._seen), None) or self._propose()
        self._seen.add(indices)
        return indices

    def tell(self, indices: Sequence[int], terms: Sequence[float] | None) -> None:
        """Records a trial. Trials may come in any order, and need not have been proposed here.

        Args:
            indices: The trial's combination.
            terms: One value for each of the space's term weights, or `None` if the trial failed.
                A value that is not finite also marks a failure.

        Raises:
            ValueError: If the combination or the number of terms does not fit the space.
        """
        sizes, num_terms = self._space.sizes, len(self._space.term_weights)
        indices = tuple(map(operator.index, indices))
        if len(indices) != len(sizes) or not all(
            0 <= index < size for index, size in zip(indices, sizes, strict=True)
        ):
            raise ValueError(
                f"Expected one index for each block, within the sizes {sizes}. "
                f"Received: indices={indices}"
            )
        if terms is not None and len(terms) != num_terms:
            raise ValueError(
                f"Expected {num_terms} term(s), one for each term weight. Received: terms={terms}"
            )
        self._seen.add(indices)
        if terms is not None and all(map(math.isfinite, terms)):
            self._learn(indices, tuple(map(float, terms)))
        else:
            self._learn(indices, None)

    @abc.abstractmethod
    def _propose(self) -> Indices:
        """Returns a combination outside `_seen`. Called only while there is one."""

    @abc.abstractmethod
    def _learn(self, indices: Indices, terms: tuple[float, ...] | None) -> None:
        """Takes in a checked trial, whose terms are finite or `None`."""

    def _draw_unseen(self) -> Indices:
        """Draws uniformly from the combinations outside `_seen`."""
        sizes = self._space.sizes
        # Rejection needs under two draws on average until half of the space is gone. By then the
        # space is small enough to list, being at most twice what is already held.
        if 2 * len(self._seen) < self._space.num_combinations:
            while (indices := tuple(self._rng.integers(sizes).tolist())) in self._seen:
                pass
            return indices
        if not self._leftovers:
            self._leftovers = list(itertools.product(*map(range, sizes)))
            self._rng.shuffle(self._leftovers)
        while (indices := self._leftovers.pop()) in self._seen:
            pass
        return indices


class Strategy(abc.ABC):
    """Settings that say how to choose trials. They are immutable, and serve many searches.

    Subclasses are frozen, keyword-only dataclasses. Their fields can be written as JSON, because
    they are part of what identifies a search's journal.
    """

    @abc.abstractmethod
    def start(self, space: Space, seed: int) -> Proposer:
        """Returns the state of a new search of `space`."""
