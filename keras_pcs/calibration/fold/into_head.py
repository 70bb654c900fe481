"""Putting a calibration into a model: into its head's weights, and the rest after them."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.fold.after_head import Rest, append
from keras_pcs.calibration.maps import Calibration, calibrated_logits, linear_map
from keras_pcs.models.copy.model import run_eagerly
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.name_tags import tag_name
from keras_pcs.models.heads.probe import final_squash, tolerance_of
from keras_pcs.models.weights import all_layers


def fold(
    model: keras.Model, heads: Sequence[Head], calibration: Calibration, sample: Any
) -> keras.Model:
    """Calibrates `model` in its heads' weights, and adds layers for whatever they cannot hold.

    Args:
        model: A copy that may be changed.
        heads: Those of its scored outputs.
        calibration: What to apply.
        sample: A batch of inputs, which tests a matrix and gives a subclassed model its shapes.
    """
    pairs = zip(heads, calibration.outputs or [calibration] * len(heads), strict=True)
    rests = [_absorb(model, head, own, sample) for head, own in pairs]
    rests = [rest for rest in rests if rest.calibration != Calibration()]
    model = append(model, rests, sample) if rests else model
    tag_name(model, heads[0])
    return model


def _absorb(model: keras.Model, head: Head, calibration: Calibration, sample: Any) -> Rest:
    """Writes what it can into the head's weights, and returns the rest."""
    if calibration == Calibration() or head.linear is None:
        return Rest(head, calibration)
    layer, lines = all_layers(model)[head.linear], calibration.by_label
    mixes = calibration.matrix is not None or (lines is not None and (lines[:, 0] != 1).any())
    # A coupling reads the uncalibrated probabilities.
    fits = calibration.coupling is None and (not mixes or commutes(model, head, sample))
    if not (fits and _assign(layer, head, calibration)):
        # What was scored had exact logits, so those that the added layers read must not saturate.
        rounded = not head.from_logits and final_squash(model, head, sample) is None
        temperature = calibration.temperature
        softens = rounded and temperature > 1 and _assign(layer, head, Calibration(temperature))
        return Rest(head, calibration, temperature if softens else 1.0)
    if layer.bias is None and lines is not None and lines[:, 1].any():
        return Rest(head, Calibration(by_label=np.column_stack([np.ones(len(lines)), lines[:, 1]])))
    bias = calibration.bias if layer.bias is None else None
    return Rest(head, Calibration(bias=bias, bend=calibration.bend, floor=calibration.floor))


def holds_matrix(model: keras.Model, head: Head, sample: Any) -> bool:
    """Tells whether the head's weights can take any matrix and bias. It leaves them as they are."""
    if head.linear is None:
        return False
    layer = all_layers(model)[head.linear]
    free = layer.bias is not None and not (layer.kernel.constraint or layer.bias.constraint)
    return free and commutes(model, head, sample)


def commutes(model: keras.Model, head: Head, sample: Any) -> bool:
    """Tests that mixing the layer's units mixes the logits, as it does not before a max pooling."""
    if head.linear is None or head.mixable is not None:
        return bool(head.mixable)
    layer = all_layers(model)[head.linear]
    size = head.width

    def run() -> np.ndarray:
        with head.bypassed(model):
            return head.sketch(run_eagerly(model, sample))

    if head.kind.multi_label:
        scales = np.linspace(0.5, 2, size)
        probe = Calibration(by_label=np.column_stack([scales, np.zeros(size)]))
        expected = run() * scales
    else:
        probe = Calibration(matrix=-np.roll(np.eye(size), 1, axis=0) / 2)
        expected = calibrated_logits(run(), probe)
    saved = layer.get_weights()
    _assign(layer, head, probe, constrained=False)
    errors = run() - expected
    layer.set_weights(saved)
    return bool(head.largest_error(errors) <= tolerance_of(model) * np.abs(expected).max())


def _assign(
    layer: keras.Layer, head: Head, calibration: Calibration, *, constrained: bool = True
) -> bool:
    """Writes the linear parts into the layer, unless that would break one of its constraints."""
    lines = calibration.by_label

    def mapped(variable: keras.Variable) -> np.ndarray:
        values = np.asarray(variable.numpy(), np.float64)
        if lines is not None:
            return values / calibration.temperature * lines[:, 0]
        if calibration.matrix is None:
            return values / calibration.temperature
        matrix = linear_map(calibration, head.num_classes)
        return values * (matrix[1, 1] - matrix[1, 0]) if head.units == 1 else values @ matrix

    changes = [(layer.kernel, mapped(layer.kernel))]
    if layer.bias is not None:
        shift = 0 if calibration.bias is None else calibration.bias[-head.units :]
        changes.append((layer.bias, mapped(layer.bias) + (shift if lines is None else lines[:, 1])))
    if constrained and not all(_allows(variable, values) for variable, values in changes):
        return False
    for variable, values in changes:
        variable.assign(values)
    return True


def _allows(variable: keras.Variable, values: np.ndarray) -> bool:
    if variable.constraint is None:
        return True
    projected = variable.constraint(keras.ops.convert_to_tensor(values, "float32"))
    return np.allclose(keras.ops.convert_to_numpy(projected), values, rtol=1e-5, atol=1e-7)
