"""Reading values that come beside the data, one for each sample: groups and subgroups."""

import itertools
from collections.abc import Iterable, Mapping, Set
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import count_rows, map_arrays, standardize, unpack
from keras_pcs.data.identity import digest, hash_rows
from keras_pcs.data.seeding import seeded
from keras_pcs.data.streams import has_no_length, is_stream
from keras_pcs.data.tables import Table


def read_ids(ids: Any, argument: str, name: str) -> tuple[np.ndarray, list[Any]]:
    """Returns a number for each id, and the distinct ids. A missing one, or part of one, is None.

    Args:
        ids: What the user gave.
        argument: What they gave it as, and `name` what they gave the data as.
    """
    advice = f"Pass a list or array with one id for each sample of `{name}`."
    # NumPy would turn pandas' dates into counts of nanoseconds, and its integers into floats.
    values = ids.astype(object) if hasattr(ids, "isna") else ids
    values = np.asarray(values) if hasattr(values, "__array__") else values
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        values = np.where(np.isnat(values), np.array(None), values.astype(str))
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise ValueError(f"`{argument}` is a {type(ids).__name__}. {advice}")
    codes: dict[Any, int] = {}
    numbers = []
    for value in values:
        try:
            numbers.append(codes.setdefault(_key(value), len(codes)))
        except TypeError:
            raise ValueError(
                f"`{argument}` holds {value!r}, which cannot be an id. {advice}"
            ) from None
    return np.array(numbers, "int64"), list(codes)


def _key(value: Any) -> Any:
    # A tensor is hashed by its address, so each would be an id of its own.
    key = np.asarray(value).tolist() if hasattr(value, "__array__") else value
    if isinstance(key, list | tuple):
        return tuple(map(_key, key))
    return None if type(key).__name__ == "NAType" or key != key else key


def of_rows(codes: np.ndarray, table: Table, data: Any, argument: str, name: str) -> np.ndarray:
    """Returns the code of each row of a table. `codes` are in the order of its source, `data`."""
    if is_stream(data):
        rows, total = _locate_in_stream(data, argument, name, table, len(codes))
    else:
        rows, total = table.rows, count_rows(unpack(data, name))
    if len(codes) not in (total, len(table)) or len(codes) <= rows.max():
        raise ValueError(
            f"`{argument}` has {len(codes):,} ids, but `{name}` has {total or 'more'} samples. "
            "Pass one id for each sample, in the same order. If you split the data, split the ids "
            "too."
        )
    return codes[rows]


def _locate_in_stream(
    data: Any, argument: str, name: str, table: Table, ids: int
) -> tuple[np.ndarray, int | None]:
    """Returns each row's place in the stream, and the stream's length if that came to light."""
    batches = data.num_batches if isinstance(data, keras.utils.PyDataset) else None
    limit = np.inf if batches else max(ids, len(table))

    def read(seed: int) -> tuple[np.ndarray, np.ndarray]:
        indices = range(batches) if batches else itertools.count()
        items = (data[i] for i in indices) if isinstance(data, keras.utils.PyDataset) else data
        inputs, labels, count = [], [], 0
        with seeded(seed):
            for item in items:
                batch = map_arrays(standardize, unpack(item, name))
                inputs.append(hash_rows(batch.x))
                labels.append(hash_rows(batch.y))
                if (count := count + count_rows(batch)) > limit:
                    break
        return np.concatenate(inputs), np.concatenate(labels)

    (inputs, labels), (inputs_again, labels_again) = read(1), read(2)
    # Augmentation changes the inputs and keeps the order, so other inputs alone prove nothing.
    reordered = digest(inputs) == digest(inputs_again) and (inputs != inputs_again).any()
    if not reordered and np.array_equal(labels, labels_again) and len(labels) >= len(table):
        expected = np.empty(len(table), "uint64")
        for part in table.batch_positions():
            expected[part] = hash_rows(table.read(part).y)
        if np.array_equal(labels[table.rows], expected):
            # Ids for one pass of a stream that repeats are ids for the whole.
            unseen = ids if has_no_length(data) and ids > len(table) else None
            return table.rows, len(labels) if len(labels) <= limit else unseen
    raise ValueError(
        f"`{name}` gives its samples in another order on each pass, so there is no telling which "
        f"id in `{argument}` belongs to which sample. Turn its shuffling off, or pass arrays."
    )
