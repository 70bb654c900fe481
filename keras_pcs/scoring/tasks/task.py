"""What a model's outputs mean: how their labels are read, weighted and trained on."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch, map_arrays
from keras_pcs.data.checks.survey import Classes
from keras_pcs.data.tables import Table
from keras_pcs.models import devices
from keras_pcs.models.heads.head import Head
from keras_pcs.scoring.labels import Labels, is_one_hot, label_places, read_labels
from keras_pcs.scoring.tasks.samples import Samples

FEWEST_SAMPLES = 100  # For figures that mean something.
FEWEST_IN_A_CLASS = 10
_LARGE_BATCH = 4
BYTES_OF_A_LOGIT = 24  # At the peak of a calibration, which holds several arrays of their size.


@dataclasses.dataclass(frozen=True)
class Task(abc.ABC):
    """Stages know the user's labels through this alone.

    Attributes:
        heads: The scored outputs.
    """

    heads: tuple[Head, ...]

    @property
    def num_classes(self) -> int:
        """The number of columns in the logits of `Predictions`."""
        return max(head.num_classes for head in self.heads)

    @property
    def is_plain(self) -> bool:
        """Whether each sample has just one label."""
        return len(self.heads) == 1 and self.heads[0].kind.is_plain

    @property
    def is_large(self) -> bool:
        """Whether one sample, such as an image, has as many labels as a whole batch usually has."""
        return False

    @property
    def worth(self) -> int:
        """As how many samples with one label each a sample counts, in an estimate."""
        return 16 if self.is_large else 1

    @property
    def pixel_output(self) -> int | None:
        """The position in `heads` of the first that labels pixels or voxels, if any does."""
        return next((n for n, head in enumerate(self.heads) if head.kind.rank in (2, 3)), None)

    def fewer(self, count: int) -> int:
        """Returns how many samples do for an estimate that takes `count` with one label each."""
        return max(count // self.worth, 1)

    def in_small_batches(self, table: Table) -> Table:
        """Returns the table, in smaller batches if a usual one's outputs could take gigabytes."""
        size = min(table.batch_size, _LARGE_BATCH)
        return dataclasses.replace(table, batch_size=size) if self.is_large else table

    def share_classes(self) -> np.ndarray:
        """Returns a mask of the classes that need a share in the argument `class_shares`."""
        if not self.is_plain:
            raise ValueError(
                "`class_shares` needs one class for each sample. With several labels, tokens or "
                "pixels, give the validation data sample weights."
            )
        return np.arange(self.num_classes) != self.heads[0].kind.ignore_label

    @abc.abstractmethod
    def shortage(self, samples: Samples) -> str | None:
        """Says how many samples there are and should be, if they are too few to mean much."""

    def read(self, head: Head, table: Table, masks: Any = None) -> Labels:
        """Reads one output's labels and weights, of samples in which they have one shape."""
        _, y, weights = table.columns
        unweighted = isinstance(weights, Mapping) and head.output.name not in (None, *weights)
        own = head.output.pick(y), None if unweighted else head.output.pick(weights)
        try:
            y, weights = map_arrays(table.column, own)
            return read_labels(y, head.kind, head.units, weights, masks)
        except ValueError as error:
            where = f"Output {head.output.title}: " * (len(self.heads) > 1)
            raise ValueError(f"{where}{error}") from None

    def classes(self, table: Table) -> Classes:
        """Sums up each sample's labels. Those of tokens and pixels are left out."""
        rng, heads = np.random.default_rng(0), [head for head in self.heads if not head.kind.rank]
        if not heads:
            return Classes.unknown(len(table))
        labels = [self.read(head, table) for head in heads]
        drawn, weights = [own.drawn(rng) for own in labels], labels[0].weights.sum(axis=(1, 2))
        if self.is_plain:
            return Classes(drawn[0][:, 0], weights, True)
        factors = np.random.default_rng(0).integers(2**62, size=sum(own.shape[1] for own in drawn))
        return Classes(np.hstack(drawn) @ factors, weights, False)

    def require_room(self, table: Table, name: str) -> None:
        """Refuses more samples than can be scored. Of many labels for each, only some are kept."""
        each, free = BYTES_OF_A_LOGIT * self.num_classes, devices.host_bytes()[0]
        if self.is_plain and len(table) * each > free:
            raise ValueError(
                f"`{name}` has {len(table):,} samples of {self.num_classes:,} classes. Scoring "
                f"them needs about {len(table) * each / 1e9:.1f} GB of memory, and "
                f"{free / 1e9:.1f} GB are free. Pass a random part of at most {free // each:,}."
            )

    def samples(self, table: Table, name: str, units: np.ndarray | None = None) -> Samples:
        """Reads the labels of the argument `name`, and refuses any that are not a classifier's."""
        self.require_room(table, name)
        try:
            return self._samples(table, units)
        except ValueError as error:
            raise ValueError(f"In `{name}`: {error}") from None

    @abc.abstractmethod
    def _samples(self, table: Table, units: np.ndarray | None) -> Samples: ...

    @abc.abstractmethod
    def write_logits(
        self, logits: np.ndarray, samples: Samples, positions: np.ndarray, outputs: Any
    ) -> None:
        """Fills in the rows of some samples, from `bypassed` outputs that start with theirs."""

    @abc.abstractmethod
    def descent_logits(self, head: Head, logits: Any) -> Any:
        """Returns a head's `tensor_logits` in the shape of its shares in `descent_targets`."""

    @abc.abstractmethod
    def descent_targets(
        self, samples: Samples, positions: np.ndarray, size: int
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Returns each head's shares of the classes, and weights of mean 1, filled up to `size`."""

    @abc.abstractmethod
    def can_train_on(self, samples: Samples, like: Batch) -> bool:
        """Tells whether held-out labels can be given the form of a training batch's."""

    @abc.abstractmethod
    def frequencies(self, samples: Samples) -> np.ndarray:
        """Returns how often, on average, each sample is to be in a pass of `training_batch`."""

    @abc.abstractmethod
    def training_batch(self, samples: Samples, positions: np.ndarray, like: Batch) -> Batch:
        """Returns held-out samples in the form of a training batch."""

    @abc.abstractmethod
    def example(self, head: Head, samples: Samples, like: Batch) -> tuple[np.ndarray, tuple]:
        """Returns fixed labels in the form of a training batch's, and the shape of their output."""

    def loss(self, like: Batch) -> Any:
        """Returns the cross-entropy that suits each scored output and a batch's labels."""
        losses = {head.output: _cross_entropy(head, like) for head in self.heads}
        if len(losses) == 1 and (self.heads[0].kind.is_plain or not keras.tree.is_nested(like.y)):
            return losses.popitem()[1]
        if isinstance(like.y, Mapping):
            return {output.name or next(iter(like.y)): loss for output, loss in losses.items()}
        by_position = {output.position: loss for output, loss in losses.items()}
        return [by_position.get(position) for position in range(len(like.y))]

    def class_weights(self, given: Mapping[int, float]) -> np.ndarray:
        """Reads a `class_weight` argument."""
        if self.heads[0].kind.multi_label:
            raise ValueError(
                "`class_weight` needs one class for each sample or position. Weigh several labels "
                "in the `loss`."
            )
        classes = range(self.num_classes)
        if not set(given) <= set(classes):
            raise ValueError(
                f"`class_weight` must map classes from 0 to {classes[-1]} to weights. "
                f"Received the keys {list(given)}."
            )
        return np.array([given.get(label, 1) for label in classes], "float32")

    def weighted(self, batch: Batch, class_weights: np.ndarray) -> Batch:
        """Multiplies a batch's sample weights by those of their classes."""
        head = self.heads[0]
        y = head.output.pick(batch.y)
        labels, own = self.read(head, Table.from_arrays(batch, len(y)))
        weights = (class_weights[labels] * own).sum(axis=2).astype("float32")
        return batch._replace(weights=weights.reshape(len(y), *label_places(y, head.kind)))


def as_targets(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turns each class's weight, along the last axis, into shares and a weight for a loss."""
    totals = weights.sum(axis=-1, keepdims=True)
    return (weights / np.where(totals > 0, totals, 1)).astype("float32"), totals[..., 0].astype(
        "float32"
    )


def _cross_entropy(head: Head, like: Batch) -> Any:
    kind, losses = head.kind, keras.losses
    if head.is_sigmoid:
        binary = losses.BinaryCrossentropy(head.from_logits, axis=kind.axis or -1)
        if not head.logs:
            return binary
        return lambda y_true, logs: binary.call(y_true, keras.ops.exp(logs))
    if is_one_hot(head.output.pick(like.y), kind, head.units):
        return losses.CategoricalCrossentropy(head.from_logits, axis=kind.axis)
    return losses.SparseCategoricalCrossentropy(head.from_logits, kind.ignore_label, axis=kind.axis)
