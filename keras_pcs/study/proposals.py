"""Asking a strategy for trials, telling it how they ended, and replaying both after a restart."""

import collections
import math
from collections.abc import Iterable, Mapping, Sequence

from keras_pcs.engine.replicas import one_device
from keras_pcs.strategies.base import Indices, Proposer, Space, Strategy

Picks = Mapping[str, float]  # One epoch for each block.
Choices = Mapping[str, Sequence[float]]  # The epochs that each block can take.
Ended = Sequence[tuple[Picks, Sequence[float] | None]]  # Trials, with the objective's terms.


class Proposals:
    """A strategy at work, for the local loop and for KerasTuner's oracle alike.

    Args:
        strategy: What chooses the trials.
        choices: What it chooses from.
        term_weights: The objective's.
        seed: The search's.
        ahead: How many proposals are made before they are needed.
        history: For each proposal of an earlier process, how many trials had ended before it.
        first: What is proposed before the strategy has its say.
        budget: How many trials are planned.

    Attributes:
        history: The same, up to date.
    """

    def __init__(
        self,
        strategy: Strategy,
        choices: Choices,
        term_weights: tuple[float, ...],
        seed: int,
        ahead: int,
        history: Iterable[int],
        first: Iterable[Picks] = (),
        budget: float = math.inf,
    ) -> None:
        self._strategy, self._choices, self._seed, self._ahead = strategy, choices, seed, ahead
        self._space = Space(tuple(map(len, choices.values())), term_weights, budget)
        self._proposer: Proposer | None = None
        self._waiting: collections.deque[Indices | None] = collections.deque()
        self._num_told, self._first = 0, list(map(self._indices, first))
        self.history = list(history)

    @property
    def upcoming(self) -> Picks | None:
        """The proposal that was made ahead, if any."""
        return next(map(self._picks, filter(None, self._waiting)), None)

    @one_device()
    def ask(self, ended: Ended, running: Iterable[Picks] = ()) -> Picks | None:
        """Tells the strategy the news among `ended`. Returns a new trial, if one is left."""
        if self._proposer is None:
            self._proposer = self._strategy.start(self._space, self._seed)
            self._waiting.extend(self._proposer.ask(self._first) for _ in range(self._ahead))
            for count in self.history:
                self._next(self._proposer, ended[:count])
        # On other hardware a replay can take another course, and propose what has been started.
        started = set(map(self._indices, [*(picks for picks, _ in ended), *running]))
        while (indices := self._next(self._proposer, ended)) is not None:
            self.history.append(len(ended))
            if indices not in started:
                return self._picks(indices)
        return None

    def _next(self, proposer: Proposer, ended: Ended) -> Indices | None:
        for picks, terms in ended[self._num_told :]:
            proposer.tell(self._indices(picks), terms)
        self._num_told = len(ended)
        self._waiting.append(proposer.ask(self._first))
        return self._waiting.popleft()

    def _picks(self, indices: Indices) -> Picks:
        pairs = zip(self._choices.items(), indices, strict=True)
        return {block: epochs[index] for (block, epochs), index in pairs}

    def _indices(self, picks: Picks) -> Indices:
        picks = completed(picks, self._choices)
        return tuple(epochs.index(picks[block]) for block, epochs in self._choices.items())


def completed(picks: Picks, choices: Choices) -> Picks:
    """Returns a stored epoch for every block. One that is left out takes the last."""
    return {b: epochs[epochs.index(picks.get(b, epochs[-1]))] for b, epochs in choices.items()}
