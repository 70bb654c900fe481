"""A finished model's probabilities for inputs without labels."""

from collections.abc import Generator, Iterable, Mapping
from typing import Any

import keras
import numpy as np

from keras_pcs.data.reading import open_inputs
from keras_pcs.data.wrappers import require_columns
from keras_pcs.models.preprocessors import preprocessing_of
from keras_pcs.scoring.arrays import class_probabilities

_BATCH_SIZE = 128


def input_batches(model: keras.Model, inputs: Any, name: str) -> Generator[Any, None, None]:
    """Yields the user's inputs as the network takes them. A table's columns feed named inputs."""
    taken = getattr(model, "input", None) if isinstance(model, keras.Function) else None
    prepare = preprocessing_of(model)
    is_table = hasattr(inputs, "columns") or isinstance(inputs, Mapping)
    if isinstance(taken, Mapping) and is_table and not prepare:
        require_columns(inputs, list(taken), name)
        inputs = {column: inputs[column] for column in taken}
    for batch in open_inputs(inputs, name, _BATCH_SIZE):
        yield _conformed(model, prepare(batch) if prepare else batch, name)


def probabilities(
    model: keras.Model,
    batches: Iterable[Any],
    from_logits: bool,
    name: str,
    multi_label: bool = False,
) -> np.ndarray:
    """Returns a column for each class, also of one sigmoid, or else for each label."""
    # A KerasHub task's own method would preprocess the batches a second time.
    parts = [keras.Model.predict_on_batch(model, batch) for batch in batches]
    outputs = np.concatenate([keras.tree.flatten(part)[0] for part in parts])
    if not (finite := np.isfinite(outputs).reshape(len(outputs), -1).all(axis=1)).all():
        raise ValueError(
            f"The model predicts NaN or infinity for {np.count_nonzero(~finite):,} samples of "
            f"`{name}`, first at position {finite.argmin()}. Check them for missing values."
        )
    if not from_logits and (outputs <= 0).all() and outputs.any():
        outputs = np.exp(outputs)  # Those of a `log_sigmoid`.
    return class_probabilities(outputs, from_logits, multi_label)


def _conformed(model: keras.Model, batch: Any, name: str) -> Any:
    """Adds or drops the axis of a single column. A step that has seen both ranks fails on both."""
    arrays, expected = keras.tree.flatten(batch), getattr(model, "inputs", None)
    if not expected:
        return batch
    if len(arrays) != len(expected):
        raise ValueError(
            f"`{name}` holds {len(arrays)} arrays, and the model takes {len(expected)}. Pass its "
            "inputs alone, without labels."
        )
    columns = {(), (1,)}
    arrays = [
        array.reshape(-1, *own.shape[1:]) if {array.shape[1:], own.shape[1:]} == columns else array
        for array, own in zip(arrays, expected, strict=True)
    ]
    return keras.tree.pack_sequence_as(batch, arrays)
