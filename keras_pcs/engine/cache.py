"""Arrays that stay on the device between trials."""

from collections.abc import Callable, Hashable
from typing import Any

import keras

from keras_pcs.models import devices
from keras_pcs.models.copy.model import as_tensors
from keras_pcs.storage.aligned import lent

_MOST_ON_A_CPU = 2**30  # There, the system's own cache of files does much the same.


def usual_cache_bytes() -> int:
    """Returns up to a quarter of all memory. It shapes the blend, so free memory has no say."""
    device = devices.accelerator_bytes()
    room = device[1] // 4 if device else min(devices.host_bytes()[1] // 4, _MOST_ON_A_CPU)
    return 2 ** max(room, 1).bit_length() // 2


def spare_bytes() -> int:
    """Returns what may be filled merely to save time: a quarter of the free memory."""
    return devices.free_bytes() // 4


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
