"""Held-out samples with their labels and weights checked."""

import dataclasses
from typing import Self

import numpy as np

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.data import splitting
from keras_pcs.data.tables import Table


@dataclasses.dataclass(frozen=True)
class Samples:
    """A table, with the class, the weight and the unit of each sample, as in `Predictions`."""

    table: Table
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def num_units(self) -> int:
        """How many independent units there are."""
        return len(self) if self.units is None else len(np.unique(self.units))

    def take(self, rows: np.ndarray | slice) -> Self:
        """Returns some of the samples."""
        units = None if self.units is None else self.units[rows]
        return type(self)(self.table.take(rows), self.labels[rows], self.weights[rows], units)

    def predictions(self, logits: np.ndarray) -> Predictions:
        """Joins a model's logits to the labels."""
        return Predictions(logits, self.labels, self.weights, self.units)

    def stratified(self, fraction: float, seed: int) -> np.ndarray:
        """Returns a mask that selects `fraction` of the units, and of each class as nearly."""
        return splitting.stratified(self.labels, self.units, fraction, seed)

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Returns each sample's part, of `count` that divide the units and each class evenly."""
        return splitting.folds(self.labels, self.units, count, seed)
