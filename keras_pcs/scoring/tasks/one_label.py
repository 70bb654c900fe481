"""The task of choosing one class for each sample."""

import dataclasses
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch, map_arrays
from keras_pcs.data.identity import hash_rows
from keras_pcs.data.tables import Table
from keras_pcs.models.heads.head import Head
from keras_pcs.scoring.tasks.positions import choose_rows
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.scoring.tasks.task import FEWEST_IN_A_CLASS, FEWEST_SAMPLES, Task, as_targets
from keras_pcs.scoring.weights import count_copies, may_be_counts, require_weight


@dataclasses.dataclass(frozen=True)
class OneLabel(Task):
    """There is one head. Each sample is one row of `Predictions`, or a few if its label is soft."""

    def _samples(self, table: Table, units: np.ndarray | None) -> Samples:
        (head,) = self.heads
        labels = self.read(head, table)
        classes, weights = (array[:, 0] for array in labels)
        require_weight(weights)
        samples = Samples(table, classes[:, 0], weights.sum(axis=1), units)
        if labels.is_soft:
            rows = choose_rows(
                self.heads, len(table), lambda _: iter([(np.arange(len(table)), labels)])
            )
            totals = np.bincount(rows.origin.samples, rows.weights, len(table))
            samples = dataclasses.replace(samples, weights=totals, rows=rows)
        if may_be_counts(weights):
            inputs = np.empty(len(table), "uint64")
            for part in table.batch_positions():
                inputs[part] = hash_rows(table.inputs(part))
            if (copies := count_copies(inputs, classes, weights)) is not None:
                order = np.random.default_rng(0).permutation(
                    np.repeat(np.arange(len(table)), copies)
                )
                return samples.reweighted(1 / copies[samples.owners]).take(order)
        return samples

    def shortage(self, samples: Samples) -> str | None:
        rows, totals = samples.rows or samples, samples.weights[samples.owners]
        parts = np.divide(rows.weights, totals, out=np.zeros(len(totals)), where=totals > 0)
        counts = np.bincount(rows.labels, parts, self.num_classes).round().astype(int)
        counts = np.ma.masked_array(counts, ~self.share_classes())
        if counts.min() >= FEWEST_IN_A_CLASS and counts.sum() >= FEWEST_SAMPLES:
            return None
        return (
            f"{counts.sum():,} in all, and {counts.min():,} of class {counts.argmin()}. Aim for at "
            f"least {FEWEST_SAMPLES} in all and {FEWEST_IN_A_CLASS} of each class."
        )

    def write_logits(
        self, logits: np.ndarray, samples: Samples, positions: np.ndarray, outputs: Any
    ) -> None:
        (head,), (rows, owners) = self.heads, _rows_of(samples, positions)
        logits[rows] = head.logits(head.cells(outputs))[owners]

    def descent_logits(self, head: Head, logits: Any) -> Any:
        return logits

    def descent_targets(
        self, samples: Samples, positions: np.ndarray, size: int
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        (rows, owners), source = _rows_of(samples, positions), samples.rows or samples
        weights = np.zeros((size, self.num_classes))
        weights[owners, source.labels[rows]] = source.weights[rows] / samples.mean_weight
        shares, totals = as_targets(weights)
        return [shares], [totals]

    def can_train_on(self, samples: Samples, like: Batch) -> bool:
        return len(keras.tree.flatten(like.y)) == 1

    def frequencies(self, samples: Samples) -> np.ndarray:
        return samples.weights / samples.mean_weight

    def training_batch(self, samples: Samples, positions: np.ndarray, like: Batch) -> Batch:
        (head,), table = self.heads, samples.table.take(positions)
        labels = samples.labels[positions]
        if samples.rows:  # Any loss takes a class drawn from a soft label. On average it is right.
            labels = self.read(head, table).drawn(np.random.default_rng(positions))[:, 0]
        targets = self._targets(labels, like)
        if head.units == 1 and head.output.pick(like.y).ndim == 1:
            targets = labels
        y = map_arrays(lambda own: targets.astype(own.dtype), like.y)
        weights = map_arrays(
            lambda own: np.ones_like(own, shape=(len(labels), *own.shape[1:])), like.weights
        )
        return Batch(samples.table.inputs(positions), y, weights)

    def example(self, head: Head, samples: Samples, like: Batch) -> tuple[np.ndarray, tuple]:
        size = len(head.output.pick(like.y))
        return self._targets(np.arange(size) % head.num_classes, like), (size, head.units)

    def _targets(self, labels: np.ndarray, like: Batch) -> np.ndarray:
        """Returns class indices in the form that this output's labels have in a batch."""
        (head,) = self.heads
        y = head.output.pick(like.y)
        if head.units > 1 and y.shape[1:] == (head.units,):
            return np.eye(head.units)[labels]
        return labels[:, None] if head.units == 1 or y.ndim > 1 else labels


def _rows_of(samples: Samples, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return samples.rows.of(positions) if samples.rows else (positions, np.arange(len(positions)))
