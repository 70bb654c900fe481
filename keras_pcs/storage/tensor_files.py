"""Arrays in safetensors files."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from keras_pcs.storage.aligned import aligned_zeros
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.storage.files import replacing

_NUMBERS_AT_ONCE = 2**22


def write_tensors(path: Path, tensors: Mapping[str, np.ndarray]) -> None:
    """Writes a file whole or not at all."""
    with replacing(path) as partial:
        try:
            safetensors.numpy.save_file(dict(tensors), partial)
        except safetensors.SafetensorError as error:
            raise OSError(f"Could not write {str(path)!r}: {error}") from error


def park_tensors(path: Path) -> ParkedWeights:
    """Copies a file of arrays that are named by position, holding one at a time."""
    with safetensors.safe_open(path, framework="numpy") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        return ParkedWeights(
            (int(name), _in_slices(path, name, shape) if _is_huge(shape) else file.get_tensor(name))
            for name, shape in shapes.items()
        )


def row_slices(shape: list[int], numbers: int) -> Iterator[slice]:
    """Yields consecutive rows of about so many numbers. None runs past the last row."""
    step = max(numbers // math.prod(shape[1:]), 1)
    return (slice(low, min(low + step, shape[0])) for low in range(0, shape[0], step))


def _is_huge(shape: list[int]) -> bool:
    return math.prod(shape) > _NUMBERS_AT_ONCE


def _in_slices(path: Path, name: str, shape: list[int]) -> np.ndarray:
    def read(rows: slice) -> np.ndarray:
        # Opened anew each time, since what was read of a mapped file counts as memory in use.
        with safetensors.safe_open(path, framework="numpy") as file:
            return file.get_slice(name)[rows]

    found = aligned_zeros(shape, read(slice(0, 1)).dtype)
    for rows in row_slices(shape, _NUMBERS_AT_ONCE):
        found[rows] = read(rows)
    return found
