"""Weights that wait on disk, so that keeping a candidate costs no memory."""

import contextlib
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, Self

import keras
import numpy as np

from keras_pcs.storage.aligned import aligned_zeros, present_value
from keras_pcs.storage.files import temporary_room

_NUMBERS_AT_ONCE = 2**20


class ParkedWeights(Mapping[int, np.ndarray]):
    """Weights by position, each read when it is asked for.

    Their bytes lie one after another in a file without a name, which even a killed
    process does not leave behind. An archive would need them all in memory to be written.
    """

    def __init__(self, weights: Iterable[tuple[int, np.ndarray]]) -> None:
        self._places = {}
        with temporary_room():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, _discard, self._file)
            for index, value in weights:
                self._places[index] = self._file.tell(), value.dtype, value.shape
                self._file.write(np.ascontiguousarray(value).reshape(-1).view("uint8").data)
                del value  # Before the next is made.
            self._file.flush()

    @classmethod
    def of(cls, model: keras.Model, positions: Iterable[int] | None = None) -> Self:
        """Parks some of a model's present weights, or all."""
        weights = model.weights
        positions = range(len(weights)) if positions is None else positions
        return cls((index, np.asarray(present_value(weights[index]))) for index in positions)

    def pop(self, index: int) -> np.ndarray:
        """Returns one array, and forgets it."""
        value = self[index]
        del self._places[index]
        return value

    def add_to(self, total: np.ndarray, index: int, share: float) -> None:
        """Adds a share of one array to `total`, reading a little at a time."""
        (offset, dtype, _), flat = self._places[index], total.reshape(-1)
        for low in range(0, flat.size, _NUMBERS_AT_ONCE):
            part = flat[low : low + _NUMBERS_AT_ONCE]
            part += share * self._read(offset + low * dtype.itemsize, dtype, part.shape).astype(
                total.dtype
            )

    def __getitem__(self, index: int) -> np.ndarray:
        return self._read(*self._places[index])

    def _read(self, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        value = aligned_zeros(shape, dtype)
        self._file.seek(offset)
        self._file.readinto(value.reshape(-1).view("uint8").data)
        return value

    def __contains__(self, index: object) -> bool:
        return index in self._places

    def __iter__(self) -> Iterator[int]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def weighted_sum(
    parts: Sequence[Mapping[int, np.ndarray]], index: int, shares: Iterable[float], like: Any
) -> np.ndarray:
    """Returns a mix of one weight's parked values, in the shape and type of `like`."""
    total = aligned_zeros(like.shape, "float64" if like.dtype == "float64" else "float32")
    for part, share in zip(parts, shares, strict=True):
        assert isinstance(part, ParkedWeights)
        part.add_to(total, index, float(share))
    return np.asarray(total, like.dtype)


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # On a full disk, closing tries once more to write.
        file.close()
