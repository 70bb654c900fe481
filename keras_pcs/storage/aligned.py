"""Large arrays that TensorFlow can take as they are. It copies any other array twice."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

_ALIGNMENT = 64
_LARGE_BYTES = 2**22


def aligned_zeros(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Returns zeros that `lent` does not have to copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LARGE_BYTES:
        return np.zeros(shape, dtype)
    room = np.zeros(size + _ALIGNMENT, "uint8")
    return room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def lent(value: Any) -> Any:
    """Returns a value to assign to a variable, which may share the memory of `value`.

    TensorFlow never writes to memory that it was lent. The caller must not do so either.
    """
    if keras.backend.backend() != "tensorflow" or not isinstance(value, np.ndarray):
        return value
    suits = value.dtype == "float32" and value.flags.carray and not value.ctypes.data % _ALIGNMENT
    if not suits or value.nbytes < _LARGE_BYTES:
        return value
    import tensorflow as tf

    # The identity takes it to the default device, as any other conversion would.
    return tf.identity(tf.experimental.dlpack.from_dlpack(value.__dlpack__()))
