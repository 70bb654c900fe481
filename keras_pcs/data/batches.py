"""One form for a batch, wherever it came from."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np


class Batch(NamedTuple):
    """Inputs, labels and sample weights (or None): each an array or a structure of arrays."""

    x: Any
    y: Any
    weights: Any


class Source(Protocol):
    """Data that can be read any number of times."""

    def epoch(self, seed: int) -> Iterator[Batch]:
        """Yields one pass, in an order that depends on `seed` as far as the source allows."""


def map_arrays(function: Any, structure: Any) -> Any:
    """Applies `function` to each array in a structure, and keeps None as it is."""
    return keras.tree.map_structure(lambda a: None if a is None else function(a), structure)


def count_rows(batch: Batch) -> int:
    """Returns the number of samples."""
    return keras.tree.flatten(batch.y)[0].shape[0]


def unpack(data: Any, name: str) -> Batch:
    """Reads `(x, y)` or `(x, y, sample_weight)`. Arrays that live on disk are not loaded."""
    if not isinstance(data, tuple | list) or len(data) not in (2, 3) or data[1] is None:
        raise ValueError(
            f"`{name}` needs labels. Expected `(x, y)` or `(x, y, sample_weight)`, or a "
            "`tf.data.Dataset`, `PyDataset` or `DataLoader` of such batches. "
            f"Received: {type(data).__name__}."
        )
    x, y, weights = (_columns(part, name) for part in (*data, None)[:3])
    batch = Batch(x, y, weights)
    lengths = [array.shape[:1] for array in keras.tree.flatten(batch) if array is not None]
    if () in lengths:
        raise ValueError(f"`{name}` yields single samples. Batch it, as with `dataset.batch(32)`.")
    if len(set(lengths)) > 1:
        raise ValueError(
            f"The arrays in `{name}` have unequal lengths: {[length for (length,) in lengths]}. "
            "Each needs one row for each sample."
        )
    return batch


def unpack_inputs(x: Any, name: str) -> Batch:
    """Reads inputs that have no labels. Zeros stand in for those."""
    x = _columns(x, name)
    first = keras.tree.flatten(x)[0]
    return unpack((x, np.zeros(first.shape[:1], "int8")), name)


def standardize(array: Any) -> np.ndarray:
    """Loads an array with the type that `fit` would give it."""
    array = np.asarray(array)
    if array.dtype.kind in "US":
        return array.astype(object)
    # A table with columns of several types, such as floats and flags, arrives as objects.
    mixed = array.dtype == object and not isinstance(array.flat[0], str | bytes)
    return array.astype(keras.config.floatx()) if mixed or array.dtype == "float64" else array


def _columns(part: Any, name: str) -> Any:
    if part is None:
        return None
    if isinstance(part, Mapping):
        return {key: _columns(value, name) for key, value in part.items()}
    if isinstance(part, list | tuple):
        # A list of arrays is several inputs. A list of numbers, rows or strings is one.
        if part and (isinstance(part[0], Mapping) or len(getattr(part[0], "shape", ())) > 0):
            return tuple(_columns(value, name) for value in part)
        return _of_one_kind(np.asarray(part), name)
    if hasattr(part, "toarray") or type(part).__name__.startswith(("Ragged", "Sparse")):
        raise ValueError(
            f"`{name}` holds a {type(part).__name__}. Sparse and ragged inputs are not supported: "
            "pass dense or padded ones."
        )
    if hasattr(part, "detach"):
        return part.detach().cpu().numpy()
    on_disk = hasattr(part, "chunks") and hasattr(part, "shape")  # HDF5 and Zarr.
    return part if on_disk else _of_one_kind(np.asarray(part), name)


def _of_one_kind(array: np.ndarray, name: str) -> np.ndarray:
    """Refuses strings among other values, which no tensor can hold."""
    if array.dtype != object or not array.size or not array.ndim:
        return array
    is_text = np.array([isinstance(v, str | bytes) for v in array.flat]).reshape(len(array), -1)
    if is_text.all() or not is_text.any():
        return array
    if not is_text.any(axis=0).all():
        raise ValueError(
            f"`{name}` holds a table with columns of strings and of numbers, which cannot be one "
            "input. Pass `dict(frame)`, with a column for each of the model's inputs."
        )
    raise ValueError(
        f"`{name}` holds a missing value or a number among strings, first in row "
        f'{is_text.all(axis=1).argmin()}. Make each a string, as with `column.fillna("")`.'
    )
