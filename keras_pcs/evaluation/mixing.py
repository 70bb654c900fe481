"""Learning each weight's shares of its predecessors, through the network itself."""

import contextlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pcs.evaluation.descent import Descent
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.working import WorkingModel
from keras_pcs.models.weights import Weights

_RATE = 0.15
_STEPS = 50  # At batches of 128 or more. Smaller batches get more steps, up to four times as many.


class Mixer(Descent):
    """Makes each weight a weighted mean of some versions of it.

    A weight's logits are the sum of a row of its own, its block's row and one row for all. With
    Adam, evidence that many weights agree on then moves them three times as fast as noise does.

    Args:
        working: The network.
        stacks: For each weight's position, its versions along the first axis. It is emptied.
        blocks: For each of those weights, the number of its block.
    """

    def __init__(self, working: WorkingModel, stacks: Weights, blocks: Sequence[int]) -> None:
        super().__init__(working, "mixer")
        self._positions = np.array(list(stacks))
        self._blocks = np.array(blocks)
        self._stacks = []
        for position in self._positions:
            stack = stacks.pop(position)
            shape = (len(stack), stack[0].size)
            self._stacks.append(self.add_weight(shape=shape, initializer="zeros", trainable=False))
            self._stacks[-1].assign(stack.reshape(shape))
        self._rows = [
            self.add_weight(shape=(count, shape[0]), initializer="zeros")
            for count in (len(blocks), max(blocks) + 1, 1)
        ]
        self._prepare()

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
        self.load(ops.convert_to_numpy(self._shares()))
        steps = round(_STEPS * np.clip(128 / samples.table.batch_size, 1, 4))
        rates = _RATE * (1 + np.cos(np.linspace(0, np.pi, steps, endpoint=False))) / 2
        self._descend(samples, rates, method, seed)
        shares = ops.convert_to_numpy(self._shares())
        self.load(shares)
        return shares

    def load(self, shares: np.ndarray) -> None:
        """Gives the network the weights that these shares make."""
        for weight, value in self._mixed(ops.convert_to_tensor(shares, "float32")):
            weight.assign(value)

    def _shares(self) -> Any:
        own, by_block, common = self._rows
        return ops.softmax(own + ops.take(by_block, self._blocks, axis=0) + common)

    def _mixed(self, shares: Any) -> list[tuple[keras.Variable, Any]]:
        weights = self._working().network.weights
        rows = ops.split(shares, len(self._stacks))
        return [
            (
                weights[i],
                ops.cast(ops.reshape(ops.matmul(row, stack), weights[i].shape), weights[i].dtype),
            )
            for i, row, stack in zip(self._positions, rows, self._stacks, strict=True)
        ]

    def _substituted(self) -> contextlib.AbstractContextManager:
        return keras.StatelessScope(self._mixed(self._shares()))
