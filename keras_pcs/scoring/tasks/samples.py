"""Held-out samples with their labels and weights checked."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from keras_pcs.data import splitting
from keras_pcs.data.tables import Table
from keras_pcs.scoring import nll
from keras_pcs.scoring.parked import ParkedPredictions
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.positions import Rows


@dataclasses.dataclass(frozen=True)
class Samples:
    """A table, with the class, the weight and the unit of each sample, as in `Predictions`.

    Samples with many labels or soft ones also have `rows`, and weigh as much as those together.
    Their class is their rarest, or the likeliest of a soft label.
    """

    table: Table
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray | None = None
    rows: Rows | None = None
    redundancy: float = 1.0

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def num_units(self) -> int:
        """How many independent units there are."""
        return len(self) if self.units is None else len(np.unique(self.units))

    @functools.cached_property
    def mean_weight(self) -> float:
        """The weight of a typical sample."""
        return float(self.weights.mean())

    @property
    def one_class_each(self) -> bool:
        """Whether each sample has one hard label, and so is one row of their predictions."""
        return self.rows is None

    @property
    def owners(self) -> np.ndarray:
        """The sample of each row of their predictions."""
        return self.rows.origin.samples if self.rows else np.arange(len(self))

    def take(self, some: np.ndarray | slice) -> Self:
        """Returns some of the samples."""
        units = None if self.units is None else self.units[some]
        rows = self.rows and self.rows.take(np.arange(len(self))[some])
        own = self.table.take(some), self.labels[some], self.weights[some]
        return type(self)(*own, units, rows, self.redundancy)

    def reweighted(self, factors: np.ndarray) -> Self:
        """Returns the samples with each row of their predictions weighing so many times more."""
        if self.rows is None:
            return dataclasses.replace(self, weights=self.weights * factors)
        rows = dataclasses.replace(self.rows, weights=self.rows.weights * factors)
        weights = np.bincount(self.owners, rows.weights, len(self))
        return dataclasses.replace(self, weights=weights, rows=rows)

    def class_shares(self, count: int) -> np.ndarray:
        """Returns the share of the weight that each of `count` classes has."""
        rows = self.rows or self
        return np.bincount(rows.labels, rows.weights, count) / rows.weights.sum()

    def with_class_shares(self, shares: np.ndarray) -> Self:
        """Returns the samples, weighted so that the classes among them have these shares."""
        factors = shares / np.maximum(self.class_shares(len(shares)), 1e-300)
        return self.reweighted(factors[(self.rows or self).labels])

    def some(self, count: int) -> Self:
        """Returns a fair sample in a random order, the same each time."""
        if self.table.clumped:
            return self.take(np.random.default_rng(0).permutation(len(self))[:count])
        return self.take(np.s_[:count])

    def predictions(self, logits: Any) -> Predictions:
        """Joins a model's logits to the labels."""
        if self.rows is None:
            kind = ParkedPredictions if logits.size >= nll.HUGE_LOGITS else Predictions
            return kind(logits, self.labels, self.weights, self.units, None, self.redundancy)
        units = self.owners if self.units is None else self.units[self.owners]
        rows = self.rows
        return Predictions(logits, rows.labels, rows.weights, units, rows.origin, self.redundancy)

    def stratified(self, fraction: float, seed: int) -> np.ndarray:
        """Returns a mask that selects `fraction` of the units, and of each class as nearly."""
        return splitting.stratified(self.labels, self.units, fraction, seed)

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Returns each sample's part, of `count` that divide the units and each class evenly."""
        return splitting.folds(self.labels, self.units, count, seed)
