"""The JSON file that says what a store holds. `docs/formats.md` describes it."""

import dataclasses
import hashlib
import json
import math
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_pcs.models.blocks import Blocks
from keras_pcs.models.weights import weight_labels
from keras_pcs.storage.background import finish_write
from keras_pcs.storage.files import replacing, require_plain

FORMAT_VERSION = 1
MANIFEST_NAME = "predecessors.json"
TENSOR_FILE = re.compile(r"(epoch-[0-9.e+-]{1,32}|frozen)-[0-9a-f]{16}\.safetensors")
COUNT_LIMIT = 2**64  # Above any epoch or step count, `epochs=sys.maxsize` included.

_MAX_BYTES = 2**27  # Room for 10,000 predecessors of 1,000 weights.
_MAX_PARAMETERS = 2**40
_MAX_RANK = 32
_FIELDS = ("weights", "blocks", "entries", "progress")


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

    epoch: int | float  # `float` alone would read epoch 2 as 2.0.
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

    @property
    def files(self) -> set[str]:
        """The names of the files that hold its predecessors."""
        return {name for entry in self.entries for name in entry.files}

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
    """Reads a folder's manifest, trusting nothing in it. Returns None where there is none."""
    finish_write(folder)  # After Ctrl-C in `fit`, its last write may be under way.
    path = folder / MANIFEST_NAME
    require_plain(path)
    if not path.exists():
        return None
    try:
        _expect(path.stat().st_size <= _MAX_BYTES, f"at most {_MAX_BYTES:,} bytes")
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
        _expect(type(version) is int and 0 < version < COUNT_LIMIT, "a whole `format_version`")
        manifest = _parse(fields) if version <= FORMAT_VERSION else None
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise ValueError(f"{str(path)!r} is damaged ({cause!r}). Restore it from a copy.") from None
    if manifest is None:
        raise ValueError(
            f"{str(path)!r} has format version {version}, and this keras-pcs reads up to version "
            f"{FORMAT_VERSION}. Upgrade keras-pcs."
        )
    for name in manifest.files:
        require_plain(folder / name)
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Replaces a folder's manifest in one step."""
    text = json.dumps({"format_version": FORMAT_VERSION, **vars(manifest)}, default=vars)
    if len(text) > _MAX_BYTES:
        raise OSError(f"The manifest would pass {_MAX_BYTES:,} bytes. Keep fewer predecessors.")
    with replacing(folder / MANIFEST_NAME) as path:
        path.write_text(text, encoding="utf-8")


def _parse(fields: dict[str, Any]) -> Manifest:
    import msgspec  # Not at the top, so that `import keras_pcs` does not wait for it.

    # The dataclasses' annotations are the schema. Their defaults are only for a new store.
    manifest = msgspec.convert({name: fields[name] for name in _FIELDS}, Manifest)
    weights, entries, progress = manifest.weights, manifest.entries, manifest.progress
    _expect(weights, "a list of `weights`")
    for spec in weights:
        _expect(_are_counts(spec.shape) and len(spec.shape) <= _MAX_RANK, "a `shape`")
        _expect(keras.backend.standardize_dtype(spec.dtype) == spec.dtype, "a `dtype` of Keras")
    parameters = sum(math.prod(spec.shape) for spec in weights)
    _expect(parameters <= _MAX_PARAMETERS, f"at most {_MAX_PARAMETERS:,} parameters")
    blocks = manifest.blocks.values()
    _expect(
        all(blocks) and sorted(i for block in blocks for i in block) == list(range(len(weights))),
        "`blocks` that hold each weight once",
    )
    for entry in entries:
        _check_entry(entry, len(weights))
    _expect(len({entry.epoch for entry in entries}) == len(entries), "each `epoch` once")
    entries.sort(key=lambda entry: entry.epoch)
    counts = [progress.offset, progress.start, progress.end, progress.steps or 0]
    _expect(_are_counts(counts) and progress.steps != 0, "epochs and `steps` in `progress`")
    _expect(progress.start < max(progress.end, 1), "a `start` before the `end`")
    return manifest


def _check_entry(entry: Entry, count: int) -> None:
    _expect(
        _are_counts([entry.epoch]) and entry.epoch == tidy_epoch(entry.epoch),
        "an `epoch` from 0, of at most six decimals",
    )
    # Checking names keeps reading and pruning inside the folder.
    _expect(
        all(map(TENSOR_FILE.fullmatch, entry.files)) and len(entry.files) in (1, 2),
        f"one or two of the store's own `files` for epoch {entry.epoch}",
    )
    _expect(
        _are_counts(entry.checksums) and len(entry.checksums) == count,
        f"{count} `checksums` for epoch {entry.epoch}",
    )
    _expect(all(map(math.isfinite, entry.logs.values())), f"finite `logs` for epoch {entry.epoch}")


def _expect(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"expected {what}")


def _are_counts(values: Iterable[float]) -> bool:
    # msgspec's own bounds end at 2**63.
    return all(0 <= value < COUNT_LIMIT for value in values)
