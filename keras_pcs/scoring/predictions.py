"""A classifier's predictions with their labels, in the one form that every score reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from keras_pcs.scoring import inputs
from keras_pcs.scoring.nll import log_softmax, spans
from keras_pcs.scoring.origins import Origin, Part

# A 0 whose logarithm is floored above this is ordinary saturation, and weighs like other mistakes.
_MILD_FLOOR = -30.0


@dataclass(frozen=True, eq=False)
class Predictions:
    """Logits, labels and weights of `n` rows. `read_predictions` makes them of a user's arrays.

    Attributes:
        logits: float64 `(n, k)` with `k >= 2`. One sigmoid logit `z` is the columns `[0, z]`.
        labels: int64 `(n,)`.
        weights: float64 `(n,)`; none is negative and their sum is positive.
        units: int64 `(n,)`, the patient, image or sentence that each row belongs to. Splits and
            resamples move whole units. `None` makes each row a unit of its own.
        origin: Each row's sample, output and label, unless each sample is one row. An output with
            fewer classes than another has the lowest logits in its spare columns.
        redundancy: How many units are worth one independent unit. It is above 1 where there are
            groups that could not be told apart.
    """

    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray | None = None
    origin: Origin | None = None
    redundancy: float = 1.0

    @classmethod
    def of_outputs(
        cls,
        outputs: np.ndarray,
        dtype: str,
        labels: np.ndarray,
        weights: np.ndarray,
        from_logits: bool,
    ) -> Self:
        """Joins `(n, units)` outputs, which came in `dtype`, to checked labels and weights.

        Probabilities are kept as given. Only their logarithms are floored, at the point where
        their type underflows, so that a probability of 0 has a finite loss: 87.3, or 17.3 in
        float16. A sigmoid output of exactly 1 is floored likewise, where its type rounds to 1.
        """
        is_sigmoid = outputs.shape[1] == 1
        if from_logits:
            logits = np.hstack([np.zeros_like(outputs), outputs]) if is_sigmoid else outputs
            return cls(logits, labels, weights)

        probabilities, logs = inputs.read_probabilities(outputs, dtype)
        predictions = cls(logs - logs[:, :1] if is_sigmoid else logs, labels, weights)
        # Filling the caches keeps the given values: a softmax of the logits would renormalise
        # rounded rows and could move them to another bin.
        vars(predictions).update(probabilities=probabilities, log_probabilities=logs)
        own = np.arange(len(labels)), labels
        vars(predictions)["ruled_out"] = (probabilities[own] == 0) & (logs[own] < _MILD_FLOOR)
        return predictions

    @classmethod
    def pooled(cls, each: Sequence[Self]) -> Self:
        """Joins predictions of different samples. Each set counts as much as it has rows."""

        def renumbered(numbers: Iterable[np.ndarray]) -> np.ndarray:
            return np.concatenate([own * len(each) + n for n, own in enumerate(numbers)])

        arrays = [(p.logits, p.labels, p.weights / p.weights.mean()) for p in each]
        logits, labels, weights = map(np.concatenate, zip(*arrays, strict=True))
        units, origin = None, None
        if any(p.units is not None for p in each):
            units = renumbered(p.samples if p.units is None else p.units for p in each)
        if any(p.origin for p in each):
            outputs = [p.origin.outputs if p.origin else np.zeros(len(p), int) for p in each]
            columns = np.concatenate([p.columns for p in each])
            samples = renumbered(p.samples for p in each)
            origin = Origin(each[0].parts, samples, np.concatenate(outputs), columns)
        return cls(logits, labels, weights, units, origin, max(p.redundancy for p in each))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stored(self) -> Any:
        """The logits wherever they are, to read some rows or their shape. See `parked.py`."""
        return vars(self)["logits"]

    @property
    def num_classes(self) -> int:
        """The number of logits in a row."""
        return self.stored.shape[1]

    @cached_property
    def finite(self) -> np.ndarray:
        """Whether all of a row's logits are finite, `(n,)`."""
        return self._of_pieces(lambda p: np.isfinite(p.logits).all(axis=1))

    def has_logits_of(self, other: "Predictions") -> bool:
        """Tells whether other predictions of the same samples are the very same."""
        rows = spans(self.stored)
        return all(np.array_equal(self.stored[own], other.stored[own]) for own in rows)

    def mapped(self, change: Callable[..., np.ndarray], *others: "Predictions") -> Self:
        """Returns those with the logits that `change` makes of each row, here and in `others`."""
        return self.with_logits(change(self, *others))

    def each_class(self, *, logs: bool = False) -> Iterator[np.ndarray]:
        """Yields the probabilities of one class after another, or their logarithms."""
        return map(np.copy, (self.log_probabilities if logs else self.probabilities).T)

    def take(self, indices: Any) -> "Predictions":
        """Returns the samples that indices, a boolean mask or a slice select."""
        units = None if self.units is None else self.units[indices]
        arrays = self.stored[indices], self.labels[indices], self.weights[indices]
        origin = self.origin and self.origin.take(indices)
        taken = Predictions(*arrays, units, origin, self.redundancy)
        # Every cached array has one row for each sample. Carrying them over keeps given
        # probabilities as given, and spares a bootstrap its softmaxes.
        for name in vars(self).keys() - vars(taken).keys():
            vars(taken)[name] = vars(self)[name][indices]
        return taken

    def with_logits(self, logits: Any) -> Self:
        """Returns other predictions of the same samples."""
        return replace(self, logits=logits)

    @property
    def parts(self) -> tuple[Part, ...]:
        """The outputs that the rows are of."""
        return self.origin.parts if self.origin else (Part("", self.num_classes),)

    @property
    def output_names(self) -> list[str | None]:
        """What to call each output. One alone needs no name."""
        return [part.name for part in self.parts] if self.has_several_outputs else [None]

    @property
    def is_plain(self) -> bool:
        """Whether each sample has one decision. With soft labels it still has several rows."""
        return len(self.parts) == 1 and not (self.parts[0].multi_label or self.parts[0].dense)

    @property
    def scored_classes(self) -> np.ndarray:
        """A mask of one output's classes or labels, without the class that is ignored."""
        size = self.width if self.is_multi_label else self.num_classes
        return np.arange(size) != self.parts[0].ignored

    @property
    def has_several_outputs(self) -> bool:
        """Whether the rows are of more than one output."""
        return len(self.parts) > 1

    @property
    def is_multi_label(self) -> bool:
        """Whether the rows are all of one output's labels."""
        return [part.multi_label for part in self.parts] == [True]

    @property
    def width(self) -> int:
        """The number of one output's classes or labels."""
        return self.parts[0].width

    @property
    def samples(self) -> np.ndarray:
        """The sample that each row belongs to, `(n,)`."""
        return self.origin.samples if self.origin else np.arange(len(self))

    @property
    def num_samples(self) -> int:
        """The number of samples that have weight, however many rows each has."""
        return int(np.count_nonzero(np.bincount(self.samples, self.weights)))

    @property
    def has_groups(self) -> bool:
        """Whether the units are groups of samples, and not just the rows of each sample."""
        if self.units is None or self.origin is None:
            return self.units is not None
        return len(np.unique(self.units[self.weights > 0])) < self.num_samples

    @property
    def is_weighted(self) -> bool:
        """Whether samples are known to differ in weight. Several rows of each would hide that."""
        return self.origin is None and not np.allclose(self.weights, self.weights[0])

    @property
    def columns(self) -> np.ndarray:
        """The label that each row of a multi-label output is about, `(n,)`. Any other row has 0."""
        return self.origin.columns if self.origin else np.zeros(len(self), np.int64)

    def named(self, classes: np.ndarray) -> np.ndarray:
        """Returns the class or label that a class for each row names. A label's no is -1."""
        return np.where(classes, self.columns, -1) if self.is_multi_label else classes

    def decisions(self, thresholds: np.ndarray) -> np.ndarray:
        """Returns the class of each row of one output, with a threshold for each class or label."""
        if self.is_multi_label:
            return (self.probabilities[:, 1] > thresholds[self.columns]).astype(np.int64)
        return (self.logits - np.log(thresholds)).argmax(axis=1)

    def joined_logits(self, each: Iterable[np.ndarray]) -> np.ndarray:
        """Undoes `by_output` for other logits of each of several outputs."""
        assert self.origin
        logits = self.logits.copy()
        for number, own in enumerate(each):
            logits[self.origin.outputs == number, : own.shape[1]] = own
        return logits

    def by_output(self) -> list[Self]:
        """Returns each output's predictions."""
        if self.origin is None or not self.has_several_outputs:
            return [self]
        found = []
        for number, part in enumerate(self.origin.parts):
            rows = self.origin.outputs == number
            arrays = self.logits[rows, : part.num_classes], self.labels[rows], self.weights[rows]
            units = None if self.units is None else self.units[rows]
            origin = self.origin.take(rows).alone(number)
            found.append(type(self)(*arrays, units, origin, self.redundancy))
        return found

    def by_label(self) -> list["Predictions"]:
        """Returns each label's predictions, of a multi-label output, as those of one sigmoid."""
        order = np.argsort(self.columns, kind="stable")
        ends = np.bincount(self.columns, minlength=self.width).cumsum()
        found = [self.take(rows) for rows in np.split(order, ends[:-1])]
        for p in found:
            vars(p)["origin"] = None
        return found

    def pieces(self) -> Iterator["Predictions"]:
        """Returns consecutive rows, few enough that their probabilities take little memory."""
        parts = spans(self.stored)
        return map(self.take, parts) if len(parts) > 1 else iter([self])

    @cached_property
    def by_row(self) -> np.ndarray:
        """Each row's loss, confidence and Brier score, `(n, 3)`, from one softmax."""

        def measure(p: Predictions) -> np.ndarray:
            own, residuals = (np.arange(len(p)), p.labels), p.probabilities.copy()
            residuals[own] -= 1
            briers = np.einsum("nk,nk->n", residuals, residuals)
            return np.column_stack([-p.log_probabilities[own], p.probabilities.max(axis=1), briers])

        return self._of_pieces(measure)

    def _of_pieces(self, measure: Callable[["Predictions"], np.ndarray]) -> np.ndarray:
        return np.concatenate(list(map(measure, self.pieces())))

    @property
    def losses(self) -> np.ndarray:
        """The negative log-likelihood of each label, `(n,)`."""
        return self.by_row[:, 0]

    @property
    def briers(self) -> np.ndarray:
        """The squared distance of each row's probabilities from its one-hot label, `(n,)`."""
        return self.by_row[:, 2]

    @cached_property
    def log_probabilities(self) -> np.ndarray:
        """The finite logarithm of each class's probability, `(n, k)`."""
        return log_softmax(self.logits)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The probability of each class, `(n, k)`."""
        return np.exp(self.log_probabilities)

    @cached_property
    def ruled_out(self) -> np.ndarray:
        """Whether the label was given a probability of exactly 0, `(n,)`. Logits never give one."""
        return np.zeros(len(self), bool)

    @property
    def confidences(self) -> np.ndarray:
        """The probability of the predicted class, `(n,)`."""
        return self.by_row[:, 1]

    @cached_property
    def predicted(self) -> np.ndarray:
        """The likeliest class, `(n,)`. A tie predicts the first."""
        return self._of_pieces(lambda p: p.logits.argmax(axis=1))

    @cached_property
    def correct(self) -> np.ndarray:
        """Whether the predicted class is the label, `(n,)`."""
        return self.predicted == self.labels
