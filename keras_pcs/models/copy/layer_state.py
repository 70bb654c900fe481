"""Copying what a layer keeps in neither its weights nor its config, such as a vocabulary."""

import tempfile
from typing import Any

import keras
import numpy as np

_LOOKUPS = (keras.layers.TextVectorization, keras.layers.StringLookup, keras.layers.IntegerLookup)


def copy_vocabulary(source: keras.Layer, target: keras.Layer) -> None:
    """Copies a lookup layer's state. Any other layer is left alone."""
    if not (isinstance(source, _LOOKUPS) and type(target) is type(source)):
        return
    store = _own_variables(source)
    if "idf_weights" in store:
        # Keras's own loader fails on the zeros that pad these to `max_tokens`.
        vocabulary = source.get_vocabulary()
        target.set_vocabulary(vocabulary, store["idf_weights"][: len(vocabulary)])
    else:
        _copy_assets(source, target)


def copy_state(source: keras.Layer, target: keras.Layer) -> None:
    """Copies whatever else a built layer would write into a `.keras` file."""
    if isinstance(source, _LOOKUPS):
        copy_vocabulary(source, target)
        return
    if not type(source).save_own_variables.__module__.startswith("keras."):
        target.load_own_variables(_own_variables(source))
    _copy_assets(source, target)


def _own_variables(layer: keras.Layer) -> dict[str, Any]:
    store: dict[str, Any] = {}
    layer.save_own_variables(store)
    return {
        key: np.array(keras.ops.convert_to_numpy(value))
        if isinstance(value, keras.Variable | np.ndarray) or keras.ops.is_tensor(value)
        else np.array(value)
        for key, value in store.items()
    }


def _copy_assets(source: keras.Layer, target: keras.Layer) -> None:
    if hasattr(source, "save_assets"):
        with tempfile.TemporaryDirectory() as folder:
            source.save_assets(folder)
            target.load_assets(folder)
