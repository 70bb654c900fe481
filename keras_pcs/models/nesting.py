"""Moving one layer into a model of its own, which changes its place in a file of weights."""

from typing import Any

import keras


def nest_last_weights(model: keras.Model) -> keras.Model | None:
    """Returns the model with its last layer that has weights nested, under that layer's name.

    Every other layer stays where `get_layer` finds it. The answer is None if that layer is called
    twice or on several tensors.

    Args:
        model: A `Sequential` model, which is changed, or a plain functional one.
    """
    last = next(layer for layer in reversed(model.layers) if layer.weights)
    if isinstance(model, keras.Sequential):
        if model.layers.count(last) > 1 or not isinstance(last.input, keras.KerasTensor):
            return None
        tail = [model.pop(rebuild=False) for _ in model.layers[model.layers.index(last) :]]
        for layer in reversed(tail):
            model.add(_nested(last, last.input) if layer is last else layer, layer is tail[0])
        return model

    fits = []

    def call(operation: Any, *args: Any, **options: Any) -> Any:
        if operation is last:
            given = keras.tree.flatten((args, options))
            alone = sum(isinstance(part, keras.KerasTensor) for part in given) == 1
            fits.append(alone and bool(args) and isinstance(args[0], keras.KerasTensor))
            if fits == [True]:
                return _nested(last, *args, **options)(args[0])
        return operation(*args, **options)

    # On the same inputs, so that each layer's `output` is still one of the model's tensors.
    clone = keras.models.clone_model(model, model.input, lambda layer: layer, call)
    return clone if fits == [True] else None


def _nested(layer: keras.Layer, like: keras.KerasTensor, *args: Any, **options: Any) -> keras.Model:
    inputs = keras.Input(batch_shape=like.shape, dtype=like.dtype, sparse=like.sparse)
    return keras.Model(inputs, layer(inputs, *args, **options), name=layer.name)
