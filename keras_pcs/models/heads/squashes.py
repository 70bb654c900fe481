"""The functions that turn logits into probabilities, or into their logarithms."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import keras
import numpy as np
from scipy import special

from keras_pcs.models.weights import all_layers

Squash = Literal["softmax", "sigmoid", "log_softmax", "log_sigmoid"]

# Each takes a column for each unit.
SQUASHES: dict[Squash, Callable[[np.ndarray], np.ndarray]] = {
    "softmax": functools.partial(special.softmax, axis=1),
    "sigmoid": special.expit,
    "log_softmax": functools.partial(special.log_softmax, axis=1),
    "log_sigmoid": special.log_expit,
}


def squash_kind(operation: Any) -> Squash | None:
    """Returns the squash with which a layer or a bare operation ends, if it does."""
    if isinstance(operation, keras.layers.Softmax):
        return "softmax"
    if not isinstance(operation, keras.Layer):
        name = type(operation).__name__.lower()  # Keras does not export these classes.
        return next((kind for kind in SQUASHES if kind.replace("_", "") == name), None)
    if isinstance(getattr(type(operation), "activation", None), property):
        return None  # A recurrent layer only shows its cell's, which cannot be set through it.
    activation = getattr(operation, "activation", None)
    for kind in SQUASHES:
        if activation is getattr(keras.activations, kind) or activation is getattr(keras.ops, kind):
            return kind
    return None


def layers_and_squashes(model: keras.Model) -> list[Any]:
    """Returns `all_layers`, and then the squashes that are bare operations, the outermost last."""
    layers = all_layers(model)
    graphs = [layer for layer in layers[::-1] if isinstance(layer, keras.Function)]
    bare = [op for graph in graphs for op in graph.operations if not isinstance(op, keras.Layer)]
    return [*layers, *filter(squash_kind, bare)]
