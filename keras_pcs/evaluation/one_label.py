"""The task of choosing one class for each sample."""

import dataclasses
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch, map_arrays
from keras_pcs.data.tables import Table
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.task import Task
from keras_pcs.models.head import Head
from keras_pcs.scoring.inputs import read_weights
from keras_pcs.scoring.labels import read_targets
from keras_pcs.scoring.predictions import class_labels


@dataclasses.dataclass(frozen=True)
class OneLabel(Task):
    """Each sample is one row of `Predictions`. There is one head."""

    def _samples(self, table: Table, units: np.ndarray | None) -> Samples:
        (head,) = self.heads
        y, given = (
            table.column(head.output.pick(table.columns.y)),
            head.output.pick(table.columns.weights),
        )
        weights = read_weights(None if given is None else table.column(given), len(table))
        if head.kind.ignore_label is None:
            return Samples(table, class_labels(y, head.num_classes), weights, units)
        labels, counted = read_targets(y, head.kind, head.units, weights)
        return Samples(table, labels[:, 0], read_weights(counted, len(table)), units)

    def write_logits(
        self, logits: np.ndarray, samples: Samples, positions: np.ndarray, outputs: Any
    ) -> None:
        (head,) = self.heads
        logits[positions] = head.logits(head.cells(outputs))[: len(positions)]

    def descent_targets(
        self, samples: Samples, positions: np.ndarray, size: int
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        filler, weights = (
            (0, size - len(positions)),
            samples.weights[positions] / samples.mean_weight,
        )
        labels = np.pad(samples.labels[positions], filler).astype("int32")
        return [labels], [np.pad(weights, filler).astype("float32")]

    def can_train_on(self, samples: Samples, like: Batch) -> bool:
        return len(keras.tree.flatten(like.y)) == 1

    def frequencies(self, samples: Samples) -> np.ndarray:
        return samples.weights / samples.mean_weight

    def training_batch(self, samples: Samples, positions: np.ndarray, like: Batch) -> Batch:
        (head,), labels = self.heads, samples.labels[positions]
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
