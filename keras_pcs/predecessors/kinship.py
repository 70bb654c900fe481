"""What their weights show of whether two states of a network belong to one run."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import keras
import numpy as np

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.entry_files import EntryFiles
from keras_pcs.predecessors.fingerprints import arrays_of
from keras_pcs.predecessors.manifest import Entry, Manifest

Corners = dict[int, np.ndarray]  # The first rows and units of each weight, by position.

_ROWS, _UNITS = 512, 64
_RELATED_COSINE = 0.3
_CHANCE = 4.0  # Standard deviations.
_DIVERGED = 1e4  # Weights that blew up keep no trace of their run.
_NOISE = 1e-4  # A bias before batch norm stays below this, and may be rounded to 0.


def corners_of(source: keras.Model | Weights) -> Corners:
    """Takes the corners of a model's present weights, or of a copy of them all."""
    return _matrices((i, a[_corner(a.shape)]) for i, a in enumerate(arrays_of(source)) if a.ndim)


def stored_corners(folder: Path, manifest: Manifest, entry: Entry) -> Corners:
    """Reads the corners of one predecessor, and no more of its files."""
    shapes = enumerate(spec.shape for spec in manifest.weights)
    wanted = {index: _corner(shape) for index, shape in shapes if shape and all(shape)}
    return _matrices(EntryFiles(folder, manifest, entry).read_parts(wanted).items())


def related(one: Corners, other: Corners) -> bool:
    """Returns False if the two must have grown from independent initial weights.

    Hidden units have no order of their own, so those of independent runs match no better than if
    they were shuffled. Weight decay can take the cosine within one run far down, but each unit
    still resembles itself more than the others.
    """
    kernels, cosines, scores = _changed_kernels(one, other), [], []
    for index in kernels:
        a, b = _centred(one[index]), _centred(other[index])
        matches = a.T @ b
        if spread := np.linalg.norm(matches):
            cosines.append(matches.trace() / np.linalg.norm(a) / np.linalg.norm(b))
            scores.append(matches.trace() / spread * math.sqrt(len(matches) - 1))
    if len(kernels) < 2 or not scores:  # One layer alone has no hidden units.
        return True
    return bool(np.median(cosines) > _RELATED_COSINE or sum(scores) > _CHANCE * len(scores) ** 0.5)


def follows(earlier: Corners, later: Corners) -> bool:
    """Returns False if one run cannot have passed through both. It may forget its start."""
    return bool(unlearned(earlier, later)) or related(earlier, later)


def unlearned(corners: Corners, trained: Corners) -> set[int]:
    """Returns the weights that are still all zero, as a new bias is, but not so in `trained`."""
    shared = corners.keys() & trained.keys()
    return {i for i in shared if not corners[i].any() and np.abs(trained[i]).max() > _NOISE}


def headway(first: Corners, second: Corners, third: Corners) -> float:
    """Returns how far `third` has gone on the way from `first`, at 0, to `second`, at 1.

    Weights that trained on from `second` are at 1 or beyond. Another run from the same start
    shares only some of the way. A kernel's scale does not count, since weight decay changes it.
    """
    found = []
    for index in _changed_kernels(first, second) & third.keys():
        ends = np.stack([first[index].ravel(), second[index].ravel()]).astype(float)
        back, on = np.linalg.lstsq(ends @ ends.T, ends @ third[index].ravel(), rcond=None)[0]
        found.append(on / (back + on) if back + on > 0 else math.inf if on > 0 else 0)
    return float(np.median(found)) if found else 1.0


def _corner(shape: Sequence[int]) -> tuple[slice, ...]:
    sizes, room = [], _ROWS
    for size in reversed(shape[:-1]):
        sizes.append(min(size, room))
        room //= max(sizes[-1], 1)
    return tuple(map(slice, [*reversed(sizes), *(min(size, _UNITS) for size in shape[-1:])]))


def _matrices(parts: Iterable[tuple[int, np.ndarray]]) -> Corners:
    """Gives each kernel a column for each unit, and leaves out counters and diverged weights."""
    corners = {}
    for index, part in parts:
        if "float" in part.dtype.name and part.size and np.abs(part).max() < _DIVERGED:
            depthwise = part.ndim > 2 and part.shape[-1] == 1
            shape = (-1, part.shape[-1 - depthwise]) if part.ndim > 1 else (-1,)
            corners[index] = part.astype("float32").reshape(shape)
    return corners


def _changed_kernels(one: Corners, other: Corners) -> set[int]:
    shared = one.keys() & other.keys()
    return {i for i in shared if one[i].ndim > 1 and not np.array_equal(one[i], other[i])}


def _centred(kernel: np.ndarray) -> np.ndarray:
    """Removes what all units share, which independent runs learn alike."""
    kernel = kernel - kernel.mean(axis=1, keepdims=True, dtype=float)
    return kernel - kernel.mean(axis=0)
