"""Keeping a layer that several others hold one layer in a copy, as with tied embeddings."""

from collections.abc import Mapping
from typing import Any

import keras

from keras_pcs.models.weights import all_layers


def from_config_sharing(
    layer: keras.Layer, config: dict[str, Any], copies: dict[int, Any]
) -> keras.Layer:
    """Rebuilds `layer` around those of its sublayers that have copies, and notes the new ones.

    Args:
        layer: The original.
        config: Its config, in which a sublayer may stand serialised or as itself.
        copies: The copies so far, by the `id` of their originals.
    """
    inside = all_layers(layer)[1:]
    copied = [inner for inner in inside if id(inner) in copies]
    stand_ins: dict[str, type] = {}

    def shared(value: Any) -> Any:
        if isinstance(value, keras.Layer):
            return copies.get(id(value), value)
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            return (list if isinstance(value, list) else tuple)(map(shared, value))
        if not isinstance(value, dict):
            return value
        described = [inner for inner in copied if _describes(value, inner)]
        if not described:
            return {key: shared(item) for key, item in value.items()}
        name = f"Shared{len(stand_ins)}"
        stand_ins[name] = _stand_in(copies[id(described[0])])
        return {"module": None, "class_name": name, "registered_name": name, "config": {}}

    config = shared(config) if copied else config
    with keras.saving.custom_object_scope(stand_ins):
        copy = type(layer).from_config(config)
    made = all_layers(copy)[1:]
    if list(map(type, made)) == list(map(type, inside)):
        for source, target in zip(inside, made, strict=True):
            copies.setdefault(id(source), target)
    return copy


def _describes(entry: Mapping[str, Any], layer: keras.Layer) -> bool:
    config = entry.get("config")
    named = isinstance(config, Mapping) and config.get("name") == layer.name
    return named and entry.get("class_name") == type(layer).__name__


def _stand_in(layer: keras.Layer) -> type:
    """Returns a class that Keras deserialises to this very layer."""
    return type("StandIn", (), {"from_config": staticmethod(lambda config: layer)})
