"""Recognising samples and data sets by their contents."""

import hashlib
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch


def hash_rows(structure: Any) -> np.ndarray:
    """Returns a 64-bit hash for each sample in a structure of arrays."""
    arrays = [array for array in keras.tree.flatten(structure) if array is not None]
    if any(array.dtype == object for array in arrays):
        columns = (map(_text if a.dtype == object else _bytes, a) for a in arrays)
        return _hash(map(b"".join, zip(*columns, strict=True)))
    parts = [np.ascontiguousarray(a).reshape(len(a), -1).view("uint8") for a in arrays]
    rows = np.hstack(parts) if parts[1:] else parts[0]
    if 0 < rows.shape[1] <= 8:  # Labels, of which there are few.
        distinct, inverse = np.unique(rows.view(f"V{rows.shape[1]}"), return_inverse=True)
        return _hash(distinct.tolist())[inverse.reshape(-1)]
    return _hash(rows)


def hash_samples(batches: Iterable[Batch]) -> tuple[np.ndarray, np.ndarray]:
    """Returns a hash of each sample's inputs, and one that also covers its label and weight."""
    pairs = [(hash_rows(batch.x), hash_rows((batch.y, batch.weights))) for batch in batches]
    inputs, targets = (np.concatenate(part) for part in zip(*pairs, strict=True))
    return inputs, inputs + inputs * targets + targets


def digest(hashes: np.ndarray) -> str:
    """Names a set of samples, whatever their order."""
    return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()[:16]


def _hash(rows: Iterable[Any]) -> np.ndarray:
    digests = [hashlib.sha1(row, usedforsecurity=False).digest()[:8] for row in rows]
    return np.frombuffer(b"".join(digests), "<u8")


def _bytes(value: Any) -> bytes:
    return value.tobytes()


def _text(value: Any) -> bytes:
    items = np.asarray(value, object).flat
    return b"\0".join(item.encode() if isinstance(item, str) else item for item in items)
