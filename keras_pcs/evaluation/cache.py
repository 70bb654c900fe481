"""Arrays that stay on the device between trials."""

from collections.abc import Callable, Hashable
from typing import Any

import keras

from keras_pcs.models.copying import as_tensors


class DeviceCache:
    """Keeps the most recently used structures of arrays as tensors, up to `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._entries: dict[Hashable, tuple[Any, int]] = {}  # From least to most recently used.
        self._size = 0

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, read: Callable[[], Any]) -> Any:
        """Returns what is kept under `key`, or else what `read` returns."""
        if key in self._entries:
            self._entries[key] = entry = self._entries.pop(key)
            return entry[0]
        value = read()
        arrays = keras.tree.flatten(value)
        size = sum(array.nbytes for array in arrays)
        # Text has no size that NumPy knows, and no place on a device.
        if size > self._limit or any(array.dtype == object for array in arrays):
            return value
        while self._size + size > self._limit:
            self._size -= self._entries.pop(next(iter(self._entries)))[1]
        self._entries[key] = as_tensors(value), size
        self._size += size
        return self._entries[key][0]

    def clear(self) -> None:
        """Frees everything."""
        self._entries.clear()
        self._size = 0
