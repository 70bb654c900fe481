"""KerasHub's tasks run a preprocessor in `fit` and `predict`, but not when they are called."""

from collections.abc import Callable
from typing import Any

import keras


def has_preprocessor(model: keras.Layer) -> bool:
    """Whether `model` is such a task, with its preprocessor attached."""
    return hasattr(model, "preprocess_samples") and getattr(model, "preprocessor", None) is not None


def is_preprocessor(layer: keras.Layer) -> bool:
    """Whether `layer` is one of KerasHub's preprocessors, which are no part of the network."""
    return any(cls.__name__ == "Preprocessor" for cls in type(layer).__mro__) and (
        hasattr(layer, "presets") and not layer.weights
    )


def preprocessing_of(model: keras.Model) -> Callable[[Any], Any] | None:
    """Returns what turns a batch of the user's inputs into the network's, if anything does."""

    def prepare(inputs: Any) -> Any:
        # Tokenizers take lists of strings, and no arrays of objects.
        inputs = keras.tree.map_structure(lambda a: a.tolist() if a.dtype == object else a, inputs)
        prepared, _, _ = keras.utils.unpack_x_y_sample_weight(model.preprocess_samples(inputs))
        return keras.tree.map_structure(keras.ops.convert_to_numpy, prepared)

    return prepare if has_preprocessor(model) else None
