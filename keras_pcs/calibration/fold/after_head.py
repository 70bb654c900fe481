"""Adding the layers of a calibration after a model's outputs.

`load_weights` skips whatever a file holds beyond the model's own layers, so it would drop these
without a word. But it finds a layer by its place. So one layer, or else the whole model, moves into
a nested model, and loading the result's weights into the original architecture fails.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras import layers

from keras_pcs.calibration.fold.map_layers import MapLayers
from keras_pcs.calibration.fold.nested_layer import nest_last_weights
from keras_pcs.calibration.maps import Calibration
from keras_pcs.models.copy.model import as_tensors
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.kinds import Kind
from keras_pcs.models.heads.masks import mask_of
from keras_pcs.models.heads.probe import final_squash, maker_of, only_squashes, shows_graph
from keras_pcs.models.weights import is_stock


class Rest(NamedTuple):
    """What a head's weights did not take, and what they have divided its logits by."""

    head: Head
    calibration: Calibration
    softened: float = 1.0


def append(model: keras.Model, rests: Sequence[Rest], sample: Any) -> keras.Model:
    """Returns `model`, which may be changed, followed by the calibration of some outputs.

    A `Sequential` model stays one unless its output has a mask. Any other becomes functional.
    """
    heads = [rest.head for rest in rests]
    squashes = [final_squash(model, head, sample) for head in heads]
    masks = _masks(model, heads, sample)
    maps = [
        MapLayers(head, calibration, squash is not None, softened, head.is_masked(model, sample), m)
        for (head, calibration, softened), squash, m in zip(rests, squashes, masks, strict=True)
    ]
    # Keras warns that a nested model destroys a mask that it is given, although it does not.
    flat = any(mask is not None for mask in masks)
    # An output is named after its layer, and losses and labels find it by that name.
    names = list(model.output_names) if isinstance(model, keras.Function) else []
    body: Any = None
    if shows_graph(model):
        model = _up_to_logits(model, heads, squashes)
        body = None if flat else nest_last_weights(model)

    if isinstance(body, keras.Sequential) and len(body.outputs) == 1:
        values = keras.Input(body.outputs[0].shape[1:], dtype="float32")
        calibrated = heads[0].output_layer("calibrated")(maps[0].logits(values, "map"))
        name = _claim("calibration", {layer.name for layer in body.layers})
        body.add(keras.Model(values, calibrated, name=name))
        return body

    if is_open := isinstance(body, keras.Function):
        inputs, outputs, taken = body.input, body.output, {op.name for op in body.operations}
    else:
        inputs = inputs_for(model, sample, heads[0].kind)
        outputs, taken = model(inputs), {model.name}
    # By place, since the logits behind one output may be another output.
    ends = keras.tree.flatten(outputs)
    places = keras.tree.pack_sequence_as(outputs, list(range(len(ends))))
    owners = {own.head.output.pick(places): own for own in maps}
    for place, values in enumerate(ends):
        own, title = owners.get(place), names[place] if len(names) == len(ends) else None
        if own:
            logits = _added(own, values, _claim("calibration", taken), flat)
            ends[place] = own.head.output_layer(_claim(title or "calibrated", taken))(logits)
        elif title and not is_open:
            ends[place] = layers.Identity(dtype=values.dtype, name=_claim(title, taken))(values)
    return keras.Model(inputs, keras.tree.pack_sequence_as(outputs, ends), name=model.name)


def _masks(model: keras.Model, heads: Sequence[Head], sample: Any) -> list[int | None]:
    """Returns the number of axes of each head's Keras mask, if it has one."""
    # A loaded result has only blank inputs, which a closed vocabulary rejects.
    with contextlib.suppress(Exception):
        outputs = model(as_tensors(sample), training=False)
        masks = [mask_of(head.output.pick(outputs)) for head in heads]
        return [None if mask is None else len(mask.shape) for mask in masks]
    return [None] * len(heads)


def _up_to_logits(model: keras.Model, heads: Sequence[Head], squashes: list[Any]) -> keras.Model:
    """Returns a plain model without the heads' final squashes, and frees their outputs' names."""
    for squash in squashes:
        if squash is not None and not only_squashes(squash):
            squash.activation = keras.activations.linear
    if isinstance(model, keras.Sequential):
        if squashes[0] is not None and only_squashes(squashes[0]):
            model.pop()
        return model
    outputs, taken = model.output, {op.name for op in model.operations}
    for head, squash in zip(heads, squashes, strict=True):
        last = maker_of(model, head.output.pick(outputs))
        if is_stock(last):
            last.name = _claim(f"{last.name}_uncalibrated", taken)
        if squash is not None and only_squashes(squash):
            outputs = head.output.replace(outputs, keras.tree.flatten(squash.input)[0])
    return keras.Model(model.input, outputs, name=model.name)


def _added(own: MapLayers, values: Any, name: str, flat: bool) -> Any:
    if flat:
        return own.logits(values, name)
    inner = keras.Input(values.shape[1:], dtype="float32")
    return keras.Model(inner, own.logits(inner, "map"), name=name)(values)


def _claim(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_again"
    taken.add(name)
    return name


def inputs_for(model: keras.Model, sample: Any, kind: Kind) -> Any:
    """Returns new symbolic inputs, in the form of a model's own."""

    def like(own: keras.KerasTensor) -> keras.KerasTensor:
        return keras.Input(batch_shape=own.shape, dtype=own.dtype, sparse=own.sparse, name=own.name)

    if isinstance(model, keras.Function):
        return keras.tree.map_structure(like, model.input)
    if isinstance(model, keras.Sequential) and hasattr(model, "inputs"):
        return like(model.inputs[0])
    return _inputs_like(sample, kind)


def _inputs_like(sample: Any, kind: Kind, name: Any = None) -> Any:
    """Returns symbolic inputs. They are named after their keys, as an exported model's then are."""
    if isinstance(sample, Mapping) and name is None:
        return {key: _inputs_like(part, kind, key) for key, part in sample.items()}
    if keras.tree.is_nested(sample):  # Deeper keys may repeat, and names must not.
        return keras.tree.map_structure(lambda part: _inputs_like(part, kind), sample)
    dtype = "string" if sample.dtype == object else sample.dtype.name
    valid = isinstance(name, str) and "/" not in name
    return keras.Input(kind.input_shape(sample), dtype=dtype, name=name if valid else None)
