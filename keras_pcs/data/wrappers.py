"""The user's data as the model saw them: columns by name, and a scikit-learn wrapper's labels."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import keras
import numpy as np

from keras_pcs.data.streams import is_stream

_SETTING = "wrapper"
_MOST_SHOWN = 8


@dataclasses.dataclass(frozen=True)
class Coding:
    """What is remembered of the training data. The default changes nothing.

    Attributes:
        classes: A wrapper's labels, in the order of the model's outputs.
        columns: The names of the columns, if the wrapper was fitted on a DataFrame.
        frames: The columns of each DataFrame among a search's training data, by its place there.
    """

    classes: list[Any] | None = None
    columns: list[str] | None = None
    frames: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def following(self, train_data: Any) -> Self:
        """Returns the coding that also knows the DataFrames of a plain model's training data."""
        frames: dict[str, list[str]] = {}
        if self.classes is None:
            _map_frames(lambda place, frame: frames.update({place: _names(frame)}), train_data)
        return dataclasses.replace(self, frames=frames)

    def to_settings(self) -> dict[str, Any]:
        """Returns what a search adds to its settings, which a saved result keeps."""
        wrapper = {"classes": self.classes, "columns": self.columns}
        return {} if self.classes is None else {_SETTING: wrapper}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Restores the coding of a search."""
        return cls(**settings.get(_SETTING, {}), frames=settings.get("frames", {}))

    def encode(self, data: Any, name: str) -> Any:
        """Returns `(x, y)` or `(x, y, sample_weight)` in the form that trained the model."""
        if self.frames:
            return _map_frames(lambda at, frame: _in_order(frame, self.frames.get(at), name), data)
        if self.classes is not None and is_stream(data):
            raise ValueError(
                f"`{name}` comes in batches, but a `SKLearnClassifier` takes arrays or DataFrames. "
                "Pass `(x, y)`, or start from its `model_`, whose labels are one-hot."
            )
        is_labelled = isinstance(data, tuple | list) and len(data) > 1 and data[1] is not None
        if self.classes is None or not is_labelled:
            return data
        return self.inputs(data[0], name), _one_hot(data[1], self.classes, name), *data[2:]

    def inputs(self, x: Any, name: str) -> Any:
        """Returns inputs alone, with a DataFrame's columns in the order of training."""
        if self.frames:
            return self.encode((x,), name)[0]
        if self.columns is None or not hasattr(x, "columns"):
            return x
        require_columns(x, self.columns, name)
        return x[self.columns]


def unwrap(model: Any) -> tuple[keras.Model, Coding]:
    """Returns the model inside a fitted `keras.wrappers.SKLearnClassifier`, or `model` itself."""
    if isinstance(model, keras.wrappers.SKLearnClassifier):
        if not hasattr(model, "model_"):
            raise ValueError("The `SKLearnClassifier` is not fitted. Call its `fit` first.")
        columns = getattr(model, "feature_names_in_", None)
        coding = Coding(model.classes_.tolist(), None if columns is None else columns.tolist())
        return model.model_, coding
    if hasattr(model, "get_params") and not isinstance(model, keras.Model):
        raise TypeError(
            "Expected a Keras model or a fitted `keras.wrappers.SKLearnClassifier`. Received a "
            f"{type(model).__name__}. Of a pipeline, pass `pipeline[-1]`, with inputs from "
            "`pipeline[:-1].transform(x)`; of a grid search, its `best_estimator_`; and of "
            "what `as_sklearn` returned, its `model`."
        )
    return model, Coding()


def require_columns(table: Any, needed: list[str], name: str) -> None:
    """Refuses a DataFrame or a dict that lacks some of the model's features."""
    present = list(getattr(table, "columns", table))
    if missing := [column for column in needed if column not in present]:
        raise ValueError(
            f"`{name}` lacks the columns {_some(missing)}, which the model was trained on. "
            f"It has {_some(present)}."
        )


def _map_frames(change: Callable[[str, Any], Any], part: Any, place: str = "") -> Any:
    if hasattr(part, "columns"):
        return change(place, part)
    if isinstance(part, Mapping):
        return {key: _map_frames(change, item, f"{place}/{key}") for key, item in part.items()}
    # A list of numbers, rows or strings is one array.
    if isinstance(part, list | tuple) and (not place or any(hasattr(p, "shape") for p in part[:1])):
        return tuple(_map_frames(change, item, f"{place}/{n}") for n, item in enumerate(part))
    return part


def _names(frame: Any) -> list[str]:
    return list(map(str, frame.columns))


def _in_order(frame: Any, wanted: list[str] | None, name: str) -> Any:
    names = _names(frame)
    if wanted is None or names == wanted:
        return frame
    unnamed = list(map(str, range(len(wanted))))
    if set(names) != set(wanted) and unnamed in (names, wanted):
        return frame  # A DataFrame that was made of an array has only positions.
    require_columns(names, wanted, name)
    if any(names.count(column) > 1 for column in wanted):
        raise ValueError(
            f"`{name}` has other columns than the training data, or another order, and some share "
            "a name. Give each column a name of its own."
        )
    return frame[[frame.columns[names.index(column)] for column in wanted]]


def _one_hot(y: Any, classes: list[Any], name: str) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape[1:] == (len(classes),):
        return labels
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"The labels in `{name}` have shape {labels.shape}. Pass one label for each sample."
        )
    indices, values = {label: index for index, label in enumerate(classes)}, labels.ravel().tolist()
    if unknown := [label for label in dict.fromkeys(values) if label not in indices]:
        raise ValueError(
            f"`{name}` has labels that the classifier was not fitted on: {_some(unknown)}. Its "
            f"classes are {_some(classes)}. Use those, and leave out samples of any other."
        )
    rows = np.zeros((len(values), len(classes)), "float32")
    rows[np.arange(len(values)), [indices[label] for label in values]] = 1
    return rows


def _some(values: list[Any]) -> str:
    more = len(values) - _MOST_SHOWN
    return f"{values[:_MOST_SHOWN]}" + (f" and {more} more" if more > 0 else "")
