"""Inputs of any kind as short vectors, which lie close together if the inputs are alike."""

import copy
import dataclasses
import functools
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import keras
import numpy as np

from keras_pcs.data.tables import Table

_FREQUENCIES = 8  # Along each side of an image.
_SIZE = _FREQUENCIES**2
_MOST_VALUES = 1024  # So many of an image's values tell it from another as well as all do.
_MANY = 5  # Two one-hot categories differ in four values.
_WORD = re.compile(rb"\w+|\S")

Encode = Callable[[np.ndarray], np.ndarray]


class Sketcher:
    """Sketches rows on the scales of a table's own inputs. Positions are those in the table.

    Attributes:
        sample: The inputs of some of its rows.
    """

    def __init__(self, table: Table) -> None:
        width = sum(array.size for array in _arrays(table.inputs(np.arange(1))))
        batch_size = int(np.clip(2**19 // max(width, 1), 1, 4096))
        self._table = dataclasses.replace(table, batch_size=batch_size)
        commonest = np.bincount(table.shapes[table.rows]).argmax()
        alike = np.flatnonzero(table.shapes[table.rows] == commonest)
        self.sample = table.inputs(alike[: np.clip(batch_size, 32, 512)])
        self._image = next((n for n, a in enumerate(_arrays(self.sample)) if is_image(a)), None)
        self._encoders = [_choose_encoder(a, seed) for seed, a in enumerate(_arrays(self.sample))]

    def of(self, table: Table) -> Self:
        """Returns a sketcher of another table, on the same scales."""
        other = copy.copy(self)
        other._table = dataclasses.replace(table, batch_size=self._table.batch_size)
        other.sample = other._table.inputs(next(other._table.batch_positions()))
        return other

    def shared(self, x: Any) -> list[np.ndarray]:
        """Returns the arrays of some inputs, without named ones that the table lacks."""
        if isinstance(x, Mapping) and isinstance(self.sample, Mapping):
            x = {name: x[name] for name in self.sample if name in x}
        return _arrays(x)

    def sketch(self, x: Any) -> np.ndarray:
        """Returns `(samples, views, size)` for a batch of inputs.

        Images have two more views, which mirroring and brightness hardly change. Nor does
        shifting change the first of them, or rotation the second.
        """
        arrays = self.shared(x)
        pairs = zip(self._encoders, arrays, strict=False)
        views = [np.sum([encode(array) for encode, array in pairs], axis=0, dtype="float32")]
        if self._image is not None:
            grey = _grey(arrays[self._image])
            views += [_spectrum(grey), _rings(grey)]
        return np.stack(views, axis=1)

    def sketch_table(self) -> np.ndarray:
        """Returns the sketch of each row."""
        parts, points = zip(
            *((p, self.sketch(x)) for p, x in self._read(np.arange(len(self._table)))), strict=True
        )
        return np.concatenate(points)[np.argsort(np.concatenate(parts))]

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
        return (flat if width == len(kept) else flat.take(kept, 1)).real.astype("float32")

    known = np.ma.masked_invalid(select(sample).astype(float))
    centre = known.mean(axis=0).filled(0)
    # By its deviation alone, a rare flag would outweigh all other columns.
    scale = np.ma.maximum(known.std(axis=0), known.ptp(axis=0) / 4).filled(0)
    scale[scale < 1e-30] = 1
    centre, scale = centre.astype("float32"), scale.astype("float32")
    projection = np.linalg.qr(rng.normal(size=(max(len(kept), _SIZE), _SIZE)))[0][: len(kept)]
    projection = (projection * max(len(kept) / _SIZE, 1) ** 0.5).astype("float32")

    def encode(array: np.ndarray) -> np.ndarray:
        values = select(array)
        values -= centre
        values /= scale
        values.clip(-8, 8, out=values)
        values[np.isnan(values)] = 0
        return values @ projection

    return encode


def is_image(array: np.ndarray) -> bool:
    """Tells whether each sample is a grid of numbers, of at least 16 by 16."""
    is_numeric = array.dtype.kind in "fiu" and array.ndim in (3, 4)
    return is_numeric and sorted(array.shape[1:])[-2] >= 2 * _FREQUENCIES


def _grey(images: np.ndarray) -> np.ndarray:
    if images.ndim == 4:
        channels = np.moveaxis(images, 1 if images.shape[1] < images.shape[3] else 3, 0)
        images = functools.reduce(np.add, (channel.astype("float32") for channel in channels[:4]))
    return np.where(np.isfinite(images), images, 0).astype("float32", copy=False)


def _spectrum(grey: np.ndarray) -> np.ndarray:
    """Returns the strength of each image's lowest frequencies, as a vector of length 1."""
    steps = np.arange(_FREQUENCIES)

    def waves(size: int) -> np.ndarray:
        """Cosines and sines that fade at the edges, where a shift cuts and pads."""
        angles = 2 * np.pi * np.outer(np.arange(size), steps) / size
        window = np.hanning(size + 2)[1:-1, None] ** 0.75
        return (window * np.hstack([np.cos(angles), np.sin(angles)])).astype("float32")

    down, across = map(waves, grey.shape[1:])
    sums = down.T @ (grey.reshape(-1, grey.shape[2]) @ across).reshape(len(grey), len(down), -1)
    flat = np.outer(down.sum(axis=0), across.sum(axis=0))
    sums -= sums[:, :1, :1] * (flat / flat[0, 0])  # The mean brightness.
    (cc, cs), (sc, ss) = (np.split(half, 2, axis=2) for half in np.split(sums, 2, axis=1))
    # Mirroring exchanges the two diagonal directions, so those are added.
    sizes = _length(cc - ss, cs + sc) + _length(cc + ss, cs - sc)
    sizes = (sizes * np.hypot(steps, steps[:, None], dtype="float32")).reshape(len(grey), -1)
    return _normalised(sizes)


def _rings(grey: np.ndarray) -> np.ndarray:
    """Returns the same for the frequencies along some rings about the centre."""
    step = max(min(grey.shape[1:]) // 32, 1)
    start = (np.array(grey.shape[1:]) - 1) % step // 2
    grey = grey[:, start[0] :: step, start[1] :: step]
    sums = grey.reshape(len(grey), -1) @ _ring_waves(*grey.shape[1:])
    return _normalised(_length(*np.split(sums, 2, axis=1)))


@functools.lru_cache(4)
def _ring_waves(height: int, width: int) -> np.ndarray:
    down, across = np.indices((height, width)).reshape(2, -1, 1, 1)
    places = down - (height - 1) / 2 + 1j * (across - (width - 1) / 2)
    steps = np.arange(_FREQUENCIES)
    radii = np.abs(places) * 2 * (_FREQUENCIES + 1) / min(height, width)
    rings = np.exp(-((radii - steps[:, None] - 1) ** 2))
    rings[rings < 1e-9] = 0  # Some processors multiply subnormal numbers very slowly.
    waves = rings * np.exp(1j * steps * np.angle(places)) / rings.sum(axis=0) ** 0.5
    waves = waves.reshape(-1, _SIZE)
    waves *= np.tile(np.maximum(steps, 0.5) ** 0.5, _FREQUENCIES)
    return np.hstack([waves.real, waves.imag]).astype("float32")


def _length(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sqrt(x * x + y * y)  # Several times faster than `np.hypot`.


def _normalised(sizes: np.ndarray) -> np.ndarray:
    sizes = sizes - sizes.mean(axis=1, keepdims=True)
    return sizes / np.maximum(np.linalg.norm(sizes, axis=1, keepdims=True), 1e-20)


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
