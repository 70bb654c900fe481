"""What a model's graph shows of its head: that it treats every input alike, and how it ends."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import keras

from keras_pcs.models.head import Head
from keras_pcs.models.squashes import layers_and_squashes
from keras_pcs.models.weights import is_stock

# What these do to logits is the same for every sample, so a few samples speak for all.
_UNIFORM = (
    *("Dropout", "Flatten", "GlobalAveragePooling", "GlobalMaxPooling", "Identity", "Permute"),
    *("Reshape", "Resizing", "Softmax", "UpSampling"),
)


def is_direct(model: keras.Model, head: Head) -> bool:
    """Tells whether only such layers, and the squash, lie between the linear layer and the output.

    False means that the graph does not show it, as for every subclassed model.
    """
    layers = layers_and_squashes(model)
    linear, squash = (None if i is None else layers[i] for i in (head.linear, head.squash))
    output = head.output.pick(model.output) if isinstance(model, keras.Function) else None
    for layer in _backwards(model, output):
        inner = layer.layer if type(layer) is keras.layers.TimeDistributed else layer
        if inner is squash and not isinstance(inner, keras.Layer | None):
            continue
        if inner is None or not is_stock(inner):
            return False
        if inner is linear:
            return True
        plain_squash = not inner.weights and inner is squash
        if not (plain_squash or type(inner).__name__.startswith(_UNIFORM)):
            return False
    return False


def shows_graph(model: keras.Model) -> bool:
    """Tells whether a model does nothing but run its graph of layers."""
    if type(model) is keras.Sequential:
        return hasattr(model, "inputs")  # It has no graph if it takes a structure.
    return isinstance(model, keras.Function) and type(model).call.__qualname__ == "Functional.call"


def final_squash(model: keras.Model, head: Head, sample: Any) -> Any:
    """Returns the head's squash if it can be taken off, for added layers to read the logits."""
    if head.squash is None or not shows_graph(model):
        return None
    squash = layers_and_squashes(model)[head.squash]
    if isinstance(model, keras.Sequential):
        is_last = squash is model.layers[-1] and len(model.outputs) == 1
    else:
        is_last = squash is maker_of(model, head.output.pick(model.output))
    if not is_last or head.is_masked(model, sample):  # The logits before it lack the mask.
        return None
    # Another output might read the probabilities of a layer that has to lose its activation.
    return (
        squash if only_squashes(squash) or (is_stock(squash) and len(model.outputs) == 1) else None
    )


def only_squashes(squash: Any) -> bool:
    """Tells whether a squash is given the logits, and does not compute them as a `Dense` does."""
    bare = not isinstance(squash, keras.Layer)
    return bare or type(squash) in (keras.layers.Softmax, keras.layers.Activation)


def without_linear(model: keras.Model, head: Head, sample: Any) -> Head:
    """Returns the head as it is read if all of a calibration comes after its output."""
    squash = None if final_squash(model, head, sample) is None else head.squash
    return dataclasses.replace(head, linear=None, squash=squash, damping=1.0)


def maker_of(model: keras.Model, tensor: keras.KerasTensor) -> Any:
    """Returns the layer or operation of a functional model whose first call gave a tensor."""
    return next((op for op in model.operations if getattr(op, "output", None) is tensor), None)


def _backwards(part: Any, output: Any) -> Iterator[Any]:
    """Yields the layers that lead to an output, from the last. None ends what the graph shows."""
    if type(part) is keras.Sequential:
        for layer in reversed(part.layers):
            yield from _backwards(layer, None)
    elif shows_graph(part):
        output = part.output if output is None else output
        while not isinstance(layer := maker_of(part, output), keras.Model | None):
            yield layer
            output = layer.input  # A list, and so no layer's output, if it is also given a mask.
        yield None
    else:
        yield part
