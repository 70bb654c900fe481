"""A model's layers and weights, by position.

Names are neither unique nor stable across rebuilds, but the order of `model.weights` is, so a
weight is known everywhere by its index in that list.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_pcs.models.preprocessing import is_preprocessor

Weights = dict[int, np.ndarray]


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Returns `layer` and everything inside it, in order, each container before its contents."""
    # Only models list their layers publicly; custom layers have sublayers too.
    children = layer._flatten_layers(include_self=False, recursive=False)
    children = [child for child in children if not is_preprocessor(child)]
    inside = {id(inner): inner for child in children for inner in all_layers(child)}
    return [layer, *inside.values()]


def is_stock(layer: Any) -> bool:
    """Tells whether a layer's class is one of Keras's own, and no subclass of one."""
    return getattr(keras.layers, type(layer).__name__, None) is type(layer)


def require_built(model: keras.Model) -> None:
    """Refuses anything but a Keras model that has its weights."""
    if not isinstance(model, keras.Model):
        raise TypeError(f"Expected a Keras 3 `keras.Model`. Received: {type(model)}.")
    if not model.weights:
        raise ValueError(
            f"Model {model.name!r} has no weights yet. Build it first, by giving it a "
            "`keras.Input` or by calling it on a batch."
        )


def weight_labels(model: keras.Model) -> list[str]:
    """Returns each weight's path, with its position added where the path is not unique."""
    counts = Counter(weight.path for weight in model.weights)
    return [w.path if counts[w.path] == 1 else f"{w.path}#{i}" for i, w in enumerate(model.weights)]


def weight_positions(model: keras.Model) -> dict[int, int]:
    """Maps the `id` of each weight to its position."""
    return {id(weight): index for index, weight in enumerate(model.weights)}


def copy_weights(model: keras.Model) -> Weights:
    """Returns a copy of the weights that later training cannot change."""
    return {index: np.array(w.numpy(), order="C") for index, w in enumerate(model.weights)}


def write_weights(model: keras.Model, values: Mapping[int, Any]) -> None:
    """Assigns the given arrays or tensors, and leaves the other weights."""
    weights = model.weights
    for index, value in values.items():
        # PyTorch and JAX may adopt an array's memory, which training would then overwrite.
        copy = np.array(value) if isinstance(value, np.ndarray) else keras.ops.copy(value)
        weights[index].assign(copy)
    for layer in all_layers(model):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # It computes with a cached form of its weights.


def frozen_weights(model: keras.Model) -> set[int]:
    """Returns the positions of the weights that training, as set up now, leaves alone."""
    positions = weight_positions(model)
    return {
        positions[id(weight)]
        for layer in all_layers(model)
        if not layer.trainable
        for weight in layer.weights
        if not weight.trainable
    }
