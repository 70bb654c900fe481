"""Arrays that stay on the device between trials."""

from collections.abc import Callable, Hashable
from typing import Any

import keras

from keras_pcs.models.copy.model import as_tensors
from keras_pcs.models.devices import free_accelerator_bytes
from keras_pcs.storage.aligned import lent

_MOST_ON_A_CPU = 2**30  # There, the system's own cache of files does much the same.


def usual_cache_bytes() -> int:
    """Returns a quarter of the free memory, rounded down so that it is the same on most days."""
    import psutil

    free = free_accelerator_bytes()
    room = (
        min(psutil.virtual_memory().available // 4, _MOST_ON_A_CPU) if free is None else free // 4
    )
    return 2 ** max(room, 1).bit_length() // 2


class DeviceCache:
    """Keeps the most recently used structures of arrays as tensors, up to `limit` bytes."""

    def __init__(self, limit: int) -> None:
        import cachetools  # Not at the top, so that `import keras_pcs` does not wait for it.

        # Each entry is the tensors and their bytes.
        self._entries = cachetools.LRUCache[Hashable, tuple[Any, int]](limit, lambda e: e[1])

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, read: Callable[[], Any]) -> Any:
        """Returns what is kept under `key`, or else what `read` returns."""
        if key not in self._entries:
            value = read()
            arrays = keras.tree.flatten(value)
            size = sum(array.nbytes for array in arrays)
            # Text has no size that NumPy knows, and no place on a device.
            if size > self._entries.maxsize or any(array.dtype == object for array in arrays):
                return value
            self._entries[key] = as_tensors(keras.tree.map_structure(lent, value)), size
        return self._entries[key][0]

    def clear(self) -> None:
        """Frees everything."""
        self._entries.clear()
