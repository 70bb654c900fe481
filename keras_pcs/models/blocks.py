"""Dividing a model's weights into blocks."""

import fnmatch
import itertools
import numbers
from collections.abc import Mapping, Sequence

import keras

from keras_pcs.models.segments import Segment, find_segments
from keras_pcs.models.weights import all_layers, weight_labels, weight_positions

BlockSpec = int | Sequence[str] | Mapping[str, str | Sequence[str]] | None
Blocks = dict[str, list[int]]

_USUAL_COUNT = 5  # Four stages and a head, as in ResNet-50.


def check_block_spec(spec: BlockSpec) -> None:
    """Refuses a `blocks` argument that could fit no model."""
    if isinstance(spec, numbers.Integral):
        valid = int(spec) > 0
    else:
        valid = spec is None or (isinstance(spec, Mapping | list | tuple) and len(spec) > 0)
    if not valid:
        raise ValueError(
            "`blocks` must be a positive count, a list of the layers that start blocks, or a "
            f"mapping from block names to layer names. Received: blocks={spec!r}."
        )


def find_blocks(model: keras.Model, spec: BlockSpec = None) -> Blocks:
    """Returns each block's weight positions, from input to output. No weight is left out."""
    check_block_spec(spec)
    if isinstance(spec, Mapping):
        return _named_blocks(model, spec)
    if isinstance(spec, Sequence):
        return _blocks_of(model, _split_at(model, spec))
    segments = find_segments(model) or [Segment([model], None)]
    groups = [
        [layer for part in stage for layer in part.layers] for stage in _stages(segments, spec)
    ]
    return _blocks_of(model, groups)


def _stages(segments: list[Segment], count: int | None) -> list[list[Segment]]:
    """Groups segments by resolution, then merges or splits the groups. The head stays apart."""
    if count is not None and count > len(segments):
        raise ValueError(
            f"This model can be cut into at most {len(segments)} blocks. Received: blocks={count}. "
            "Ask for fewer, or name the layers of each block."
        )
    if count == 1:
        return [segments]
    *body, head = segments
    stages = [list(group) for _, group in itertools.groupby(body, lambda part: part.resolution)]
    if count is None:
        # Three or four resolutions are a network's own stages. With fewer, depth has to tell.
        count = len(stages) + 1 if len(stages) == 3 else min(_USUAL_COUNT, len(segments))
    while len(stages) >= count:
        sizes = [sum(part.size for part in stage) for stage in stages]
        first = min(range(len(stages) - 1), key=lambda i: sizes[i] + sizes[i + 1])
        stages[first : first + 2] = [stages[first] + stages[first + 1]]
    while len(stages) < count - 1:
        longest = max(range(len(stages)), key=lambda i: len(stages[i]))
        stage = stages[longest]
        stages[longest : longest + 1] = [stage[: len(stage) // 2], stage[len(stage) // 2 :]]
    return [*stages, [head]]


def _split_at(model: keras.Model, starts: Sequence[str]) -> list[list[keras.Layer]]:
    """Starts a block at each named layer, or at the next one that has weights."""
    layers = _in_order(model)
    for name in starts:
        if sum(layer.name == name for layer in layers) != 1:
            raise ValueError(
                f"`blocks` must name exactly one layer for each start, and {name!r} does not. "
                f"The layers are: {_some([layer.name for layer in layers])}."
            )
    groups: list[list[keras.Layer]] = [[]]
    for layer in layers:
        if layer.name in starts:
            groups.append([])
        if layer.weights and not isinstance(layer, keras.Model):
            groups[-1].append(layer)
    return [group for group in groups if group]


def _in_order(model: keras.Model) -> list[keras.Layer]:
    """Lists a model's layers, each nested model followed by its own."""
    return [
        inner
        for layer in model.layers
        for inner in [layer, *(_in_order(layer) if isinstance(layer, keras.Model) else [])]
    ]


def _blocks_of(model: keras.Model, groups: list[list[keras.Layer]]) -> Blocks:
    """Names groups of layers after their ends. A shared weight goes to the first that uses it."""
    unclaimed = weight_positions(model)
    blocks: Blocks = {}
    for layers in groups:
        weights = [weight for layer in layers for weight in layer.weights]
        indices = [unclaimed.pop(id(weight)) for weight in weights if id(weight) in unclaimed]
        name = layers[0].name if len(layers) == 1 else f"{layers[0].name}..{layers[-1].name}"
        if indices:
            blocks[f"{name}#{len(blocks)}" if name in blocks else name] = indices
    # What remains belongs to a subclassed model itself and not to any layer.
    next(iter(blocks.values())).extend(unclaimed.values())
    return {name: sorted(indices) for name, indices in blocks.items()}


def _named_blocks(model: keras.Model, spec: Mapping[str, str | Sequence[str]]) -> Blocks:
    positions, labels = weight_positions(model), weight_labels(model)
    parts = [(label, [index]) for index, label in enumerate(labels)] + [
        (layer.name, [positions[id(weight)] for weight in layer.weights])
        for layer in all_layers(model)[1:]
    ]
    owners: dict[int, str] = {}
    for block, patterns in spec.items():
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            matches = [indices for name, indices in parts if name == pattern] or [
                indices for name, indices in parts if fnmatch.fnmatchcase(name, pattern)
            ]
            if not matches:
                raise ValueError(
                    f"Block {block!r}: no layer matches {pattern!r}. The layers are: "
                    f"{_some([layer.name for layer in _in_order(model)])}."
                )
            for index in itertools.chain(*matches):
                if owners.setdefault(index, block) != block:
                    raise ValueError(
                        f"Weight {labels[index]!r} is in both {owners[index]!r} and {block!r}. "
                        "Each weight must be in exactly one block."
                    )
    missing = [label for index, label in enumerate(labels) if index not in owners]
    if missing:
        raise ValueError(f"Every weight must be in a block. Add these to one: {_some(missing)}.")
    blocks = {str(name): sorted(i for i in owners if owners[i] == name) for name in spec}
    return {name: indices for name, indices in blocks.items() if indices}


def _some(names: list[str], limit: int = 12) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(repr, names[:limit])) + more
