"""Weights that wait on disk, so that keeping a candidate costs no memory."""

import contextlib
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Self

import keras
import numpy as np

from keras_pcs.storage.scratch import temporary_room


class ParkedWeights(Mapping[int, np.ndarray]):
    """Weights by position, each read when it is asked for.

    They lie one after another in NumPy's format, in a file without a name, which even a killed
    process does not leave behind. An archive would need them all in memory to be written.
    """

    def __init__(self, weights: Iterable[tuple[int, np.ndarray]]) -> None:
        self._places = {}
        with temporary_room():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, _discard, self._file)
            for index, value in weights:
                self._places[index] = self._file.tell(), value.dtype  # The format lacks bfloat16.
                np.save(self._file, value)
                del value  # Before the next is made.
            self._file.flush()

    @classmethod
    def of(cls, model: keras.Model, positions: Iterable[int] | None = None) -> Self:
        """Parks some of a model's present weights, or all."""
        weights = model.weights
        positions = range(len(weights)) if positions is None else positions
        return cls((index, np.asarray(weights[index].numpy())) for index in positions)

    def pop(self, index: int) -> np.ndarray:
        """Returns one array, and forgets it."""
        value = self[index]
        del self._places[index]
        return value

    def __getitem__(self, index: int) -> np.ndarray:
        offset, dtype = self._places[index]
        self._file.seek(offset)
        return np.load(self._file).view(dtype)

    def __contains__(self, index: object) -> bool:
        return index in self._places

    def __iter__(self) -> Iterator[int]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # On a full disk, closing tries once more to write.
        file.close()
