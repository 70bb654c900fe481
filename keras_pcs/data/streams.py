"""Data that come in batches: `tf.data`, `PyDataset` and torch's `DataLoader`."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch, count_rows, map_arrays, standardize, unpack
from keras_pcs.data.seeding import seeded
from keras_pcs.data.workers import read_items

_SUSPICIOUSLY_MANY_BATCHES = 2000


def is_stream(data: Any) -> bool:
    """Tells batched data from arrays, without importing any framework."""
    kinds = {cls.__name__ for cls in type(data).__mro__}
    return isinstance(data, keras.utils.PyDataset | Iterator) or bool(
        kinds & {"DatasetV2", "DataLoader"}
    )


class Stream:
    """Batches that are read afresh on each pass.

    Args:
        data: What the user passed.
        name: The argument that it was passed as.
        steps: How many batches make a pass, or None for all.
        steps_argument: The argument that sets `steps`.
        shuffled: Whether a `PyDataset`'s batches are taken in a random order.
        read: Makes a batch of one of its items.
    """

    def __init__(
        self,
        data: Any,
        name: str,
        steps: int | None,
        steps_argument: str,
        shuffled: bool = True,
        read: Callable[[Any, str], Batch] = unpack,
    ) -> None:
        if isinstance(data, Iterator):
            raise ValueError(
                f"`{name}` is a generator or iterator, which can be read only once. Wrap it with "
                "`tf.data.Dataset.from_generator`, or use a `keras.utils.PyDataset`."
            )
        if steps is None and _is_endless(data):
            raise ValueError(f"`{name}` is endless. Say how much to read with {steps_argument}.")
        self._data, self._name, self._steps = data, name, steps
        self._advice, self._shuffled, self._read = steps_argument, shuffled, read
        self._may_be_endless = steps is None and has_no_length(data)

    def epoch(self, seed: int) -> Iterator[Batch]:
        """Yields one pass. A `tf.data` pipeline keeps its own random state.

        A `PyDataset`'s epoch hooks are not called: they would make a trial depend on earlier ones.
        """
        empty = True
        with seeded(seed), contextlib.closing(self._items(seed)) as items:
            for count, item in enumerate(items):
                if count == _SUSPICIOUSLY_MANY_BATCHES and self._may_be_endless:
                    self._may_be_endless = False  # Once is enough.
                    warnings.warn(
                        f"`{self._name}` has no known length, and goes on after {count:,} batches. "
                        f"If it is endless, stop and say how much to read with {self._advice}.",
                        stacklevel=2,
                    )
                batch = self._read(item, self._name)
                if count_rows(batch):
                    empty = False
                    yield map_arrays(standardize, batch)
        if empty:
            raise ValueError(f"`{self._name}` has no samples.")

    def _items(self, seed: int) -> Generator[Any, None, None]:
        if not isinstance(self._data, keras.utils.PyDataset):
            return (item for item in itertools.islice(self._data, self._steps))
        count = self._data.num_batches
        order: Iterable[int] = itertools.count() if count is None else range(count)
        if count is not None and self._shuffled:  # The last batch may be short, and stays last.
            order = [*np.random.default_rng(seed).permutation(max(count - 1, 0)), count - 1][:count]
        return read_items(self._data, map(int, itertools.islice(order, self._steps)), seed)


def has_no_length(data: Any) -> bool:
    """Tells whether a stream is endless or might be."""
    try:
        len(data)
    except (NotImplementedError, TypeError):
        return _is_endless(data) or not isinstance(data, keras.utils.PyDataset)
    return False


def _is_endless(data: Any) -> bool:
    if isinstance(data, keras.utils.PyDataset):
        return data.num_batches is None
    return hasattr(data, "cardinality") and int(data.cardinality()) == -1
