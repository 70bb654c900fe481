"""Telling from a model's graph that its head treats every input alike."""

from collections.abc import Iterator
from typing import Any

import keras

from keras_pcs.models.head import Head
from keras_pcs.models.weights import all_layers, is_stock

# What these do to logits is the same for every sample, so a few samples speak for all.
_UNIFORM = (
    *("Dropout", "Flatten", "GlobalAveragePooling", "GlobalMaxPooling", "Identity", "Permute"),
    *("Reshape", "Resizing", "Softmax", "UpSampling"),
)


def is_direct(model: keras.Model, head: Head) -> bool:
    """Tells whether only such layers, and the squash, lie between the linear layer and the output.

    False means that the graph does not show it, as for every subclassed model.
    """
    layers = all_layers(model)
    linear, squash = (None if i is None else layers[i] for i in (head.linear, head.squash))
    output = head.output.pick(model.output) if isinstance(model, keras.Function) else None
    for layer in _backwards(model, output):
        inner = layer.layer if type(layer) is keras.layers.TimeDistributed else layer
        if inner is None or not is_stock(inner):
            return False
        if inner is linear:
            return True
        plain_squash = not inner.weights and inner is squash
        if not (plain_squash or type(inner).__name__.startswith(_UNIFORM)):
            return False
    return False


def _backwards(part: Any, output: Any) -> Iterator[Any]:
    """Yields the layers that lead to an output, from the last. None ends what the graph shows."""
    if type(part) is keras.Sequential:
        for layer in reversed(part.layers):
            yield from _backwards(layer, None)
    elif isinstance(part, keras.Function) and _calls_its_graph(part):
        output = part.output if output is None else output
        while True:
            found = (each for each in part.layers if getattr(each, "output", None) is output)
            if (layer := next(found, None)) is None or isinstance(layer, keras.Model):
                break
            yield layer
            output = layer.input  # A list, and so no layer's output, if it is also given a mask.
        yield None
    else:
        yield part


def _calls_its_graph(model: keras.Model) -> bool:
    return type(model).call.__qualname__ == "Functional.call"
