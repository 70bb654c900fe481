"""A large matrix that waits on disk, and is read some rows at a time."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from keras_pcs.storage.disk_weights import ParkedWeights


class DiskArray:
    """Unlike a memory map's, its rows leave the process's memory once they have been used.

    Args:
        pieces: Consecutive rows, each few enough to be read for the sake of one.
    """

    def __init__(self, pieces: Iterable[np.ndarray]) -> None:
        sizes = [0]

        def noted(piece: np.ndarray) -> np.ndarray:
            sizes.append(len(piece))
            with np.errstate(over="ignore"):
                narrow = piece.astype("float32")
            self.dtype = piece.dtype
            return narrow if np.array_equal(narrow, piece) else piece  # As a network's own are.

        self._pieces = ParkedWeights(enumerate(map(noted, pieces)))
        self._starts, first = np.cumsum(sizes), self._pieces[0]
        self.shape = (int(self._starts[-1]), *first.shape[1:])
        self.size = math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        """Reads the rows that indices, a boolean mask or a slice select."""
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(int) % len(self)
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        order = np.argsort(owners, kind="stable")
        numbers, firsts = np.unique(owners[order], return_index=True)
        found = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for number, places in zip(numbers.tolist(), np.split(order, firsts[1:]), strict=False):
            piece, own = self._pieces[number], rows[places] - self._starts[number]
            if len(numbers) == 1 and np.array_equal(own, np.arange(len(piece))):
                return piece.astype(self.dtype, copy=False)
            found[places] = piece[own]
        return found
