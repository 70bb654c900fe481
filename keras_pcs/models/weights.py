"""A model's layers and weights, by position.

Names are neither unique nor stable across rebuilds, but the order of `model.weights` is, so a
weight is known everywhere by its index in that list.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import numpy as np

from keras_pcs.models.preprocessors import is_preprocessor
from keras_pcs.storage.aligned import lent, present_value, shares_memory

Weights = dict[int, np.ndarray]
Values = Mapping[int, Any] | Iterable[tuple[int, Any]]  # Pairs may be made one at a time.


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


def is_only_layers(model: keras.Model) -> bool:
    """Tells whether a model is nothing but its layers, so that adding some costs it no method."""
    functional = type(model).__name__ == "Functional" and isinstance(model, keras.Function)
    return functional or type(model) is keras.Sequential


def is_pretrained(model: keras.Model) -> bool:
    """Tells whether a model shows that it is being fine-tuned: by LoRA, or a KerasHub backbone."""
    return any(
        getattr(layer, "lora_enabled", False)
        or any(
            c.__name__ == "Backbone" and "keras_hub" in c.__module__ for c in type(layer).__mro__
        )
        for layer in all_layers(model)
    )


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
    """Returns the weights as later training cannot change them. The arrays may be read-only."""

    def kept(weight: keras.Variable) -> np.ndarray:
        value = np.asarray(present_value(weight))
        return value if shares_memory() and not weight.trainable else np.array(value, order="C")

    return {index: kept(weight) for index, weight in enumerate(model.weights)}


def transfer_weights(source: keras.Model, target: keras.Model, positions: Iterable[int]) -> None:
    """Gives `target` some of the weights of `source`. Neither follows the other's later changes."""
    weights = source.weights
    write_weights(target, ((index, present_value(weights[index])) for index in positions))


def write_weights(model: keras.Model, values: Values) -> None:
    """Assigns the given arrays or tensors, and leaves the other weights."""
    weights = model.weights
    for index, value in values.items() if isinstance(values, Mapping) else values:
        if not shares_memory():
            # PyTorch and JAX may adopt an array's memory, which training would then overwrite.
            value = np.array(value) if isinstance(value, np.ndarray) else keras.ops.copy(value)
        weights[index].assign(lent(value))
        del value  # Before the next is read.
    for layer in all_layers(model):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # It computes with a cached form of its weights.


def initializer_of(array: np.ndarray) -> Callable[..., Any]:
    """Returns an initializer, which spares the zeros that an `assign` would replace."""
    return lambda shape, dtype=None: keras.ops.convert_to_tensor(array, dtype)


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
