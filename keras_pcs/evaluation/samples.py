"""Held-out samples with their labels and weights checked."""

import dataclasses
from typing import Self

import numpy as np

from keras_pcs.calibration.inputs import read_weights
from keras_pcs.calibration.predictions import Predictions, class_labels
from keras_pcs.data.tables import Table
from keras_pcs.models.head import Head


@dataclasses.dataclass(frozen=True)
class Samples:
    """A table, with the class and the weight of each of its samples."""

    table: Table
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def read(cls, table: Table, head: Head, name: str) -> Self:
        """Reads the labels for `head`, and refuses any that are not a classifier's."""
        try:
            labels = table.column(head.output.pick(table.columns.y))
            weights = head.output.pick(table.columns.weights)
            weights = None if weights is None else table.column(weights)
            return cls(
                table, class_labels(labels, head.num_classes), read_weights(weights, len(table))
            )
        except ValueError as error:
            raise ValueError(f"In `{name}`: {error}") from None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, positions: np.ndarray | slice) -> Self:
        """Returns some of the samples."""
        return type(self)(
            self.table.take(positions), self.labels[positions], self.weights[positions]
        )

    def predictions(self, logits: np.ndarray) -> Predictions:
        """Joins a model's logits to the labels."""
        return Predictions(logits, self.labels, self.weights)

    def stratified(self, fraction: float, seed: int) -> np.ndarray:
        """Returns a mask that selects `fraction` of the samples, and of each class as nearly."""
        shuffled = np.random.default_rng(seed).permutation(len(self))
        by_class = shuffled[np.argsort(self.labels[shuffled], kind="stable")]
        mask = np.zeros(len(self), bool)
        mask[by_class] = np.diff(np.floor(np.arange(len(self) + 1) * fraction + 0.5)) > 0
        return mask
