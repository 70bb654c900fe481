"""Predictions of so many classes that their logits wait on disk.

A search keeps those of every row, before and after calibration, and nearly all that it reads of
them is a few numbers for each sample.
"""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from keras_pcs.scoring.nll import spans
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.storage.disk_array import DiskArray

FEWEST_LOGITS = 2**22
_LOGITS_OF_A_PASS = 2**24


class ParkedPredictions(Predictions):
    """Every figure is that of `Predictions`. `logits` reads them all, and `stored` reads rows."""

    @property
    def logits(self) -> np.ndarray:
        """A copy of all the logits, which is not kept."""
        return self.stored[:]

    @logits.setter
    def logits(self, logits: Any) -> None:
        is_parked = isinstance(logits, DiskArray)
        vars(self)["logits"] = logits if is_parked else DiskArray(logits[s] for s in spans(logits))

    def mapped(self, change: Callable[[Predictions], np.ndarray]) -> Self:
        return self.with_logits(DiskArray(map(change, self.pieces())))

    def each_class(self, *, logs: bool = False) -> Iterator[np.ndarray]:
        count = max(_LOGITS_OF_A_PASS // len(self), 1)
        for low in range(0, self.num_classes, count):
            block = np.empty((min(count, self.num_classes - low), len(self)))
            for rows in spans(self.stored):
                block[:, rows] = self.take(rows).log_probabilities[:, low : low + count].T
            for column in block:
                yield column.copy() if logs else np.exp(column)
