"""The safetensors files in which weights are kept."""

import math
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.manifest import Entry, Manifest, checksum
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


def tensor_names(manifest: Manifest) -> dict[int, str]:
    """Returns the name under which each weight is stored."""
    return {i: f"{block}/{i}" for block, indices in manifest.blocks.items() for i in indices}


def read_tensors(
    folder: Path,
    manifest: Manifest,
    entry: Entry,
    wanted: Collection[int],
    verified: Collection[int] = (),
) -> Weights:
    """Reads some weights of one predecessor, and verifies those that are not yet `verified`."""
    names = tensor_names(manifest)
    weights: Weights = {}
    for name in entry.files:
        try:
            with safetensors.safe_open(folder / name, framework="numpy") as file:
                present = set(file.keys())
                found = {i: file.get_tensor(names[i]) for i in wanted if names[i] in present}
        except (OSError, safetensors.SafetensorError) as error:
            raise _damaged(folder / name, entry, str(error)) from None
        for index, value in found.items():
            spec = manifest.weights[index]
            sound = index in verified or checksum(value) == entry.checksums[index]
            if list(value.shape) != spec.shape or not sound:
                raise _damaged(folder / name, entry, f"{spec.label!r} is not what was written")
        weights |= found
    if len(weights) < len(wanted):
        raise _damaged(folder / entry.files[0], entry, "some weights are missing")
    return weights


def read_parts(
    folder: Path, manifest: Manifest, entry: Entry, wanted: Mapping[int, tuple[slice, ...]]
) -> Weights:
    """Reads a part of each of some weights, which no checksum can verify."""
    names = tensor_names(manifest)
    parts: Weights = {}
    for path in (folder / name for name in entry.files):
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                present = set(file.keys())
                for index in (index for index in wanted if names[index] in present):
                    whole = file.get_slice(names[index])
                    if whole.get_shape() == manifest.weights[index].shape:
                        parts[index] = whole[wanted[index]]
        except (OSError, safetensors.SafetensorError) as error:
            raise _damaged(path, entry, str(error)) from None
    return parts


def read_in_slices(
    folder: Path, manifest: Manifest, entry: Entry, index: int, numbers: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields one weight's rows, about so many numbers at a time, and verifies it at the end."""
    name, spec, crc = tensor_names(manifest)[index], manifest.weights[index], 0
    step = max(numbers // math.prod(spec.shape[1:]), 1)
    for low in range(0, spec.shape[0], step):
        rows, part = slice(low, min(low + step, spec.shape[0])), None
        for path in (folder / file_name for file_name in entry.files):
            try:
                # Opened anew, since what has been read of a mapped file counts as memory in use.
                with safetensors.safe_open(path, framework="numpy") as file:
                    if name in file.keys() and file.get_slice(name).get_shape() == spec.shape:  # noqa: SIM118
                        part = file.get_slice(name)[rows]
            except (OSError, safetensors.SafetensorError) as error:
                raise _damaged(path, entry, str(error)) from None
        if part is None:
            raise _damaged(folder / entry.files[0], entry, "some weights are missing")
        crc = zlib.crc32(part.reshape(-1).view("uint8").data, crc)
        yield rows, part
    if crc != entry.checksums[index]:
        raise _damaged(folder / entry.files[0], entry, f"{spec.label!r} is not what was written")


def _damaged(path: Path, entry: Entry, cause: str) -> ValueError:
    return ValueError(
        f"{str(path)!r} is missing or damaged: {cause}. Restore it from a copy, or drop epoch "
        f"{entry.epoch} with `PredecessorStore.prune`."
    )
