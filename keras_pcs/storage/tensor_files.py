"""Arrays in safetensors files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.storage.files import replacing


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
        return ParkedWeights((int(n), file.get_tensor(n)) for n in file.keys())  # noqa: SIM118
