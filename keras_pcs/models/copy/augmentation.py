"""Keeping augmentation out of an exported model.

`predict` passes `training=False`, but the SavedModel and ONNX exports pass nothing, and Keras's
image layers and its `Pipeline` then default to `training=True`. Recording `training=False` in the
model's graph is no cure: Keras 3.16 hands that value on to every later layer, even in `fit`.
"""

import dataclasses
import functools
import inspect
from typing import Any

import keras
import numpy as np

from keras_pcs.models.copy.model import copy_model, rewire, run_eagerly
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.squashes import layers_and_squashes
from keras_pcs.models.weights import all_layers, is_stock


def without_augmentation(
    model: keras.Model, heads: tuple[Head, ...], sample: Any
) -> tuple[keras.Model, tuple[Head, ...]]:
    """Returns a model with the same weights and predictions, and its heads.

    In it, each of Keras's augmentation layers has given way to one that only casts, which survives
    `model.save`. A layer that a custom class holds cannot be replaced, and stays. `model` is not
    changed, and is returned itself if nothing was replaced.
    """
    if not any(is_stock(layer) and _trains_by_default(layer) for layer in all_layers(model)):
        return model, heads
    copy = copy_model(model, sample)
    try:
        bare = _stripped(copy, {})
        if bare is copy or not _agree(bare, copy, sample):
            return model, heads  # As when the graph itself passes `training=True` to a layer.
    except (TypeError, ValueError):
        return model, heads  # As when a layer is given a dict of images and labels.
    before, after = layers_and_squashes(copy), layers_and_squashes(bare)

    def moved(index: int | None) -> int | None:
        return None if index is None else after.index(before[index])

    return bare, tuple(
        dataclasses.replace(head, linear=moved(head.linear), squash=moved(head.squash))
        for head in heads
    )


def infer_by_default(model: keras.Model, original: keras.Model) -> None:
    """Makes `training=False` the default throughout a copy. `model.save` does not record it."""
    layers = list(filter(_trains_by_default, all_layers(model)))
    if layers and _training_argument(model) is not None:
        layers.append(model)  # Keras 3.15 has written their defaults into its graph.
    shared = set(map(id, all_layers(original)))
    for layer in layers:
        if id(layer) in shared:
            # It could not be copied, and is still the user's. The exports look up this attribute.
            model.__call__ = functools.partial(model.__call__, training=False)
        else:
            layer.call = functools.partial(layer.call, training=False)
            layer._call_signature = inspect.signature(layer.call)  # Keras 3.15 reads it here.


def _stripped(layer: Any, done: dict[int, Any]) -> Any:
    """Returns what takes the place of a layer or an operation, which may be itself."""

    def inner(part: Any) -> Any:
        return _stripped(part, done)

    def call(part: Any, *inputs: Any, **options: Any) -> Any:
        # Keras 3.15 writes a default into the graph, from where it would reach later layers.
        is_new = id(part) not in done
        if is_new and options.get("training") is True:
            del options["training"]
        return part(*inputs, **options)

    if id(layer) not in done:
        new = None
        if type(layer) is keras.layers.Pipeline:
            # It would pass its own default to these, and so to any dropout that follows.
            if any(_training_argument(part) is not None for part in layer.layers):
                new = keras.Sequential(list(map(inner, layer.layers)), name=layer.name)
        elif isinstance(layer, keras.Model):
            if any(inner(part) is not part for part in layer.layers):
                new = rewire(layer, inner, call)
        elif is_stock(layer) and _trains_by_default(layer) and _only_augments(layer):
            # Unlike `Identity`, it turns integer images into floats, as augmentation layers do.
            new = keras.layers.Rescaling(1.0, name=layer.name, dtype=layer.dtype_policy)
        done[id(layer)] = layer if new is None else new
    return done[id(layer)]


def _only_augments(layer: keras.Layer) -> bool:
    """Tests that a layer leaves images alone in inference, as `Resizing` does not."""
    # Either axis may hold the channels, and the values exceed every range that might be clipped to.
    images = np.random.default_rng(0).integers(-99, 300, (2, 3, 5, 3)).astype("float32")
    images = keras.ops.cast(images, layer.compute_dtype)
    if layer.weights:
        return False
    try:
        outputs = layer(images, training=False)
    except Exception:  # Each backend has errors of its own for images that are too small.
        return False
    return np.array_equal(*map(keras.ops.convert_to_numpy, (outputs, images)))


def _agree(first: keras.Model, second: keras.Model, sample: Any) -> bool:
    outputs = (keras.tree.flatten(run_eagerly(model, sample)) for model in (first, second))
    pairs = zip(*outputs, strict=True)
    return all(a.shape == b.shape and np.allclose(a, b, atol=1e-6) for a, b in pairs)


def _training_argument(layer: keras.Layer) -> inspect.Parameter | None:
    return inspect.signature(layer.call).parameters.get("training")


def _trains_by_default(layer: keras.Layer) -> bool:
    argument = _training_argument(layer)
    return argument is not None and argument.default is True
