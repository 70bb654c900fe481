"""Predictions of so many classes that their logits wait on disk.

A search keeps those of every row, before and after calibration, and nearly all that it reads of
them is a few numbers for each sample.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from keras_pcs.scoring.nll import spans
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.storage.disk_array import DiskArray

_LOGITS_OF_A_PASS = 2**24


class _Mapped:
    """Logits that are made when they are read, which is quicker than writing them."""

    def __init__(self, change: Callable[..., np.ndarray], sources: Sequence[Predictions]) -> None:
        self._change, self._sources = change, sources
        self.shape, self.size = sources[0].stored.shape, sources[0].stored.size

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        rows = np.arange(len(self))[rows]
        found = np.empty((len(rows), self.shape[1]))
        for own in spans(found):
            found[own] = self._change(*(p.take(rows[own]) for p in self._sources))
        return found


class ParkedPredictions(Predictions):
    """Every figure is that of `Predictions`. `logits` reads them all, and `stored` reads rows."""

    @property
    def logits(self) -> np.ndarray:
        """A copy of all the logits, which is not kept."""
        return self.stored[:]

    @logits.setter
    def logits(self, logits: Any) -> None:
        is_parked = isinstance(logits, DiskArray | _Mapped)
        vars(self)["logits"] = logits if is_parked else DiskArray(logits[s] for s in spans(logits))

    def mapped(self, change: Callable[..., np.ndarray], *others: Predictions) -> Self:
        return self.with_logits(_Mapped(change, [self, *others]))

    def _scanned(self, name: str) -> np.ndarray:
        """Fills the caches of `by_row`, `predicted` and `finite` in one reading. Returns one."""

        def scan(p: Predictions) -> np.ndarray:
            rows, top = np.arange(len(p)), p.logits.argmax(axis=1)
            with np.errstate(invalid="ignore"):
                shifted = p.logits - p.logits[rows, top, None]
            terms = np.exp(shifted)
            sums = terms.sum(axis=1)
            losses = np.log(sums) - shifted[rows, p.labels]
            terms[rows, p.labels] -= sums
            briers = np.einsum("nk,nk->n", terms, terms) / sums**2
            return np.column_stack(
                [losses, 1 / sums, briers, top, np.isfinite(shifted.min(axis=1))]
            )

        found = self._of_pieces(scan)
        predicted, finite = found[:, 3].astype(np.int64), found[:, 4] > 0
        vars(self).update(by_row=found[:, :3], predicted=predicted, finite=finite)
        return vars(self)[name]

    @cached_property
    def by_row(self) -> np.ndarray:
        return self._scanned("by_row")

    @cached_property
    def predicted(self) -> np.ndarray:
        return self._scanned("predicted")

    @cached_property
    def finite(self) -> np.ndarray:
        return self._scanned("finite")

    def each_class(self, *, logs: bool = False) -> Iterator[np.ndarray]:
        count = max(_LOGITS_OF_A_PASS // len(self), 1)
        for low in range(0, self.num_classes, count):
            block = np.empty((min(count, self.num_classes - low), len(self)))
            for rows in spans(self.stored):
                block[:, rows] = self.take(rows).log_probabilities[:, low : low + count].T
            for column in block:
                yield column.copy() if logs else np.exp(column)
