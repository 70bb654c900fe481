"""Telling the held-out data of several folds from one set of data, which may be a list too."""

from collections.abc import Collection
from typing import Any

import keras

from keras_pcs.data.streams import is_stream


def read_folds(validation_data: Any, count: int, model: keras.Model) -> dict[str, Any]:
    """Returns the held-out data of each of `count` models, or one set for all, by their names."""
    if not _are_several(validation_data, model):
        return {"validation_data": validation_data}
    if len(validation_data) != count:
        raise ValueError(
            f"`validation_data` is a list of {len(validation_data)} sets of data, for {count} "
            f"model{'s' * (count > 1)}. For cross-validation, pass a list of models and each one's "
            "own held-out data, in the same order. Otherwise pass one set that no model trained on."
        )
    return {f"validation_data[{number}]": data for number, data in enumerate(validation_data)}


def require_new_fold(name: str, contents: str, earlier: Collection[str]) -> None:
    """Refuses a fold whose `contents` have the name of an earlier one's."""
    if contents in earlier:
        raise ValueError(
            f"`{name}` repeats an earlier set. If no model trained on these samples, pass them "
            "once, and not in a list."
        )


def _are_several(data: Any, model: keras.Model) -> bool:
    def is_labelled(part: Any) -> bool:
        return is_stream(part) or (
            isinstance(part, list | tuple) and len(part) in (2, 3) and hasattr(part[1], "__len__")
        )

    if not (isinstance(data, list | tuple) and data and all(map(is_labelled, data))):
        return False
    if is_stream(data[0]):
        return True
    # `[(x1, x2), (y1, y2)]` is one set, for a model of two inputs and two outputs.
    inputs = len(getattr(model, "inputs", None) or ())
    return len(keras.tree.flatten(data[0])) > inputs if inputs else isinstance(data, list)
