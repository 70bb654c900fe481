"""Learning the shares of predecessors that do not fit on the device together."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pcs.engine.working import WorkingModel
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.stages.blend.descent import Descent
from keras_pcs.stages.blend.mixing import Mixing
from keras_pcs.storage.aligned import lent
from keras_pcs.storage.disk_weights import weighted_sum


class Sweeper(Descent):
    """Does what `Mixer` does for one version at a time, and so holds one copy of the weights.

    The network has the mix so far. Multiplying one version's share by a factor, and normalising,
    moves that mix along the line towards the version. So only that direction is needed.

    Args:
        working: The network.
        settings: How to fit.
        versions: The weights of each version, on disk.
        blocks: For the position of each weight, the number of its block.

    Attributes:
        variance: The squared distance of the versions from the mix, on average.
    """

    def __init__(
        self,
        working: WorkingModel,
        settings: Mixing,
        versions: Sequence[Mapping[int, np.ndarray]],
        blocks: Mapping[int, int],
    ) -> None:
        super().__init__(working, settings, "sweeper")
        self._settings, self._versions = settings, lambda: versions  # Out of Keras's sight.
        self._positions, self._blocks = np.array(list(blocks)), np.array(list(blocks.values()))
        fixed = {"initializer": "zeros", "trainable": False}
        self._directions = [self.add_weight(shape=w.shape, **fixed) for w in self._own()]
        self._share = self.add_weight(shape=(len(blocks),), **fixed)
        self._logs = [
            self.add_weight(shape=(count,), initializer="zeros")
            for count in (len(blocks), max(blocks.values()) + 1, 1)
        ]
        self.variance = 0.0
        self._prepare()

    @property
    def non_trainable_variables(self) -> list[keras.Variable]:
        """Includes the network's weights, which JAX would otherwise compile into the step."""
        return [*super().non_trainable_variables, *self._working().network.weights]

    def learn(
        self, samples: Samples, start: np.ndarray, method: str | None, seed: int
    ) -> np.ndarray:
        """As for `Mixer.learn`. The latest version comes first."""
        versions, shares, distances = self._versions(), start[self._blocks], []
        for weight, position, row in zip(self._own(), self._positions, shares, strict=True):
            weight.assign(lent(weighted_sum(versions, position, row, weight)))
        self._calibrate(samples, method)
        settings, worth = self._settings, self._working().task.worth
        total = settings.count_steps(len(samples), samples.table.batch_size, worth, in_turn=True)
        rates = settings.pace_in_turn * settings.rates(math.ceil(total / len(versions)))
        for number in reversed(range(len(versions))):
            distances.append(self._aim(versions[number], shares[:, number]))
            self._descend(samples, rates, seed + number)
            moves = ops.convert_to_numpy(self._moves())
            for weight, move, direction in zip(self._own(), moves, self._directions, strict=True):
                direction.assign(direction * move)  # In two steps, each with one temporary.
                weight.assign(ops.cast(ops.cast(weight, "float32") + direction, weight.dtype))
            shares *= 1 - moves[:, None]
            shares[:, number] += moves
        self.variance = float(np.mean(distances))
        return shares.clip(0)

    def _own(self) -> list[keras.Variable]:
        weights = self._working().network.weights
        return [weights[position] for position in self._positions]

    def _aim(self, version: Mapping[int, np.ndarray], share: np.ndarray) -> float:
        """Points each direction at a version, and returns their squared length."""
        length = 0.0
        for weight, at, direction in zip(
            self._own(), self._positions, self._directions, strict=True
        ):
            direction.assign(lent(version[at]))
            direction.assign_sub(ops.cast(weight, "float32"))
            flat = ops.reshape(direction, (-1,))
            length += float(ops.dot(flat, flat))
            del flat
        self._share.assign(share)
        for variable in self._logs:
            variable.assign(np.zeros(variable.shape))
        return length

    def _moves(self) -> Any:
        own, by_block, common = self._logs
        growth = self._share * ops.expm1(own + ops.take(by_block, self._blocks) + common)
        return growth / (1 + growth)

    def _mixed(self) -> Iterator[tuple[keras.Variable, Any]]:
        moves = ops.unstack(self._moves(), len(self._directions))
        for weight, move, direction in zip(self._own(), moves, self._directions, strict=True):
            mix = ops.stop_gradient(ops.cast(weight, "float32"))
            yield weight, ops.cast(mix + move * direction, weight.dtype)

    def _substituted(self) -> contextlib.AbstractContextManager:
        return self._with_weights(self._mixed())
