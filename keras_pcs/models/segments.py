"""Cutting a model wherever everything it has computed passes through one tensor."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import keras


@dataclasses.dataclass
class Segment:
    """The layers between two cuts.

    Attributes:
        layers: Those that have weights, in order.
        resolution: The output's shape without batch and channels, or None where it is unknown.
    """

    layers: list[keras.Layer]
    resolution: tuple[int | None, ...] | None

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(math.prod(w.shape) for layer in self.layers for w in layer.weights)


def find_segments(model: keras.Model) -> list[Segment]:
    """Returns the smallest parts that a block can be made of, from input to output."""
    segments: list[Segment] = []
    for segment in _cut(model):
        # Normalisation and scaling belong with the layer whose output they adjust.
        vectors = all(len(w.shape) <= 1 for layer in segment.layers for w in layer.weights)
        if segments and vectors:
            segments[-1].layers.extend(segment.layers)
        else:
            segments.append(segment)
    return segments


def _cut(model: keras.Model) -> Iterator[Segment]:
    for operations in _runs(model):
        layers = [op for op in operations if getattr(op, "weights", None)]
        nested = [layer for layer in layers if isinstance(layer, keras.Model)]
        if len(layers) == 1 and nested:
            yield from _cut(nested[0])
        elif layers:
            yield Segment(layers, _resolution(operations[-1]))


def _runs(model: keras.Model) -> list[list[keras.Operation]]:
    """Splits a model's operations at its cuts. Without a graph, each layer stands alone."""
    sources = _sources(model)
    if sources is None:
        return [[layer] for layer in model.layers]
    operations = model.operations
    position = {op.name: index for index, op in enumerate(operations)}
    # Raw inputs and masks may travel the whole network: only learned tensors prevent a cut.
    learned: set[str] = set()
    last_use = list(range(len(operations)))
    tied: set[int] = set()
    for index, op in enumerate(operations):
        if getattr(op, "weights", None) or sources[op.name] & learned:
            learned.add(op.name)
        for name in sources[op.name]:
            last_use[position[name]] = max(last_use[position[name]], index)
            tied.update(range(index, position[name]))  # A shared layer is fed from further on.

    runs: list[list[keras.Operation]] = [[]]
    alive: list[int] = []
    for index, op in enumerate(operations):
        runs[-1].append(op)
        if op.name in learned:
            alive.append(index)
        alive = [source for source in alive if last_use[source] > index]
        if len(alive) <= 1 and index not in tied:
            runs.append([])
    return runs


def _sources(model: keras.Model) -> dict[str, set[str]] | None:
    """Maps each operation of a functional model to those that feed it."""
    if not isinstance(model, keras.Function):
        return None
    try:
        config = keras.Model(model.input, model.output).get_config()
    except (NotImplementedError, TypeError, ValueError):
        return None  # A layer without a config must not end the user's training.
    return {entry["name"]: set(_producers(entry["inbound_nodes"])) for entry in config["layers"]}


def _producers(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and "keras_history" in node:
        yield node["keras_history"][0]
    elif isinstance(node, dict | list | tuple):
        for value in node.values() if isinstance(node, dict) else node:
            yield from _producers(value)


def _resolution(operation: keras.Operation) -> tuple[int | None, ...] | None:
    if not hasattr(operation, "output"):
        return None
    shape = tuple(keras.tree.flatten(operation.output)[0].shape)
    return shape[2:] if keras.config.image_data_format() == "channels_first" else shape[1:-1]
