"""Inputs without labels, from which a student learns."""

import dataclasses
import itertools
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch, count_rows
from keras_pcs.data.identity import digest, hash_rows
from keras_pcs.data.reading import Prepare, TrainingData, input_source, prepared
from keras_pcs.data.streams import has_no_length, is_stream
from keras_pcs.data.tables import Table

NAME = "unlabelled_data"
_BATCHES_LOOKED_AT = 100


@dataclasses.dataclass(frozen=True)
class Unlabelled:
    """The argument `unlabelled_data`.

    Attributes:
        data: Its batches, with zeros for labels.
        count: Its samples, where that is known.
        name: Tells it from other data. A stream may shuffle or augment, so only its size counts.
    """

    data: TrainingData
    count: int | None
    name: str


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
        return Unlabelled(data, count, f"a stream of {count}")
    hashes, gaps = [], []
    for positions in source.batch_positions():
        hashes.append(hash_rows(x := source.inputs(positions)))
        gaps += positions[_has_gaps(x)].tolist()
    # One such sample spoils every weight, even where a ReLU hides it from the predictions.
    usual = itertools.islice(training.source.epoch(0), _BATCHES_LOOKED_AT)
    if gaps and not any(_has_gaps(batch.x).any() for batch in usual):
        raise ValueError(
            f"`{NAME}` holds NaN or infinity in {len(gaps):,} samples, first in row {gaps[0]}, and "
            "the training data hold none. Mend or remove those samples."
        )
    return Unlabelled(data, len(source), digest(np.concatenate(hashes)))


def _has_gaps(x: Any) -> np.ndarray:
    arrays = [array.reshape(len(array), -1) for array in keras.tree.flatten(x)]
    wrong = [~np.isfinite(array).all(axis=1) for array in arrays if array.dtype.kind == "f"]
    return np.any([np.zeros(len(arrays[0]), bool), *wrong], axis=0)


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
