"""Inputs of any kind as short vectors, which lie close together if the inputs are alike."""

import dataclasses
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_pcs.data.tables import Table

_SIZE = 64
_MOST_VALUES = 1024  # So many of an image's values tell it from another as well as all do.
_MANY = 5  # Two one-hot categories differ in four values.
_WORD = re.compile(rb"\w+|\S")

Encode = Callable[[np.ndarray], np.ndarray]


class Sketcher:
    """Sketches rows on the scales of a table's own inputs. Positions are those in the table."""

    def __init__(self, table: Table) -> None:
        width = sum(array.size for array in _arrays(table.inputs(np.arange(1))))
        batch_size = int(np.clip(2**19 // max(width, 1), 1, 4096))
        self._table = dataclasses.replace(table, batch_size=batch_size)
        commonest = np.bincount(table.shapes[table.rows]).argmax()
        alike = np.flatnonzero(table.shapes[table.rows] == commonest)
        sample = _arrays(table.inputs(alike[: np.clip(batch_size, 32, 512)]))
        self._encoders = [_choose_encoder(array, seed) for seed, array in enumerate(sample)]

    def sketch(self, x: Any) -> np.ndarray:
        """Returns a vector for each sample in a batch of inputs."""
        return np.sum([f(a) for f, a in zip(self._encoders, _arrays(x), strict=False)], axis=0)

    def sketch_table(self) -> np.ndarray:
        """Returns a vector for each row."""
        points = np.empty((len(self._table), _SIZE), "float32")
        for part, x in self._read(np.arange(len(points))):
            points[part] = self.sketch(x)
        return points

    def bags(self, positions: np.ndarray) -> np.ndarray:
        """Returns vectors that ignore where a value stands, so overlapping windows are close."""
        points = np.empty((len(positions), _SIZE), "float32")
        for part, x in self._read(positions):
            points[part] = sum(_bag(array, seed) for seed, array in enumerate(_arrays(x)))
        return points

    def differ_widely(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Tells whether most of these pairs differ in more values than a category or two have."""
        wide = []
        for pair in list(zip(first, second, strict=True))[:25]:
            one, other = (_arrays(self._table.inputs(np.array([p]))) for p in pair)
            values = zip(map(_values, one), map(_values, other), strict=True)
            different = sum(np.count_nonzero(a != _fit(b, a.size)) for a, b in values)
            # A table of very few measurements cannot differ in more than all of them.
            width = sum(a.size if a.dtype.kind == "f" else _MANY for a in one)
            wide.append(bool(different >= np.clip(width, 2, _MANY)))
        return 2 * sum(wide) > len(wide)

    def _read(self, positions: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        table = self._table.take(positions)
        return ((part, table.inputs(part)) for part in table.batch_positions())


def _choose_encoder(sample: np.ndarray, seed: int) -> Encode:
    # Narrow integers, and those with many axes, are pixels or readings and have a size.
    may_be_ids = sample.dtype.kind in "iu" and sample.itemsize > 2 and sample.ndim <= 2
    if sample.dtype == object or (may_be_ids and len(np.unique(sample)) > 32):
        return lambda array: _bag(array, seed)
    rng = np.random.default_rng(seed)
    width = sample[0].size
    kept = np.sort(rng.permutation(width)[:_MOST_VALUES])

    def select(array: np.ndarray) -> np.ndarray:
        flat = _fit(array.reshape(len(array), -1), width)
        return (flat if width == len(kept) else flat[:, kept]).real.astype(float)

    known = np.ma.masked_invalid(select(sample))
    centre = known.mean(axis=0).filled(0)
    # By its deviation alone, a rare flag would outweigh all other columns.
    scale = np.ma.maximum(known.std(axis=0), known.ptp(axis=0) / 4).filled(0)
    scale[scale == 0] = 1
    projection = np.linalg.qr(rng.normal(size=(max(len(kept), _SIZE), _SIZE)))[0][: len(kept)]
    projection = (projection * max(len(kept) / _SIZE, 1) ** 0.5).astype("float32")

    def encode(array: np.ndarray) -> np.ndarray:
        values = ((select(array) - centre) / scale).clip(-8, 8).astype("float32")
        values[np.isnan(values)] = 0
        return values @ projection

    return encode


def _bag(array: np.ndarray, seed: int) -> np.ndarray:
    """Hashes each row's values, and its pairs of successive values, into a vector."""
    values = _values(array)
    new = np.ones(values.shape, bool)  # A run counts once, so padding weighs next to nothing.
    new[:, 1:] = values[:, 1:] != values[:, :-1]
    rows = np.nonzero(new)[0]
    singles = _scramble(values[new] + np.uint64(seed + 1))
    inner = rows[1:] == rows[:-1]
    pairs = _scramble(singles[1:] + 3 * singles[:-1])[inner]
    rows, hashes = np.append(rows, rows[1:][inner]), np.append(singles, pairs).view("int64")
    weights = np.sign(hashes) * (0.5 + (hashes >> 8 & 255) / 512)
    sums = np.bincount(rows * _SIZE + hashes % _SIZE, weights, len(array) * _SIZE)
    return sums.reshape(-1, _SIZE)


def _values(array: np.ndarray) -> np.ndarray:
    """Returns 64 bits for each number or word, with one row for each sample."""
    flat = array.reshape(len(array), -1)
    if array.dtype != object:
        return flat[:, : 4 * _MOST_VALUES].real.astype(float).view("uint64")
    texts = (b" ".join(s if isinstance(s, bytes) else str(s).encode() for s in row) for row in flat)
    words = [_WORD.findall(text)[:_MOST_VALUES] for text in texts]
    values = np.zeros((len(words), max(map(len, words)) + 1), "uint64")
    for row, found in zip(values, words, strict=True):
        row[: len(found)] = [zlib.crc32(word) for word in found]
    return values


def _scramble(bits: np.ndarray) -> np.ndarray:
    for _ in range(2):
        bits = (bits ^ bits >> 32) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ bits >> 32


def _fit(flat: np.ndarray, width: int) -> np.ndarray:
    missing = width - flat.shape[1]
    return np.pad(flat, [(0, 0), (0, missing)]) if missing > 0 else flat[:, :width]


def _arrays(x: Any) -> list[np.ndarray]:
    return [array for array in keras.tree.flatten(x) if array is not None]
