"""What a model's output means: how its labels are read, written, weighted and trained on."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.inputs import read_weights
from keras_pcs.calibration.predictions import class_labels
from keras_pcs.data.batches import Batch, map_arrays
from keras_pcs.data.tables import Table
from keras_pcs.evaluation.samples import Samples
from keras_pcs.models.head import Head


@dataclasses.dataclass(frozen=True)
class Task:
    """Choosing one class for each sample. Stages know the user's labels through this alone."""

    head: Head

    def samples(self, table: Table, name: str, units: np.ndarray | None = None) -> Samples:
        """Reads the labels of the argument `name`, and refuses any that are not a classifier's."""
        pick = self.head.output.pick
        try:
            labels = class_labels(table.column(pick(table.columns.y)), self.head.num_classes)
            weights = pick(table.columns.weights)
            weights = None if weights is None else table.column(weights)
            return Samples(table, labels, read_weights(weights, len(table)), units)
        except ValueError as error:
            raise ValueError(f"In `{name}`: {error}") from None

    def targets(self, labels: np.ndarray, like: Batch) -> np.ndarray:
        """Returns class indices in the form that this output's labels have in a batch."""
        if self.head.has_one_hot(like.y):
            return np.eye(self.head.units)[labels]
        is_column = self.head.units == 1 or self.head.output.pick(like.y).ndim > 1
        return labels[:, None] if is_column else labels

    def training_batch(self, inputs: Any, labels: np.ndarray, like: Batch) -> Batch:
        """Returns held-out samples in the form of a training batch, of a model with one output."""
        targets = self.targets(labels, like)
        if self.head.units == 1 and self.head.output.pick(like.y).ndim == 1:
            targets = labels
        y = map_arrays(lambda own: targets.astype(own.dtype), like.y)
        weights = map_arrays(
            lambda own: np.ones_like(own, shape=(len(labels), *own.shape[1:])), like.weights
        )
        return Batch(inputs, y, weights)

    def loss(self, like: Batch) -> keras.Loss:
        """Returns the cross-entropy that suits the output and a batch's labels."""
        kind: Any = keras.losses.SparseCategoricalCrossentropy
        if self.head.units == 1:
            kind = keras.losses.BinaryCrossentropy
        elif self.head.has_one_hot(like.y):
            kind = keras.losses.CategoricalCrossentropy
        return kind(from_logits=self.head.from_logits)

    def class_weights(self, given: Mapping[int, float]) -> np.ndarray:
        """Reads a `class_weight` argument."""
        classes = range(self.head.num_classes)
        if not set(given) <= set(classes):
            raise ValueError(
                f"`class_weight` must map classes from 0 to {classes[-1]} to weights. "
                f"Received the keys {list(given)}."
            )
        return np.array([given.get(label, 1) for label in classes], "float32")

    def weighted(self, batch: Batch, class_weights: np.ndarray) -> Batch:
        """Multiplies a batch's sample weights by those of their classes."""
        pick = self.head.output.pick
        weights = class_weights[class_labels(pick(batch.y), self.head.num_classes)]
        own = 1 if batch.weights is None else pick(batch.weights).reshape(-1)
        return batch._replace(weights=weights * own)
