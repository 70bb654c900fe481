"""Samples that can be read in any order, without holding them in memory."""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Self

import keras
import numpy as np

from keras_pcs.data.batches import Batch, count_rows, map_arrays, standardize
from keras_pcs.storage.files import temporary_room


@dataclasses.dataclass(frozen=True)
class Table:
    """Some rows of a set of columns.

    Attributes:
        columns: Array-likes, in the structure of a batch.
        rows: The rows that belong to this table, in order.
        shapes: For each row of the columns, a number that it shares with rows of its shape.
            Batches of text, for one, are often padded to different lengths.
        batch_size: The most rows in a batch.
        clumped: Whether many rows are equal to their neighbours.
    """

    columns: Batch
    rows: np.ndarray
    shapes: np.ndarray
    batch_size: int
    clumped: bool = False

    @classmethod
    def from_arrays(cls, arrays: Batch, batch_size: int) -> Self:
        """Refers to the user's arrays, and copies nothing."""
        count = count_rows(arrays)
        return cls(arrays, np.arange(count), np.zeros(count, int), batch_size)

    @classmethod
    def from_batches(cls, batches: Iterable[Batch]) -> Self:
        """Reads a stream once into a temporary file, which fixes its contents and order."""
        kept, sizes, shapes = [], [], []
        kinds: dict[tuple, int] = {}
        with temporary_room(), tempfile.TemporaryFile() as file:
            for batch in batches:
                arrays = keras.tree.flatten(batch)
                kind = tuple(None if array is None else array.shape[1:] for array in arrays)
                sizes.append(count_rows(batch))
                shapes.append(kinds.setdefault(kind, len(kinds)))
                kept.append([_spool(array, file) for array in arrays])
            file.write(b"\0")  # An empty file cannot be mapped.
            file.flush()
            memory = np.memmap(file, mode="r")
        starts = np.cumsum([0, *sizes])
        columns = [
            None if chunks[0] is None else _Chunked([_view(c, memory) for c in chunks], starts)
            for chunks in zip(*kept, strict=True)
        ]
        structure = keras.tree.pack_sequence_as(batch, columns)
        return cls(structure, np.arange(starts[-1]), np.repeat(shapes, sizes), max(sizes))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: np.ndarray | slice) -> Self:
        """Returns the table of some of these samples."""
        return dataclasses.replace(self, rows=self.rows[positions])

    def read(self, positions: np.ndarray) -> Batch:
        """Loads samples of one shape."""
        return map_arrays(lambda column: _gather(column, self.rows[positions]), self.columns)

    def inputs(self, positions: np.ndarray) -> Any:
        """Loads the inputs alone."""
        return map_arrays(lambda column: _gather(column, self.rows[positions]), self.columns.x)

    def locate(self, other: "Table") -> np.ndarray:
        """Returns the position here of each row of a table that was taken from this one."""
        order = np.argsort(self.rows)
        return order[np.searchsorted(self.rows, other.rows, sorter=order)]

    def column(self, part: Any) -> np.ndarray:
        """Loads all of one small column, such as the labels."""
        return _gather(part, self.rows)

    def batch_positions(self, order: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Divides the samples into batches of one shape each, keeping `order` within a shape."""
        order = np.arange(len(self)) if order is None else order
        shapes = self.shapes[self.rows[order]]
        for shape in np.unique(shapes):
            alike = order[shapes == shape]
            yield from np.split(alike, range(self.batch_size, len(alike), self.batch_size))

    def full_batches(
        self, order: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each batch's positions, and the same with other samples filling up a short batch.

        One batch size needs one trace, and batch norm never sees a batch of one.
        """
        shapes = self.shapes[self.rows]
        for positions in self.batch_positions(order):
            filled = positions
            if len(positions) < self.batch_size:
                alike = np.flatnonzero(shapes == shapes[positions[0]])
                filled = np.resize(np.append(positions, alike), self.batch_size)
            yield positions, filled

    def epoch(self, seed: int) -> Iterator[Batch]:
        """Yields every sample once, shuffled."""
        return map(
            self.read, self.batch_positions(np.random.default_rng(seed).permutation(len(self)))
        )


def _gather(column: Any, rows: np.ndarray) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return standardize(column[rows])
    distinct, inverse = np.unique(rows, return_inverse=True)  # HDF5 reads increasing rows only.
    return standardize(column[distinct])[inverse]


@dataclasses.dataclass(frozen=True)
class _Spooled:
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


def _spool(array: np.ndarray | None, file: Any) -> Any:
    if array is None or array.dtype == object:
        return array
    spooled = _Spooled(file.tell(), array.shape, array.dtype)
    file.write(array.tobytes())
    return spooled


def _view(chunk: Any, memory: np.memmap) -> np.ndarray:
    if isinstance(chunk, _Spooled):
        return np.ndarray(chunk.shape, chunk.dtype, memory, chunk.offset)
    return chunk


class _Chunked:
    """A column whose rows lie in consecutive arrays."""

    def __init__(self, chunks: list[np.ndarray], starts: np.ndarray) -> None:
        self._chunks, self._starts = chunks, starts

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """Reads increasing rows."""
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        edges = [0, *np.flatnonzero(np.diff(owners)) + 1, len(rows)]
        return np.concatenate(
            [
                self._chunks[owners[low]][rows[low:high] - self._starts[owners[low]]]
                for low, high in itertools.pairwise(edges)
            ]
        )
