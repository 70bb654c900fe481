"""Moving one layer into a model of its own, which changes its place in a file of weights."""

from collections import Counter
from typing import Any

import keras

from keras_pcs.models.weights import all_layers


def nest_last_weights(model: keras.Model) -> keras.Model | None:
    """Returns the model with the last layer that has weights of its own nested, under its name.

    Every other layer stays where `get_layer` finds it. The answer is None if that layer is called
    twice or on several tensors.

    Args:
        model: A `Sequential` model, which is changed, or a plain functional one.
    """
    # A file has a layer that several hold under the first of them, so moving it may do nothing.
    holders = Counter(id(part) for layer in model.layers for part in all_layers(layer))
    own = [layer for layer in model.layers if all(holders[id(p)] == 1 for p in all_layers(layer))]
    if (last := next((layer for layer in reversed(own) if layer.weights), None)) is None:
        return None
    if isinstance(model, keras.Sequential):
        if not isinstance(last.input, keras.KerasTensor):
            return None
        tail = [model.pop(rebuild=False) for _ in model.layers[model.layers.index(last) :]]
        for layer in reversed(tail):
            model.add(_nested(last, last.input) if layer is last else layer, layer is tail[0])
        return model

    made: list[keras.Model] = []

    def call(operation: Any, *args: Any, **options: Any) -> Any:
        if operation is not last:
            return operation(*args, **options)
        given = keras.tree.flatten((args, options))
        tensors = [part for part in given if isinstance(part, keras.KerasTensor)]
        if made or len(tensors) > 1 or not args or args[0] is not tensors[0]:
            raise _UnfitError
        made.append(_nested(last, *args, **options))
        return made[0](args[0])

    try:
        # On the same inputs, so that each layer's `output` is still one of the model's tensors.
        return keras.models.clone_model(model, model.input, lambda layer: layer, call)
    except _UnfitError:
        return None


class _UnfitError(Exception):
    """The layer is called in a way that a nested model of one input cannot stand for."""


def _nested(layer: keras.Layer, like: keras.KerasTensor, *args: Any, **options: Any) -> keras.Model:
    inputs = keras.Input(batch_shape=like.shape, dtype=like.dtype, sparse=like.sparse)
    return keras.Model(inputs, layer(inputs, *args, **options), name=layer.name)
