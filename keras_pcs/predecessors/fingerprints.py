"""Short names for weights, by which a store recognises them."""

import hashlib
import json
import zlib
from collections.abc import Iterable

import keras
import numpy as np

from keras_pcs.models.weights import Weights


def checksum(array: np.ndarray, before: int = 0) -> int:
    """Returns the CRC-32 of an array's bytes, going on from that of the rows `before` it."""
    return zlib.crc32(array.reshape(-1).view("uint8").data, before)


def fingerprint(checksums: Iterable[object]) -> str:
    """Returns one short name for many checksums."""
    return hashlib.sha256(json.dumps(list(checksums)).encode()).hexdigest()[:16]


def state_of(source: keras.Model | Weights) -> str:
    """Returns the fingerprint of a model's present weights, or of a copy of them all."""
    return fingerprint(map(checksum, arrays_of(source)))


def arrays_of(source: keras.Model | Weights) -> Iterable[np.ndarray]:
    """Gives a model's present weights one at a time, or those of a copy of them all."""
    return source.values() if isinstance(source, dict) else (w.numpy() for w in source.weights)
