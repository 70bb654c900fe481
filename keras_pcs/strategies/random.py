"""Random search, the baseline for every other strategy."""

import dataclasses

from keras_pcs.strategies.base import Indices, Proposer, Space, Strategy


@dataclasses.dataclass(frozen=True, kw_only=True)
class RandomSearch(Strategy):
    """Tries combinations uniformly at random, and none of them twice.

    Example:
        ```python
        search = keras_pcs.PredecessorCombinationSearch(
            model,
            "run",
            train_data=(x, y),
            validation_data=(x_val, y_val),
            strategy=keras_pcs.strategies.RandomSearch(),
        )
        ```
    """

    def start(self, space: Space, seed: int) -> Proposer:
        return _RandomProposer(space, seed)


class _RandomProposer(Proposer):
    def _propose(self) -> Indices:
        return self._draw_unseen()

    def _learn(self, indices: Indices, terms: tuple[float, ...] | None) -> None:
        """Results have no bearing on what is drawn next."""
