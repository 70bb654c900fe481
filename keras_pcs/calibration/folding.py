"""Putting a calibration into a model, with stock Keras parts alone."""

import dataclasses
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.scaling import Calibration
from keras_pcs.models.head import Head, scale_and_shift
from keras_pcs.models.weights import all_layers


def fold(model: keras.Model, head: Head, calibration: Calibration, sample: Any) -> keras.Model:
    """Calibrates `model` in its head's weights, and adds layers for whatever they cannot hold.

    Args:
        model: A copy that may be changed.
        head: Its head.
        calibration: What to apply.
        sample: A batch of inputs, which gives a subclassed model its input shapes.
    """
    if head.linear is not None:
        layer = all_layers(model)[head.linear]
        shift = None if calibration.bias is None else calibration.bias[-head.units :]
        scale_and_shift(layer, 1 / calibration.temperature, shift)
        calibration = Calibration(bias=calibration.bias if layer.bias is None else None)
    if calibration == Calibration():
        return model

    if isinstance(model, keras.Function):
        inputs, outputs = model.input, model.output
    elif isinstance(model, keras.Sequential) and hasattr(model, "inputs"):
        inputs = model.inputs[0]
        outputs = model(inputs)
    else:
        inputs = keras.tree.map_structure(_input_like, sample)
        outputs = model(inputs)
    logits = dataclasses.replace(head, squash=None).tensor_logits(outputs)
    shift = np.zeros(head.num_classes) if calibration.bias is None else calibration.bias
    scaled = keras.layers.Rescaling(1 / calibration.temperature, shift.tolist(), dtype="float32")
    values = scaled(logits)
    if head.units == 1:
        values = values[:, 1:] - values[:, :1]
    if len(head.output.pick(outputs).shape) == 1:
        values = values[:, 0]
    activation = "linear" if head.from_logits else "sigmoid" if head.units == 1 else "softmax"
    values = keras.layers.Activation(activation, dtype="float32")(values)
    return keras.Model(inputs, head.output.replace(outputs, values), name=model.name)


def _input_like(array: np.ndarray) -> keras.KerasTensor:
    return keras.Input(
        array.shape[1:], dtype="string" if array.dtype == object else array.dtype.name
    )
