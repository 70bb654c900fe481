"""Opening the user's data arguments."""

import collections
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch, Source, count_rows, unpack, unpack_inputs
from keras_pcs.data.identity import digest, hash_rows, hash_samples
from keras_pcs.data.streams import Stream, has_no_length, is_stream
from keras_pcs.data.tables import Table

Prepare = Callable[[Any], Any] | None  # What a batch of inputs goes through before the network.

_DISTINCT_SHARE = 0.9
_KERAS_BATCH_SIZE, _HARMLESS_BATCH_SIZE = 32, 1024
_USUAL_SIZES = [2**power for power in range(1, 15)] + [10, 20, 48, 50, 96, 100, 200, 250, 500, 1000]
USUAL_EPOCHS = 12  # Of a training whose length is unknown.


@dataclasses.dataclass(frozen=True)
class _Prepared:
    source: Source
    prepare: Callable[[Any], Any]

    def epoch(self, seed: int) -> Iterator[Batch]:
        return (batch._replace(x=self.prepare(batch.x)) for batch in self.source.epoch(seed))


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """Data to fine-tune on.

    Attributes:
        source: The batches.
        first: One of them.
    """

    source: Source
    first: Batch

    @property
    def batch_size(self) -> int:
        """The number of samples in a batch."""
        return count_rows(self.first)


@dataclasses.dataclass(frozen=True)
class HeldOutData:
    """Data to score on, in an order that depends on their contents alone.

    Attributes:
        table: The samples.
        inputs: The hash of each one's inputs.
        name: A name for their contents.
    """

    table: Table
    inputs: np.ndarray
    name: str


def open_training(
    data: Any,
    batch_size: int | None,
    steps: int | None,
    steps_in_training: int | None,
    prepare: Prepare = None,
    *,
    steps_in_all: int = 0,
    fold: Any = None,
) -> TrainingData:
    """Opens `train_data`. Arrays are batched as they were in `fit`, unless `batch_size` says.

    `steps_in_training` are those of one epoch. Without them, the `steps_in_all` epochs may tell.
    Arrays that hold all the samples of a `fold` are read without those.
    """
    source: Source
    if is_stream(data):
        steps = steps or (steps_in_training if has_no_length(data) else None)
        advice = "`dataset.take`, or with `fine_tune=FineTuning(steps_per_epoch=...)`"
        source = Stream(data, "train_data", steps, advice)
    else:
        table = Table.from_arrays(_arrays(data, "train_data"), _KERAS_BATCH_SIZE)
        if fold is not None:
            table = _without(table, open_held_out(fold, "validation_data").table)
        size = batch_size or _infer_batch_size(len(table), steps_in_training, steps_in_all)
        source = dataclasses.replace(table, batch_size=size)
    source = prepared(source, prepare)
    return TrainingData(source, next(source.epoch(0)))


def open_held_out(
    data: Any,
    name: str,
    batch_size: int | None = None,
    steps: int | None = None,
    prepare: Prepare = None,
) -> HeldOutData:
    """Opens data to score on. A stream is read once, so labels stay with their predictions."""
    if is_stream(data):
        advice = "`dataset.take`, or for the search's validation data with `validation_steps`"
        stream = Stream(data, name, steps, advice, shuffled=False)
        table = Table.from_batches(prepared(stream, prepare).epoch(0))
        # Screening and the blend take batch norm's statistics from each batch, so tiny ones are
        # joined. Samples of many shapes would only be filled up with copies.
        if batch_size and batch_size > table.batch_size and not table.shapes.any():
            table = dataclasses.replace(table, batch_size=batch_size)
    else:
        table = Table.from_arrays(_arrays(data, name), batch_size or _KERAS_BATCH_SIZE)
        table = table.take(slice(steps and steps * table.batch_size))
        if prepare:  # In their own order, so that a message can name a row.
            plain = map(table.read, table.batch_positions())
            table = Table.from_batches(batch._replace(x=prepare(batch.x)) for batch in plain)
    # A short batch is filled up with copies, which must not cost more than the samples do.
    most = max(len(table), _HARMLESS_BATCH_SIZE)
    table = dataclasses.replace(table, batch_size=min(table.batch_size, most))
    batches = list(table.batch_positions())
    inputs, samples = hash_samples(map(table.read, batches))
    # Sorting by hash also shuffles, but it puts equal samples side by side.
    order = np.argsort(samples)
    clumped = len(np.unique(samples)) < _DISTINCT_SHARE * len(samples)
    table = dataclasses.replace(table.take(np.concatenate(batches)[order]), clumped=clumped)
    return HeldOutData(table, inputs[order], digest(samples))


def open_inputs(inputs: Any, name: str, batch_size: int) -> Iterator[Any]:
    """Returns batches of inputs, in their own order. A stream's labels are left out."""
    source = input_source(inputs, name, batch_size, shuffled=False)
    if isinstance(source, Table):
        return map(source.inputs, source.batch_positions())
    return (batch.x for batch in source.epoch(0))


def input_source(
    inputs: Any, name: str, batch_size: int, steps: int | None = None, shuffled: bool = True
) -> Table | Stream:
    """Opens whatever `predict` takes."""

    def read(item: Any, name: str) -> Batch:
        return unpack_inputs(keras.utils.unpack_x_y_sample_weight(item)[0], name)

    if is_stream(inputs):
        return Stream(inputs, name, steps, "`dataset.take`", shuffled, read)
    return Table.from_arrays(_arrays(unpack_inputs(inputs, name), name), batch_size)


def prepared(source: Source, prepare: Prepare) -> Source:
    """Returns the source, with its inputs as the network takes them."""
    return _Prepared(source, prepare) if prepare else source


def _arrays(data: Any, name: str) -> Batch:
    arrays = unpack(data, name)
    if not count_rows(arrays):
        raise ValueError(f"`{name}` has no samples.")
    return arrays


def _without(table: Table, fold: Table) -> Table:
    """Drops one row for each of the fold's, if each has one and some are left."""

    def hashes(part: Table) -> list[int]:
        return [h for p in part.batch_positions() for h in hash_rows(part.read(p)[:2]).tolist()]

    wanted, kept = collections.Counter(hashes(fold)), []
    for position, row in enumerate(hashes(table)):
        if wanted[row]:
            wanted[row] -= 1
        else:
            kept.append(position)
    return table if wanted.total() or not kept else table.take(np.array(kept))


def _infer_batch_size(samples: int, in_epoch: int | None, in_all: int) -> int:
    """Returns a usual batch size that gives as many steps as training had, or else Keras's."""
    for rounded in (math.ceil, math.floor):  # Training may have dropped each epoch's short batch.
        steps = {size: rounded(samples / size) for size in _USUAL_SIZES}
        if size := _fitting_size(steps, in_epoch, in_all):
            return size
    return _KERAS_BATCH_SIZE


def _fitting_size(steps: dict[int, int], in_epoch: int | None, in_all: int) -> int | None:
    """Picks among sizes, given the steps that an epoch has at each."""
    if in_epoch or not in_all:
        return next((s for s in steps if 0 < steps[s] == in_epoch), None)

    def oddness(size: int) -> float:
        """Several sizes may give whole epochs, and one that gives only a few steps always does."""
        epochs, is_round = in_all / steps[size], size & (size - 1) != 0
        doublings_off = abs(math.log2(size / np.clip(size, 32, 256)))
        return abs(math.log2(epochs / USUAL_EPOCHS)) + 1.5 * doublings_off + is_round

    whole = (s for s in steps if 8 <= s <= 4096 and steps[s] > 2 and not in_all % steps[s])
    return min(whole, key=oddness, default=None)
