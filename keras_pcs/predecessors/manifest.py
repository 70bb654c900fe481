"""The JSON file that says what a store holds. `docs/formats.md` describes it."""

import dataclasses
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import keras
import msgspec

from keras_pcs.models.blocks import Blocks, BlockSpec, find_blocks
from keras_pcs.models.weights import weight_labels
from keras_pcs.predecessors.combination import OWN_RUN, tidy_epoch
from keras_pcs.predecessors.history import TrainedEpoch
from keras_pcs.predecessors.migration import from_version_1
from keras_pcs.storage.background import finish_write
from keras_pcs.storage.files import replacing, require_plain
from keras_pcs.storage.json_files import damaged, read_versioned, to_builtins

FORMAT_VERSION = 2
MANIFEST_NAME = "predecessors.json"
TENSOR_FILE = re.compile(r"(epoch-[0-9.e+-]{1,32}|frozen)-[0-9a-f]{16}\.safetensors")
COUNT_LIMIT = 2**64  # Above any epoch or step count, `epochs=sys.maxsize` included.

_MAX_BYTES = 2**27  # Room for 10,000 predecessors of 1,000 weights.
_MAX_PARAMETERS = 2**40
_MAX_RANK = 32


@dataclasses.dataclass(frozen=True)
class WeightSpec:
    """One of the model's weights."""

    label: str
    shape: list[int]
    dtype: str


@dataclasses.dataclass(frozen=True)
class Entry:
    """The weights of one moment of a run.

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
    """What a later `fit` needs in order to continue a run.

    Attributes:
        offset: The run's epoch at which the latest `fit` counts its epoch 0.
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
class StoredRun:
    """One course of training.

    Attributes:
        entries: Its predecessors, sorted by epoch.
        progress: What lets it go on.
        history: Each whole epoch that the callback saw, in order, whether it is kept or not.
    """

    entries: list[Entry]
    progress: Progress
    history: list[TrainedEpoch]

    @classmethod
    def empty(cls) -> Self:
        """Returns one that has not begun."""
        return cls([], Progress(), [])

    @property
    def sound(self) -> list[Entry]:
        """The entries at which training had not diverged, or all if it had at each."""
        return [entry for entry in self.entries if entry.finite] or self.entries


@dataclasses.dataclass
class Manifest:
    """A store's contents: runs of one network, by number. The user's own is always among them."""

    weights: list[WeightSpec]
    blocks: Blocks
    runs: dict[int, StoredRun]

    @classmethod
    def empty(cls, model: keras.Model, blocks: BlockSpec = None) -> Self:
        """Returns that of a new store for `model`."""
        return cls(_weight_specs(model), find_blocks(model, blocks), {OWN_RUN: StoredRun.empty()})

    @property
    def own_run(self) -> StoredRun:
        """The user's."""
        return self.runs[OWN_RUN]

    @property
    def entries(self) -> list[Entry]:
        """Those of the user's own run."""
        return self.own_run.entries

    @property
    def progress(self) -> Progress:
        """That of the user's own run."""
        return self.own_run.progress

    @property
    def files(self) -> set[str]:
        """The names of the files that hold the predecessors of all runs."""
        return {name for run in self.runs.values() for entry in run.entries for name in entry.files}

    def with_run(self, number: int, run: StoredRun) -> Self:
        """Returns a manifest in which one run is new or replaced."""
        return dataclasses.replace(self, runs=self.runs | {number: run})

    def tensor_names(self) -> dict[int, str]:
        """Returns the name that each weight has in those files."""
        return {i: f"{block}/{i}" for block, indices in self.blocks.items() for i in indices}

    def mismatch(self, model: keras.Model) -> str | None:
        """Says how the model's weights differ from the stored ones, if they do."""
        for stored, own in zip(self.weights, _weight_specs(model), strict=False):
            if (stored.shape, stored.dtype) != (own.shape, own.dtype):
                return (
                    f"the model's variable {own.label!r} is {own.dtype} {tuple(own.shape)}, but "
                    f"the stored {stored.label!r} is {stored.dtype} {tuple(stored.shape)}"
                )
        if len(model.weights) != len(self.weights):
            return f"the model has {len(model.weights)} variables and the store {len(self.weights)}"
        return None


def best_epochs(entries: list[Entry]) -> dict[str, float]:
    """Returns the best epochs by the validation "loss" and "error" that `fit` logged, if any."""
    names = dict.fromkeys(name for entry in entries for name in entry.logs)
    accuracy = [n for n in names if n.endswith(("accuracy", "_acc")) and "top" not in n]
    best = {}
    for criterion, name, sign in [
        ("loss", "val_loss", 1),
        *(("error", n, -1) for n in accuracy[:1]),
    ]:
        scores = {entry.epoch: sign * entry.logs[name] for entry in entries if name in entry.logs}
        if scores:
            best[criterion] = min(scores, key=scores.__getitem__)
    return best


def read_manifest(folder: Path) -> Manifest | None:
    """Reads a folder's manifest, trusting nothing in it. Returns None where there is none."""
    finish_write(folder)  # After Ctrl-C in `fit`, its last write may be under way.
    path = folder / MANIFEST_NAME
    require_plain(path)
    if not path.exists():
        return None
    if path.stat().st_size > _MAX_BYTES:
        raise damaged(repr(str(path)), f"expected at most {_MAX_BYTES:,} bytes")
    manifest = read_versioned(path, FORMAT_VERSION, _parse, repr(str(path)))
    for name in manifest.files:
        require_plain(folder / name)
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Replaces a folder's manifest in one step."""
    fields = {"format_version": FORMAT_VERSION, **vars(manifest)}
    # Every number is finite, so msgspec can write it, which holds training up least.
    text = msgspec.json.encode(fields, enc_hook=to_builtins)
    if len(text) > _MAX_BYTES:
        raise OSError(f"The manifest would pass {_MAX_BYTES:,} bytes. Keep fewer predecessors.")
    with replacing(folder / MANIFEST_NAME) as path:
        path.write_bytes(text)


def _weight_specs(model: keras.Model) -> list[WeightSpec]:
    return [
        WeightSpec(label, list(weight.shape), weight.dtype)
        for label, weight in zip(weight_labels(model), model.weights, strict=True)
    ]


def _parse(fields: dict[str, Any], version: int) -> Manifest:
    # The dataclasses' annotations are the schema.
    fields = from_version_1(fields) if version == 1 else fields
    manifest = msgspec.convert(fields, Manifest, str_keys=True)
    weights = manifest.weights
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
    _expect(OWN_RUN in manifest.runs and _are_counts(manifest.runs), "`runs` numbered from 0")
    for run in manifest.runs.values():
        _check_run(run, len(weights))
        run.entries.sort(key=lambda entry: entry.epoch)
    return manifest


def _check_run(run: StoredRun, num_weights: int) -> None:
    entries, progress = run.entries, run.progress
    for entry in entries:
        _check_entry(entry, num_weights)
    _expect(len({entry.epoch for entry in entries}) == len(entries), "each `epoch` once")
    counts = [progress.offset, progress.start, progress.end, progress.steps or 0]
    _expect(_are_counts(counts) and progress.steps != 0, "epochs and `steps` in `progress`")
    _expect(progress.start < max(progress.end, 1), "a `start` before the `end`")
    epochs = [trained.epoch for trained in run.history]
    _expect(_are_counts(epochs) and epochs == sorted(set(epochs)), "a `history` in order")
    numbers = (value for trained in run.history for value in trained if isinstance(value, float))
    _expect(all(map(math.isfinite, numbers)), "finite numbers in the `history`")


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
