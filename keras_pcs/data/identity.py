"""Recognising samples and data sets by their contents."""

import hashlib
import math
import warnings
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch

# Beyond this share of unexplained overlap, scores describe the training data and not new data.
_TOLERATED_OVERLAP = 0.05
_SLIGHT_OVERLAP = 0.01


def hash_rows(structure: Any) -> np.ndarray:
    """Returns a 64-bit hash for each sample in a structure of arrays."""
    arrays = [array for array in keras.tree.flatten(structure) if array is not None]
    digests = bytearray()
    for row in zip(*arrays, strict=True):
        digest = hashlib.sha1(usedforsecurity=False)
        for value, array in zip(row, arrays, strict=True):
            digest.update(_text(value) if array.dtype == object else value.tobytes())
        digests += digest.digest()[:8]
    return np.frombuffer(digests, "<u8")


def hash_samples(batches: Iterable[Batch]) -> tuple[np.ndarray, np.ndarray]:
    """Returns a hash of each sample's inputs, and one that also covers its label and weight."""
    pairs = [(hash_rows(batch.x), hash_rows((batch.y, batch.weights))) for batch in batches]
    inputs, targets = (np.concatenate(part) for part in zip(*pairs, strict=True))
    return inputs, inputs + inputs * targets + targets


def digest(hashes: np.ndarray) -> str:
    """Names a set of samples, whatever their order."""
    return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()[:16]


def overlaps(held_out: np.ndarray, used: np.ndarray) -> bool:
    """Tells whether so many held-out samples were used that their scores mislead."""
    return _excess(held_out, used) > _TOLERATED_OVERLAP * len(held_out)


def check_overlap(held_out: np.ndarray, used: np.ndarray, name: str, used_name: str) -> None:
    """Refuses held-out samples that are among the used ones, and warns if only a few are."""
    if (excess := _excess(held_out, used)) <= 0:
        return
    message = (
        f"`{name}` and `{used_name}` overlap: {np.isin(held_out, used).sum()} of the "
        f"{len(held_out)} samples in the first are also in the second. "
    )
    if excess <= _SLIGHT_OVERLAP * len(held_out):
        message += "So few matter little, and may be chance duplicates. Drop them to silence this."
    else:
        message += (
            "A model looks better on samples that it has seen, and would be calibrated wrongly. "
            "Keep the two apart; after `fit(validation_split=...)`, pass only the part before the "
            "split as `train_data`."
        )
    if overlaps(held_out, used):
        raise ValueError(message)
    warnings.warn(message, stacklevel=3)


def _excess(held_out: np.ndarray, used: np.ndarray) -> float:
    """Counts the shared inputs that chance does not explain, given their hashes.

    A table of a few categories repeats rows by nature. A new sample has a twin in a set about as
    often as that set's own samples do.
    """
    # Oversampling makes twins in one set alone, so the other bounds the estimate.
    bound = (_count_twins(held_out) + 3) * len(used) / len(held_out)
    expected = min(_count_twins(used) / len(used) * len(held_out), bound)
    return np.isin(held_out, used).sum() - expected - 4 * math.sqrt(expected)


def _count_twins(hashes: np.ndarray) -> int:
    counts = np.unique(hashes, return_counts=True)[1]
    return int(counts[counts > 1].sum())


def _text(value: Any) -> bytes:
    items = np.asarray(value, object).flat
    return b"\0".join(item.encode() if isinstance(item, str) else item for item in items)
