"""Weights that wait on disk, so that keeping a candidate costs no memory."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import keras
import numpy as np

from keras_pcs.data.scratch import temporary_room


class ParkedWeights(Mapping[int, np.ndarray]):
    """Weights by position, in a temporary file. Each is read when it is asked for."""

    def __init__(self, weights: Iterable[tuple[int, np.ndarray]]) -> None:
        self._places = {}
        with temporary_room():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            for index, value in weights:
                self._places[index] = self._file.tell(), value.nbytes, value.dtype, value.shape
                self._file.write(value.tobytes())
            self._file.flush()

    @classmethod
    def of(cls, model: keras.Model, positions: Iterable[int] | None = None) -> Self:
        """Parks some of a model's present weights, or all."""
        weights = model.weights
        positions = range(len(weights)) if positions is None else positions
        return cls((index, np.asarray(weights[index].numpy())) for index in positions)

    @classmethod
    def mean(cls, first: Self, second: Self) -> Self:
        """Parks the mean of two sets."""
        return cls((index, np.asarray(first[index] / 2 + second[index] / 2)) for index in first)

    def __getitem__(self, index: int) -> np.ndarray:
        offset, size, dtype, shape = self._places[index]
        self._file.seek(offset)
        return np.frombuffer(self._file.read(size), dtype).reshape(shape)

    def __iter__(self) -> Iterator[int]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
