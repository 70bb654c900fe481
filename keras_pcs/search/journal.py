"""Every candidate's record, written as it ends, and the weights of the best."""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.files import (
    PARTIAL_PREFIX,
    FolderLock,
    remove,
    replacing,
    require_plain_tree,
)
from keras_pcs.predecessors.manifest import fingerprint
from keras_pcs.predecessors.tensors import write_tensors
from keras_pcs.search.trial import Kind, Record

FORMAT_VERSION = 1

Probes = Mapping[str, Sequence[float]]

# Relative to a probe's norm. A network in half precision differs much between devices.
_TOLERANCES = {"model": 0.03, "objective": 1e-4, "loss": 1e-4}
_MALFORMED = (AttributeError, KeyError, RecursionError, TypeError, ValueError)


class Journal:
    """The folder of one search, locked while it is open. `docs/formats.md` describes it.

    Args:
        root: The folder that holds each search's own.
        settings: Everything that decides a candidate's record, as JSON.
        probes: What the user's model and functions return for fixed arguments, since code cannot
            be compared. They need only be close, as they may come from other hardware.
    """

    def __init__(self, root: Path, settings: dict[str, Any], probes: Probes) -> None:
        key = fingerprint(sorted(settings.items()))
        for number in itertools.count(1):
            self.folder = root / f"{key}-{number}"
            require_plain_tree(self.folder)  # It may have come with a stranger's store.
            header = self.folder / "settings.json"
            if not header.exists() or _agrees(header, probes):
                break
        self._lines = self.folder / "records.jsonl"
        with self._writing(), contextlib.ExitStack() as undo:
            self._lock = undo.enter_context(FolderLock(self.folder))
            if not header.exists():
                fields = {"format_version": FORMAT_VERSION, "settings": settings, "probes": probes}
                with replacing(header) as path:
                    path.write_text(json.dumps(fields, indent=1), encoding="utf-8")
            self.records = self._read()
            self._tidy()
            undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    @property
    def best(self) -> Record | None:
        """The best candidate that was scored in full. The first of equals wins."""
        ranked = [record for record in self.records if np.isfinite(record.standing)]
        return min(ranked, key=lambda record: record.standing, default=None)

    def of_kind(self, *kinds: Kind) -> list[Record]:
        """Returns the records of some kinds of candidate."""
        return [record for record in self.records if record.kind in kinds]

    def append(self, record: Record, weights: Callable[[], Weights] | None) -> None:
        """Adds a record. Any weights are fetched and kept only if it is the best so far."""
        best = self.best
        improves = record.standing < (np.inf if best is None else best.standing)
        with self._writing():
            if improves and weights:
                tensors = {str(index): value for index, value in weights().items()}
                write_tensors(self._weights_path(len(self.records)), tensors)
            with self._lines.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record.to_json()) + "\n")
                file.flush()
                os.fsync(file.fileno())
        self.records.append(record)
        if improves:
            self._tidy()

    def best_weights(self) -> Weights:
        """Reads the weights of `best`."""
        path = self._best_path()
        try:
            return {int(name): value for name, value in safetensors.numpy.load_file(path).items()}
        except (OSError, safetensors.SafetensorError) as error:
            raise _damaged(path, error) from None

    def _weights_path(self, line: int) -> Path:
        return self.folder / f"best-{line}.safetensors"

    def _best_path(self) -> Path:
        best = self.best
        return self._weights_path(next((i for i, r in enumerate(self.records) if r is best), -1))

    def _tidy(self) -> None:
        """Deletes the weights of earlier leaders, and those that a crash left without a record."""
        found = {*self.folder.glob("best-*"), *self.folder.glob(f"{PARTIAL_PREFIX}best-*")}
        for path in found - {self._best_path()}:
            remove(path)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                f"Cannot write the search's journal in {str(self.folder)!r}: {error}. Make room "
                "there and the same call resumes, or pass a writable `journal_directory`."
            ) from error

    def _read(self) -> list[Record]:
        self._lines.touch()
        complete, newline, _ = self._lines.read_bytes().rpartition(b"\n")
        os.truncate(self._lines, len(complete + newline))  # A crash may have left half a line.
        try:
            return [Record.from_json(json.loads(line)) for line in complete.splitlines()]
        except _MALFORMED as error:
            raise _damaged(self._lines, error) from None


def _agrees(header: Path, probes: Probes) -> bool:
    try:
        fields = json.loads(header.read_bytes())
        if (version := fields["format_version"]) <= FORMAT_VERSION:
            stored = fields["probes"].items()
            return all(_close(old, probes[name], _TOLERANCES[name]) for name, old in stored)
    except _MALFORMED as error:
        raise _damaged(header, error) from None
    raise ValueError(
        f"{str(header)!r} has format version {version}, and this keras-pcs reads up to "
        f"version {FORMAT_VERSION}. Upgrade keras-pcs."
    )


def _close(stored: Sequence[float], own: Sequence[float], tolerance: float) -> bool:
    old, new = (np.nan_to_num(np.array(v, float), posinf=0, neginf=0) for v in (stored, own))
    limit = tolerance * np.linalg.norm(old) + 1e-6
    return old.shape == new.shape and bool(np.linalg.norm(old - new) <= limit)


def _damaged(path: Path, error: Exception) -> ValueError:
    return ValueError(
        f"{str(path)!r} is missing or damaged ({error}). Delete the folder that it is in, and the "
        "search starts again. The predecessors are not affected."
    )
