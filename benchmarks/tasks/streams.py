"""Training data that are augmented anew on each pass."""

from collections.abc import Iterator

import keras
import numpy as np

from benchmarks.tasks.splits import Pair


class Stream(keras.utils.PyDataset):
    """Whole batches of some samples, which a subclass augments."""

    def __init__(self, data: Pair, batch_size: int) -> None:
        super().__init__()
        self._data, self._batch_size = data, batch_size
        self._order = np.arange(len(data[1]))

    def __len__(self) -> int:
        return len(self._order) // self._batch_size

    def for_ever(self) -> Iterator[Pair]:
        """Yields the batches of one epoch after another, each in a new order."""
        while True:
            self._shuffle()
            yield from map(self.__getitem__, range(len(self)))

    # Both draw from the global generator, which is the one that Keras and the search seed.
    def _shuffle(self) -> None:
        self._order = np.random.permutation(len(self._order))  # noqa: NPY002

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002


class Shifted(Stream):
    """Images that are mirrored half the time, and shifted by up to a pixel."""

    _shift = 1

    def __init__(self, data: Pair, batch_size: int) -> None:
        super().__init__(data, batch_size)
        margin = self._shift, self._shift
        padded = np.pad(data[0], [(0, 0), margin, margin, (0, 0)])
        self._crops = np.lib.stride_tricks.sliding_window_view(padded, data[0].shape[1:3], (1, 2))

    def __getitem__(self, index: int) -> Pair:
        rows = self._order[index * self._batch_size :][: self._batch_size]
        return self._images(rows, self._generator()), self._data[1][rows]

    def _images(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        down, across = rng.integers(2 * self._shift + 1, size=(2, len(rows)))
        x = np.moveaxis(self._crops[rows, down, across], 1, -1)
        return np.where(rng.random((len(rows), 1, 1, 1)) < 0.5, x[:, :, ::-1], x)


class Mirrored(Stream):
    """Shuffled images and their masks, mirrored half the time and with a random brightness."""

    def __init__(self, data: Pair, batch_size: int) -> None:
        super().__init__(data, batch_size)
        self._order = np.random.default_rng(0).permutation(len(data[1]))

    def __getitem__(self, index: int) -> Pair:
        rng = self._generator()
        x, y = (part[self._order[index :: len(self)][: self._batch_size]] for part in self._data)
        mirrored = rng.random(len(y)) < 0.5
        x[mirrored], y[mirrored] = x[mirrored, :, ::-1], y[mirrored, :, ::-1]
        return x * rng.uniform(0.7, 1.3, (len(x), 1, 1, 1)).astype("float32"), y
