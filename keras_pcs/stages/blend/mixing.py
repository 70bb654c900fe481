"""Learning each weight's shares of its predecessors, through the network itself."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.weights import initializer_of
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.stages.blend.descent import Descending, Descent


@dataclasses.dataclass(frozen=True)
class Mixing(Descending):
    """How Adam fits the shares.

    Attributes:
        momentum: At the usual 0.9, the shares still overshoot when the steps end.
        steps: The fewest and the most, at batches of `usual_batch` or more. Smaller batches get up
            to `most_factor` times as many. Half as many save little time, and lose NLL.
        exact_steps: In their place, for up to one usual batch, whose gradient has little noise.
        pace_in_turn: Multiplies the rate where each share gets only a few of the steps.
    """

    rate: float = 0.15
    momentum: float = 0.6
    passes: int = 4
    steps: tuple[int, int] = (25, 50)
    exact_steps: int = 10
    most_factor: int = 4
    pace_in_turn: float = 2

    def count_steps(self, size: int, batch_size: int, worth: int, in_turn: bool = False) -> int:
        """Returns how many steps fit the shares to `size` samples, each with a task's `worth`.

        Shares that are fitted `in_turn` divide the steps.
        """
        usual = np.clip(self.passes * size / self.usual_batch, *self.steps)
        full = min(max(self.usual_batch // worth, 1), size)
        usual = self.exact_steps if full == size else usual
        count = round(usual * np.clip(full / batch_size, 1, self.most_factor))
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
        super().__init__(working, settings, "mixer")
        self._settings = settings
        positions, self._stacks, self.variance = [], [], 0.0
        for position, stack in stacks:
            positions.append(position)
            centre = stack.mean(axis=0)
            self.variance += float(np.mean([np.square(row - centre).sum() for row in stack]))
            self._stacks.append(
                self.add_weight(
                    shape=stack.shape, initializer=initializer_of(stack), trainable=False
                )
            )
        self._positions = np.array(positions)
        self._blocks = np.array([blocks[position] for position in positions])
        self._rows = [
            self.add_weight(shape=(count, len(stack)), initializer="zeros")
            for count in (len(blocks), max(blocks.values()) + 1, 1)
        ]
        self._prepare()

    @property
    def non_trainable_variables(self) -> list[keras.Variable]:
        """Includes the weights that are not mixed, which JAX would otherwise compile in."""
        weights, mixed = self._working().network.weights, set(self._positions.tolist())
        others = (weight for index, weight in enumerate(weights) if index not in mixed)
        return [*super().non_trainable_variables, *others]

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
        worth = self._working().task.worth
        steps = self._settings.count_steps(len(samples), samples.table.batch_size, worth)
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
        return self._with_weights(self._mixed())
