"""Resampling the columns of a table."""

import dataclasses
from typing import Any

import numpy as np
from keras import ops

from keras_pcs.perturbations.base import OnDevice, Tensors


@dataclasses.dataclass(frozen=True)
class ColumnChanges(OnDevice):
    """Some cells take their value from another row, so each is one that its column can have.

    Attributes:
        tables: Each input, `(samples,)` or `(samples, columns)`, with a number for each column.
            Those of one number, such as the one-hot columns of a category, change together.
        resampled: The share of the cells.
    """

    tables: tuple[tuple[int, tuple[int, ...]], ...]
    resampled: float

    @property
    def name(self) -> str:
        return f"{self.resampled:.0%} of the cells resampled"

    @property
    def leaves(self) -> tuple[int, ...]:
        return tuple(leaf for leaf, _ in self.tables)

    def draw(self, arrays: Tensors, rng: np.random.Generator) -> Any:
        count = len(arrays[self.tables[0][0]])
        shape = count, 1 + max(max(groups) for _, groups in self.tables)
        others = rng.integers(count, size=shape)
        rows = np.where(rng.random(shape) < self.resampled, others, np.arange(count)[:, None])
        return rows.astype("int32")

    def apply(self, tensors: Tensors, draws: Any) -> Tensors:
        def changed(table: Any, groups: tuple[int, ...]) -> Any:
            rows = ops.take(draws[0], np.array(groups, "int32"), axis=1)
            cells = rows * len(groups) + ops.arange(len(groups), dtype="int32")
            return ops.reshape(ops.take(ops.reshape(table, (-1,)), cells), ops.shape(table))

        return {leaf: changed(tensors[leaf], groups) for leaf, groups in self.tables}
