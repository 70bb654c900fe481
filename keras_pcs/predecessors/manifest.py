"""The JSON file that says what a store holds. `docs/formats.md` describes it."""

import dataclasses
import hashlib
import json
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

import keras
import numpy as np

from keras_pcs.models.blocks import Blocks
from keras_pcs.models.weights import weight_labels
from keras_pcs.predecessors.files import replacing

FORMAT_VERSION = 1
MANIFEST_NAME = "predecessors.json"
TENSOR_FILE = re.compile(r"(epoch-[0-9.e+-]+|frozen)-[0-9a-f]{16}\.safetensors")


@dataclasses.dataclass(frozen=True)
class WeightSpec:
    """One of the model's weights."""

    label: str
    shape: list[int]
    dtype: str


@dataclasses.dataclass(frozen=True)
class Entry:
    """The weights of one moment in training.

    Attributes:
        epoch: Epochs trained so far.
        files: The files that together hold every weight.
        checksums: One for each weight.
        logs: The validation scores that `fit` reported.
        finite: False if training had diverged to NaN or infinity.
    """

    epoch: float
    files: list[str]
    checksums: list[int]
    logs: dict[str, float]
    finite: bool = True


@dataclasses.dataclass
class Progress:
    """What a later `fit` needs in order to continue the store.

    Attributes:
        offset: The store's epoch at which the latest `fit` counts its epoch 0.
        start: Where the current sampling plan begins.
        end: Where it ends.
        steps: Batches in an epoch, where known.
        states: A fingerprint of every set of weights that the run was seen to pass through.
    """

    offset: int = 0
    start: int = 0
    end: int = 0
    steps: int | None = None
    states: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Manifest:
    """A store's contents, with `entries` sorted by epoch."""

    weights: list[WeightSpec]
    blocks: Blocks
    entries: list[Entry] = dataclasses.field(default_factory=list)
    progress: Progress = dataclasses.field(default_factory=Progress)

    def mismatch(self, model: keras.Model) -> str | None:
        """Says how the model's weights differ from the stored ones, if they do."""
        for stored, own in zip(self.weights, weight_specs(model), strict=False):
            if (stored.shape, stored.dtype) != (own.shape, own.dtype):
                return (
                    f"the model's variable {own.label!r} is {own.dtype} {tuple(own.shape)}, but "
                    f"the stored {stored.label!r} is {stored.dtype} {tuple(stored.shape)}"
                )
        if len(model.weights) != len(self.weights):
            return f"the model has {len(model.weights)} variables and the store {len(self.weights)}"
        return None


def weight_specs(model: keras.Model) -> list[WeightSpec]:
    """Describes a model's weights."""
    return [
        WeightSpec(label, list(weight.shape), weight.dtype)
        for label, weight in zip(weight_labels(model), model.weights, strict=True)
    ]


def checksum(array: np.ndarray) -> int:
    """Returns the CRC-32 of an array's bytes."""
    return zlib.crc32(array.reshape(-1).view("uint8").data)


def fingerprint(checksums: Iterable[object]) -> str:
    """Returns one short name for many checksums."""
    return hashlib.sha256(json.dumps(list(checksums)).encode()).hexdigest()[:16]


def tidy_epoch(epoch: float) -> float:
    """Returns a whole epoch as an `int`, and rounds any other so that it can be typed."""
    rounded = round(float(epoch), 6)
    return int(rounded) if rounded.is_integer() else rounded


def read_manifest(folder: Path) -> Manifest | None:
    """Reads a folder's manifest. Returns None where there is none."""
    path = folder / MANIFEST_NAME
    if not path.exists():
        return None
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            return _parse(fields)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{str(path)!r} is damaged ({error!r}). Restore it from a copy.") from None
    raise ValueError(
        f"{str(path)!r} has format version {version}, and this keras-pcs reads up to version "
        f"{FORMAT_VERSION}. Upgrade keras-pcs."
    )


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Replaces a folder's manifest in one step."""
    text = json.dumps({"format_version": FORMAT_VERSION, **vars(manifest)}, default=vars)
    with replacing(folder / MANIFEST_NAME) as path:
        path.write_text(text, encoding="utf-8")


def _parse(fields: dict) -> Manifest:
    manifest = Manifest(
        [WeightSpec(**weight) for weight in fields["weights"]],
        fields["blocks"],
        sorted((Entry(**entry) for entry in fields["entries"]), key=lambda entry: entry.epoch),
        Progress(**fields["progress"]),
    )
    count = len(manifest.weights)
    if sorted(i for indices in manifest.blocks.values() for i in indices) != list(range(count)):
        raise ValueError("the blocks do not hold each weight once")
    for entry in manifest.entries:
        # Checking names keeps reading and pruning inside the folder.
        if len(entry.checksums) != count or not all(map(TENSOR_FILE.fullmatch, entry.files)):
            raise ValueError(f"the entry for epoch {entry.epoch} is malformed")
    return manifest
