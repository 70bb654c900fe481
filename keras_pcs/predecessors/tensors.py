"""The safetensors files in which weights are kept."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.manifest import Entry, Manifest, checksum
from keras_pcs.storage.files import replacing
from keras_pcs.storage.parking import ParkedWeights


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


def _damaged(path: Path, entry: Entry, cause: str) -> ValueError:
    return ValueError(
        f"{str(path)!r} is missing or damaged: {cause}. Restore it from a copy, or drop epoch "
        f"{entry.epoch} with `PredecessorStore.prune`."
    )
