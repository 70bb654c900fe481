"""Reading a predecessor's weights from its files, and checking them against its entry."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.fingerprints import checksum
from keras_pcs.predecessors.manifest import Entry, Manifest
from keras_pcs.storage.tensor_files import row_slices


class EntryFiles:
    """The files in `folder` of one of a manifest's entries."""

    def __init__(self, folder: Path, manifest: Manifest, entry: Entry) -> None:
        self._manifest, self._entry = manifest, entry
        self.paths = tuple(folder / name for name in entry.files)
        self._names = manifest.tensor_names()

    def read(self, wanted: Collection[int], verified: Collection[int] = ()) -> Weights:
        """Reads some weights, and verifies those that are not yet `verified`."""
        weights: Weights = {}
        for path in self.paths:
            with self._opened(path, wanted) as (file, present):
                found = {index: file.get_tensor(name) for index, name in present.items()}
            for index, value in found.items():
                sound = index in verified or checksum(value) == self._entry.checksums[index]
                if list(value.shape) != self._manifest.weights[index].shape or not sound:
                    raise self._altered(path, index)
            weights |= found
        if len(weights) < len(wanted):
            raise self._damaged(self.paths[0], "some weights are missing")
        return weights

    def read_parts(self, wanted: Mapping[int, slice | tuple[slice, ...]]) -> Weights:
        """Reads a part of each of some weights, which no checksum can verify."""
        parts: Weights = {}
        for path in self.paths:
            with self._opened(path, wanted) as (file, present):
                for index, name in present.items():
                    whole = file.get_slice(name)
                    if whole.get_shape() == self._manifest.weights[index].shape:
                        parts[index] = whole[wanted[index]]
        return parts

    def read_in_slices(self, index: int, numbers: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Yields one weight's rows, about so many numbers at a time, and verifies it at the end."""
        crc = 0
        for rows in row_slices(self._manifest.weights[index].shape, numbers):
            # Opened anew each time, since what was read of a mapped file counts as memory in use.
            if (part := self.read_parts({index: rows}).get(index)) is None:
                raise self._damaged(self.paths[0], "some weights are missing")
            crc = checksum(part, crc)
            yield rows, part
        if crc != self._entry.checksums[index]:
            raise self._altered(self.paths[0], index)

    @contextlib.contextmanager
    def _opened(self, path: Path, wanted: Collection[int]) -> Iterator[tuple[Any, dict[int, str]]]:
        """Yields a file, and the names of the `wanted` weights that are in it."""
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                present = set(file.keys())
                yield file, {i: self._names[i] for i in wanted if self._names[i] in present}
        except (OSError, safetensors.SafetensorError) as error:
            raise self._damaged(path, str(error)) from None

    def _altered(self, path: Path, index: int) -> ValueError:
        label = self._manifest.weights[index].label
        return self._damaged(path, f"{label!r} is not what was written")

    def _damaged(self, path: Path, cause: str) -> ValueError:
        remedy = "Restore it from a copy"
        if self._entry in self._manifest.entries:  # Pruning leaves other runs alone.
            epoch = self._entry.epoch
            remedy = f"Restore it from a copy, or drop epoch {epoch} with `PredecessorStore.prune`"
        return ValueError(f"{str(path)!r} is missing or damaged: {cause}. {remedy}.")
