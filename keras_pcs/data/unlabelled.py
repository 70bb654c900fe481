"""Inputs without labels, from which a student learns."""

import dataclasses
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch, count_rows
from keras_pcs.data.identity import digest, hash_rows
from keras_pcs.data.reading import Prepare, TrainingData, input_source, prepared
from keras_pcs.data.streams import has_no_length, is_stream
from keras_pcs.data.tables import Table

NAME = "unlabelled_data"


@dataclasses.dataclass(frozen=True)
class Unlabelled:
    """The argument `unlabelled_data`.

    Attributes:
        data: Its batches, with zeros for labels.
        count: Its samples, where that is known.
        name: Tells it from other data. A stream may shuffle or augment, so only its size counts.
        suspect: Samples that hold NaN or infinity, which only some models can take.
    """

    data: TrainingData
    count: int | None
    name: str
    suspect: Table | None


def open_unlabelled(
    inputs: Any, training: TrainingData, steps: int, prepare: Prepare
) -> Unlabelled:
    """Opens the inputs in the training data's batches. Of endless ones, `steps` make a pass."""
    is_unsized = is_stream(inputs) and has_no_length(inputs)
    source = input_source(inputs, NAME, training.batch_size, steps if is_unsized else None)
    ready = prepared(source, prepare)
    data = TrainingData(ready, next(ready.epoch(0)))
    _require_alike(data.first, training.first)
    if not isinstance(source, Table):
        count = None if is_unsized else len(inputs) * count_rows(data.first)
        return Unlabelled(data, count, f"a stream of {count}", None)
    hashes, suspect = [], []
    for positions in source.batch_positions():
        hashes.append(hash_rows(x := source.inputs(positions)))
        floats = (a.reshape(len(a), -1) for a in keras.tree.flatten(x) if a.dtype.kind == "f")
        suspect += [positions[~np.isfinite(array).all(axis=1)] for array in floats]
    rows = np.unique(np.concatenate([np.empty(0, int), *suspect]))
    name = digest(np.concatenate(hashes))
    return Unlabelled(data, len(source), name, source.take(rows) if len(rows) else None)


def _require_alike(own: Batch, training: Batch) -> None:
    def form(batch: Batch) -> list[tuple[Any, ...]]:
        leaves = keras.tree.flatten_with_path(batch.x)
        return [(path, array.ndim, array.dtype == object) for path, array in leaves]

    if form(own) != form(training):
        found, wanted = (keras.tree.map_structure(_shape, batch.x) for batch in (own, training))
        raise ValueError(
            f"`{NAME}` must hold inputs like those of `train_data`, and no labels. Expected "
            f"samples of shape {wanted}. Received: {found}."
        )


def _shape(array: np.ndarray) -> str:
    return "text" if array.dtype == object else "x".join(map(str, array.shape[1:])) or "1 number"
