"""Reading the head of a finished model, which may come without any data."""

import dataclasses
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import map_arrays
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.models.copy.model import copy_model, run_eagerly
from keras_pcs.models.heads.detect import Hints, read_heads
from keras_pcs.models.heads.head import Head, scale_and_shift
from keras_pcs.models.heads.probe import is_direct, without_linear
from keras_pcs.models.weights import all_layers, is_only_layers

_PROBE_SIZE = 4
_OPEN_LENGTH = 64  # For an axis of any length. Most convolutional networks can shrink this one.
_FAR = 20.0  # A shift of the logits that takes a probability below any floor.


class NoSampleError(ValueError):
    """The model does not show what its inputs are like."""


def blueprint_of(
    model: keras.Model,
    batch: Any = None,
    from_logits: bool | None = None,
    multi_label: bool | None = None,
) -> Blueprint:
    """Finds the head of a model, which is not changed.

    Args:
        model: A built model.
        batch: Some of its inputs. By default they are made up.
        from_logits: The user's word on whether it returns logits.
        multi_label: The user's word on whether each unit is a yes or no of its own.
    """
    sample = _made_up(model) if batch is None else map_arrays(lambda a: a[:_PROBE_SIZE], batch)
    copy = copy_model(model, sample)
    if (count := len(_run(copy, sample))) > 1:
        raise ValueError(
            f"The model has {count} outputs. Pass a model of the classifier's alone, such as "
            "`keras.Model(model.input, model.outputs[0])`."
        )
    hints = Hints(from_logits=from_logits, multi_label=multi_label, must_show=True)
    (head,) = read_heads(copy, sample, hints, loss=getattr(model, "loss", None))
    if head.kind.rank:
        raise ValueError(
            "The model predicts for each token or pixel, and this needs one that gives each sample "
            "one class, or one set of labels."
        )
    # A few samples cannot show that a head treats all alike. Added layers are always exact, so
    # only a model that they would cost its class rests on that test.
    doubted = is_only_layers(copy) and not is_direct(copy, head)
    tested = sample if batch is None or is_only_layers(copy) else batch
    if head.linear is not None and (doubted or not _bias_reaches_output(copy, head, tested)):
        head = without_linear(copy, head, sample)
    return Blueprint(model, (head,), sample)


def _made_up(model: keras.Model) -> Any:
    rng = np.random.default_rng(0)

    def array(shape: Any, dtype: str = "float32") -> np.ndarray:
        shape = (_PROBE_SIZE, *(size or _OPEN_LENGTH for size in shape[1:]))
        if dtype == "string":
            return np.full(shape, "a", object)
        # As a token, 1 is in every vocabulary and is not padding.
        return rng.uniform(1, 1.9, shape).astype(dtype)

    try:
        if tensors := getattr(model, "inputs", None):
            taken = model.input if isinstance(model, keras.Function) else tensors[0]
            sample = keras.tree.map_structure(lambda own: array(own.shape, own.dtype), taken)
        else:
            sample = keras.tree.map_shape_structure(array, model.get_build_config()["input_shape"])
        if all(np.isfinite(output).all() for output in _run(model, sample)):
            return sample
    except Exception as error:  # The user's layers may raise anything.
        raise NoSampleError(f"Model {model.name!r} does not run on made-up inputs.") from error
    raise NoSampleError(f"Model {model.name!r} predicts NaN or infinity on made-up inputs.")


def _bias_reaches_output(copy: keras.Model, head: Head, sample: Any) -> bool:
    """Tells whether the linear layer's bias shifts the logits. A low floor shows only far out."""
    layer, head = all_layers(copy)[head.linear or 0], dataclasses.replace(head, damping=1.0)
    shift = np.linspace(-_FAR, 0, head.units) * (layer.bias is not None)
    with head.bypassed(copy):
        expected = head.sketch(_run(copy, sample))
        scale_and_shift(layer, 1.0, shift)
        moved = head.sketch(_run(copy, sample)) - expected
    moved[:, -head.units :] -= shift
    return head.largest_error(moved) < _FAR / 20


def _run(model: keras.Model, sample: Any) -> list[np.ndarray]:
    return keras.tree.flatten(run_eagerly(model, sample))
