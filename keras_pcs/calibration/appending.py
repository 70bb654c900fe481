"""A calibration as stock Keras layers and operations after a model's output."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_pcs.calibration.maps import ENTROPY_OFFSET, Calibration, linear_map
from keras_pcs.models.head import MASKED_LOGIT, Head
from keras_pcs.models.kinds import CROWDING_OFFSET, Kind
from keras_pcs.models.weights import all_layers, is_stock


def append(model: keras.Model, head: Head, calibration: Calibration, sample: Any) -> keras.Model:
    """Returns `model`, which may be changed, followed by the calibration.

    A `Sequential` model stays one, and any other becomes a functional model.
    """
    squash = None if head.squash is None else all_layers(model)[head.squash]
    masked = head.is_masked(model, sample)
    if masked:
        squash = None  # The logits before it lack the mask.
    built = hasattr(model, "inputs")
    if type(model) is keras.Sequential and built and len(model.outputs) == 1:
        shape = model.outputs[0].shape
        exact = squash is model.layers[-1] and _make_linear(squash)
        if squash is model.layers[-1] and type(squash) is layers.Softmax:
            exact = model.pop() is squash
        values = keras.Input(shape[1:], dtype="float32")
        calibrated = _activation(head, None)(_logits(values, head, calibration, exact, masked))
        model.add(keras.Model(values, calibrated, name=_free_name("calibration", model)))
        return model

    if isinstance(model, keras.Function):
        inputs, outputs = model.input, model.output
    else:
        sequential = isinstance(model, keras.Sequential) and built
        inputs = model.inputs[0] if sequential else _inputs_like(sample, head.kind)
        outputs = model(inputs)
    values, exact, name = head.output.pick(outputs), False, None
    last: Any = next((layer for layer in model.layers if _gives(layer, values)), None)
    if last is not None and last is squash:
        source = getattr(last, "input", None)
        if type(last) in (layers.Softmax, layers.Activation) and not isinstance(source, list):
            values, exact = source, True
        elif len(keras.tree.flatten(outputs)) == 1:  # Another output might read the probabilities.
            exact = _make_linear(last)
    if last is not None and is_stock(last):
        # An output is named after its layer, and losses and labels find it by that name.
        name, last.name = last.name, _free_name(f"{last.name}_uncalibrated", model)
    if masked or head.kind.rank:
        values = ops.copy(values)  # It sheds the mask, of which Keras would warn.
    # In a model of their own, the operations' automatic names cannot meet those of a loaded model.
    inner = keras.Input(values.shape[1:], dtype="float32")
    logits = _logits(inner, head, calibration, exact, masked)
    values = keras.Model(inner, logits, name=_free_name("calibration", model))(values)
    values = _activation(head, name or _free_name("calibrated", model))(values)
    return keras.Model(inputs, head.output.replace(outputs, values), name=model.name)


def _logits(values: Any, head: Head, calibration: Calibration, exact: bool, masked: bool) -> Any:
    """Returns calibrated logits, of an output or with `exact` of logits that nothing rounded."""
    reader = dataclasses.replace(head, squash=None, from_logits=head.from_logits or exact)
    logits = reader.tensor_logits(values)
    if masked:
        logits = ops.where(_last(values, head.kind) > 0, logits, MASKED_LOGIT)
    if calibration.by_label is None:
        logits = _of_classes(logits, head, calibration)
    else:
        logits = _of_labels(logits, calibration)
    if head.kind.axis == 1:
        return ops.transpose(logits, (0, head.kind.rank + 1, *range(1, head.kind.rank + 1)))
    return logits[..., 0] if len(values.shape) < len(logits.shape) else logits


def _last(values: Any, kind: Kind) -> Any:
    return ops.transpose(values, (0, *range(2, kind.rank + 2), 1)) if kind.axis == 1 else values


def _of_labels(logits: Any, calibration: Calibration) -> Any:
    assert calibration.by_label is not None
    scales, shifts = calibration.by_label.T.astype("float32")
    odds = logits * (scales / np.float32(calibration.temperature)) + shifts
    if calibration.coupling is None:
        return odds
    a, b, c, d = calibration.coupling
    expected = ops.sum(ops.sigmoid(logits), axis=-1, keepdims=True)
    return odds * a + b + ops.softplus(odds) * c + ops.log(expected + CROWDING_OFFSET) * d


def _of_classes(logits: Any, head: Head, calibration: Calibration) -> Any:
    size = head.num_classes
    shift = np.zeros(size) if calibration.bias is None else calibration.bias
    if calibration.matrix is not None:
        dense = layers.Dense(size, dtype="float32", trainable=False)
        logits = dense(logits)
        dense.set_weights([linear_map(calibration, size), shift])
    elif calibration.temperature != 1 or shift.any():
        scale = 1 / calibration.temperature
        logits = layers.Rescaling(scale, shift.tolist(), dtype="float32")(logits)
    if calibration.bend is not None:
        scale, of_entropy, of_depth = calibration.bend
        # The bound keeps a masked logit of -inf from giving NaN.
        logs = ops.maximum(ops.log_softmax(logits), -1e9)
        entropy = ops.negative(ops.sum(ops.exp(logs) * logs, axis=-1, keepdims=True))
        factors = ops.power(entropy + ENTROPY_OFFSET, of_entropy) * scale
        logits = logs * factors * ops.power(1 - logs, of_depth)
    if floor := calibration.floor:
        logits = ops.log(ops.softmax(logits) * (1 - floor) + floor / size)
    return logits[..., 1:] - logits[..., :1] if head.units == 1 else logits


def _activation(head: Head, name: str | None) -> keras.Layer:
    sigmoid = head.units == 1 or head.kind.multi_label
    activation = "linear" if head.from_logits else "sigmoid" if sigmoid else "softmax"
    if activation == "softmax" and head.kind.axis == 1:
        return layers.Softmax(axis=1, dtype="float32", name=name)
    return layers.Activation(activation, dtype="float32", name=name)


def _make_linear(layer: keras.Layer) -> bool:
    """Removes a layer's activation, if saving the layer is sure to record that."""
    if not (is_stock(layer) and hasattr(layer, "activation")):
        return False
    layer.activation = keras.activations.linear
    return True


def _gives(layer: keras.Layer, tensor: keras.KerasTensor) -> bool:
    return getattr(layer, "output", None) is tensor


def _free_name(name: str, model: keras.Model) -> str:
    taken = {layer.name for layer in model.layers}
    while name in taken:
        name += "_again"
    return name


def _inputs_like(sample: Any, kind: Kind, name: Any = None) -> Any:
    """Returns symbolic inputs. They are named after their keys, as an exported model's then are."""
    if isinstance(sample, Mapping) and name is None:
        return {key: _inputs_like(part, kind, key) for key, part in sample.items()}
    if keras.tree.is_nested(sample):  # Deeper keys may repeat, and names must not.
        return keras.tree.map_structure(lambda part: _inputs_like(part, kind), sample)
    dtype = "string" if sample.dtype == object else sample.dtype.name
    valid = isinstance(name, str) and "/" not in name
    shape = sample.shape[1:]
    if kind.rank == 1 and kind.axis != 1 and sample.dtype.kind in "iub" and len(shape) == 1:
        shape = (None,)  # Tokens come in batches of any length.
    return keras.Input(shape, dtype=dtype, name=name if valid else None)
