"""Training on images without the host: the data lie on the device, and the model augments them."""

from typing import Any

import keras
from keras import ops

from benchmarks.tasks.splits import Pair


@keras.saving.register_keras_serializable("benchmarks")
class Augment(keras.layers.Layer):
    """In training, shifts square images by up to four pixels, mirrors them, and cuts out a hole."""

    _shift, _hole = 4, 8

    def __init__(self, **named: Any) -> None:
        super().__init__(**named)
        self.seeds = keras.random.SeedGenerator()

    def call(self, x: Any, training: bool = False) -> Any:
        if not training:
            return x
        side, places = x.shape[1], ops.arange(x.shape[1], dtype="int32")

        def drawn(low: int, high: int) -> Any:
            return ops.cast(
                keras.random.randint((ops.shape(x)[0], 1), low, high, seed=self.seeds), "int32"
            )

        def shifted() -> Any:
            """Beyond an edge, the image is reflected."""
            moved = ops.abs(places + drawn(-self._shift, self._shift + 1))
            return side - 1 - ops.abs(side - 1 - moved)

        def in_hole() -> Any:
            offsets = places - drawn(0, side + 1 - self._hole)
            return ops.cast(ops.logical_and(offsets >= 0, offsets < self._hole), x.dtype)

        across = shifted()
        across = ops.where(drawn(0, 2) > 0, side - 1 - across, across)
        x = ops.take_along_axis(x, shifted()[:, :, None, None], axis=1)
        x = ops.take_along_axis(x, across[:, None, :, None], axis=2)
        return x * (1 - in_hole()[:, :, None, None] * in_hole()[:, None, :, None])

    def compute_output_shape(self, shape: Any) -> Any:
        return shape


class DeviceBatches(keras.utils.PyDataset):
    """Whole batches of some samples, which are copied to the device once and shuffled there."""

    def __init__(self, data: Pair, batch_size: int) -> None:
        super().__init__()
        self._data = [ops.convert_to_tensor(part) for part in data]
        self._count, self._size = len(data[1]), batch_size
        self._seeds = keras.random.SeedGenerator(0)
        self.on_epoch_end()

    def __len__(self) -> int:
        return self._count // self._size

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self._batches[index]

    def on_epoch_end(self) -> None:
        order = keras.random.shuffle(ops.arange(self._count), seed=self._seeds)
        order = order[: len(self) * self._size]
        parts = (ops.split(ops.take(part, order, axis=0), len(self)) for part in self._data)
        self._batches = list(zip(*parts, strict=True))
