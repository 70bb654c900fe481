"""Passing large arrays to and from variables without a copy.

TensorFlow takes an aligned array as it is, and copies any other twice.
"""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

_ALIGNMENT = 64
_LARGE_BYTES = 2**22
_POOLED_BYTES = 2**26


def aligned_zeros(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Returns zeros that `lent` does not have to copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LARGE_BYTES:
        return np.zeros(shape, dtype)
    is_pooled = size >= _POOLED_BYTES and keras.backend.backend() == "tensorflow"
    room = _pooled(size + _ALIGNMENT) if is_pooled else np.zeros(size + _ALIGNMENT, "uint8")
    return room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def _pooled(size: int) -> np.ndarray:
    """Returns writable zeros in the memory of a new tensor, which nothing else refers to.

    With oneDNN, TensorFlow keeps all that a step has freed. NumPy's memory would come on top.
    """
    import tensorflow as tf

    with tf.device("CPU"):
        owner = np.asarray(tf.zeros([size], "uint8"))
    room = (ctypes.c_uint8 * size).from_address(owner.ctypes.data)
    vars(room)["owner"] = owner
    return np.frombuffer(memoryview(room), "uint8")


def shares_memory() -> bool:
    """TensorFlow's variables that are given the same tensor share it, until one of them changes."""
    return keras.backend.backend() == "tensorflow"


def present_value(weight: keras.Variable) -> Any:
    """Returns a value to read, or to give to another variable, if possible without a copy."""
    return weight.value.read_value() if shares_memory() else np.asarray(weight.numpy())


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
