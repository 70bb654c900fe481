"""The task of giving each sample many labels: several of its own, or one for each position."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch
from keras_pcs.data.tables import Table
from keras_pcs.models.heads.head import MASKED_LOGIT, Head
from keras_pcs.scoring.labels import Labels, is_one_hot, label_places
from keras_pcs.scoring.tasks.positions import choose_rows
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.scoring.tasks.task import FEWEST_SAMPLES, Task, as_targets

_LARGE = 4096  # Positions along one axis, as in an image that was flattened.
_FEWEST_LARGE_SAMPLES = 20
_VALUES_AT_ONCE = 2**21

Shapes = tuple[tuple[int, ...], ...]
Masks = Callable[[Head, Table], list[np.ndarray] | None]


@dataclasses.dataclass(frozen=True)
class ManyLabels(Task):
    """Each label of each scored output is a row of `Predictions`, and its sample is its unit.

    Attributes:
        shapes: Each head's output shape for some batch.
        masks: Returns a head's Keras mask for each sample of a table, or None if it has none.
    """

    shapes: Shapes
    masks: Masks

    @property
    def is_large(self) -> bool:
        pairs = zip(self.heads, self.shapes, strict=True)
        return any(h.kind.rank > 1 or (h.kind.rank and max(s[1:]) >= _LARGE) for h, s in pairs)

    def _samples(self, table: Table, units: np.ndarray | None) -> Samples:
        masks = {head: self.masks(head, table) for head in self.heads}

        def read(head: Head) -> Iterator[tuple[np.ndarray, Labels]]:
            first, mask = (
                table.take(slice(1)).column(head.output.pick(table.columns.y)),
                masks[head],
            )
            parts = dataclasses.replace(table, batch_size=max(_VALUES_AT_ONCE // first.size, 1))
            for part in parts.batch_positions():
                own = None if mask is None else np.stack([mask[position] for position in part])
                yield part, self.read(head, table.take(part), own)

        rows = choose_rows(self.heads, len(table), read)
        weights = np.bincount(rows.origin.samples, rows.weights, len(table))
        return Samples(table, rows.rarest_classes(), weights, units, rows)

    def shortage(self, samples: Samples) -> str | None:
        # Some label or class is nearly always rare, and borrows from the others.
        fewest = _FEWEST_LARGE_SAMPLES if self.is_large else FEWEST_SAMPLES
        count = np.count_nonzero(samples.weights)
        return f"{count:,}. Aim for at least {fewest}." if count < fewest else None

    def write_logits(
        self, logits: np.ndarray, samples: Samples, positions: np.ndarray, outputs: Any
    ) -> None:
        for number, head, rows, owners, places in self._kept(samples, positions):
            cells = head.cells(outputs)
            each = head.units if head.kind.multi_label else 1
            if (size := self._size(samples, positions, number)) != cells.shape[1] * each:
                raise ValueError(
                    f"The model's output has shape {np.shape(head.output.pick(outputs))}, which is "
                    f"{cells.shape[1]:,} positions for each sample, but the labels have "
                    f"{size // each:,}. Resize or pad the labels to match the output."
                )
            needed, at = np.unique(owners * cells.shape[1] + places // each, return_inverse=True)
            found = head.logits(cells[np.divmod(needed, cells.shape[1])])
            logits[rows, : head.num_classes] = found[at * each + places % each]
            logits[rows, head.num_classes :] = MASKED_LOGIT

    def descent_logits(self, head: Head, logits: Any) -> Any:
        if head.kind.multi_label:
            logits = keras.ops.stack([keras.ops.zeros_like(logits), logits], axis=-1)
        return keras.ops.reshape(logits, (keras.ops.shape(logits)[0], -1, head.num_classes))

    def descent_targets(
        self, samples: Samples, positions: np.ndarray, size: int
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        assert samples.rows
        targets = []
        for number, head, rows, owners, places in self._kept(samples, positions):
            count = self._size(samples, positions, number)
            weights = np.zeros((size, count, head.num_classes), "float32")
            own = samples.rows.weights[rows] * count / samples.mean_weight
            weights[owners, places, samples.rows.labels[rows]] = own
            targets.append(as_targets(weights))
        return [shares for shares, _ in targets], [weights for _, weights in targets]

    def can_train_on(self, samples: Samples, like: Batch) -> bool:
        def form(batch: Batch) -> list[Any]:
            leaves = keras.tree.flatten_with_path((batch.y, batch.weights))
            hot = [is_one_hot(h.output.pick(batch.y), h.kind, h.units) for h in self.heads]
            return [[(path, a.ndim) for path, a in leaves if a is not None], hot]

        return form(samples.table.read(np.arange(1))) == form(like)

    def frequencies(self, samples: Samples) -> np.ndarray:
        return (samples.weights > 0).astype(float)  # A batch keeps its own weights.

    def training_batch(self, samples: Samples, positions: np.ndarray, like: Batch) -> Batch:
        def cast(array: Any, model: Any) -> Any:
            return None if array is None else array.astype(model.dtype)

        batch = samples.table.read(positions)
        return Batch(batch.x, *keras.tree.map_structure(cast, batch[1:], like[1:]))

    def example(self, head: Head, samples: Samples, like: Batch) -> tuple[np.ndarray, tuple]:
        # The training batches' lengths may differ from one pass to the next.
        first, y = samples.table.read(np.arange(1)), head.output.pick(like.y)
        own, kind = head.output.pick(first.y), head.kind
        if own.ndim != y.ndim or len({is_one_hot(a, kind, head.units) for a in (own, y)}) > 1:
            return np.empty(0), ()
        places = label_places(own, kind)
        units = () if kind.axis is None else (head.units,)
        return own, (1, *units, *places) if kind.axis == 1 else (1, *places, *units)

    def _kept(self, samples: Samples, positions: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """Yields each head with its rows, and where in the batch each row lies."""
        assert samples.rows
        rows, owners = samples.rows.of(positions)
        for number, head in enumerate(self.heads):
            own = samples.rows.origin.outputs[rows] == number
            yield number, head, rows[own], owners[own], samples.rows.places[rows[own]]

    def _size(self, samples: Samples, positions: np.ndarray, number: int) -> int:
        assert samples.rows
        return int(samples.rows.sizes[positions[0], number])
