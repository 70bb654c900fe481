"""Learning each weight's shares of its predecessors, through the network itself."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pcs.engine.samples import Samples
from keras_pcs.engine.working import WorkingModel
from keras_pcs.stages.blend.descent import Descent


@dataclasses.dataclass(frozen=True)
class Mixing:
    """How Adam fits the shares.

    Attributes:
        momentum: At the usual 0.9, the shares still overshoot when the steps end.
        steps: The fewest and the most, at batches of 128 or more. Smaller batches get up to four
            times as many.
        exact_steps: In their place, for up to 128 samples, whose gradient has little or no noise.
    """

    rate: float = 0.15
    momentum: float = 0.6
    passes: int = 4
    steps: tuple[int, int] = (25, 50)
    exact_steps: int = 10

    def count_steps(self, samples: Samples, working: WorkingModel, in_turn: bool = False) -> int:
        """Returns how many steps fit the shares. Shares that are fitted `in_turn` divide them."""
        usual = np.clip(self.passes * len(samples) / 128, *self.steps)
        full = min(working.task.fewer(128), len(samples))
        usual = self.exact_steps if full == len(samples) else usual
        count = round(usual * np.clip(full / samples.table.batch_size, 1, 4))
        return max(count, self.steps[0]) if in_turn else count

    def rates(self, steps: int) -> np.ndarray:
        """Returns the rate of each step."""
        return self.rate * (1 + np.cos(np.linspace(0, np.pi, steps, endpoint=False))) / 2


class Mixer(Descent):
    """Makes each weight a weighted mean of some versions of it.

    A weight's logits are the sum of a row of its own, its block's row and one row for all. With
    Adam, evidence that many weights agree on then moves them three times as fast as noise does.

    Args:
        working: The network.
        settings: How to fit.
        stacks: Each weight's position, with a row for each of its versions.
        blocks: For each of those positions, the number of its block.

    Attributes:
        variance: The squared distance of the versions from their mean, on average.
    """

    def __init__(
        self,
        working: WorkingModel,
        settings: Mixing,
        stacks: Iterable[tuple[int, np.ndarray]],
        blocks: Mapping[int, int],
    ) -> None:
        super().__init__(working, "mixer")
        self._settings = settings
        positions, self._stacks, self.variance = [], [], 0.0
        for position, stack in stacks:
            positions.append(position)
            centre = stack.mean(axis=0)
            self.variance += float(np.mean([np.square(row - centre).sum() for row in stack]))
            self._stacks.append(
                self.add_weight(shape=stack.shape, initializer=_given(stack), trainable=False)
            )
        self._positions = np.array(positions)
        self._blocks = np.array([blocks[position] for position in positions])
        self._rows = [
            self.add_weight(shape=(count, len(stack)), initializer="zeros")
            for count in (len(blocks), max(blocks.values()) + 1, 1)
        ]
        self._prepare(settings.momentum)

    def learn(
        self, samples: Samples, start: np.ndarray, method: str | None, seed: int
    ) -> np.ndarray:
        """Fits the shares to `samples`, loads the mix, and returns a row of shares for each weight.

        Args:
            samples: What to fit.
            start: The shares that each block begins with.
            method: How the logits are calibrated.
            seed: Decides the order of the samples.
        """
        for row, value in zip(self._rows, (0, np.log(start), 0), strict=True):
            row.assign(np.full(row.shape, value, "float32"))
        self._load()
        self._calibrate(samples, method)
        steps = self._settings.count_steps(samples, self._working())
        self._descend(samples, self._settings.rates(steps), seed)
        self._load()
        return ops.convert_to_numpy(self._shares())

    def _load(self) -> None:
        for weight, value in self._mixed():
            weight.assign(value)

    def _shares(self) -> Any:
        own, by_block, common = self._rows
        return ops.softmax(own + ops.take(by_block, self._blocks, axis=0) + common)

    def _mixed(self) -> Iterator[tuple[keras.Variable, Any]]:
        weights = self._working().network.weights
        rows = ops.split(self._shares(), len(self._stacks))
        for position, row, stack in zip(self._positions, rows, self._stacks, strict=True):
            weight = weights[position]
            yield weight, ops.cast(ops.reshape(ops.matmul(row, stack), weight.shape), weight.dtype)

    def _substituted(self) -> contextlib.AbstractContextManager:
        return keras.StatelessScope(list(self._mixed()))


def _given(array: np.ndarray) -> Callable[..., Any]:
    """Returns an initializer, which spares the zeros that an `assign` would replace."""
    return lambda shape, dtype=None: ops.convert_to_tensor(array, dtype)
