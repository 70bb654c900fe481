"""Every candidate's record, written as it ends, and the weights of each stage's best."""

import contextlib
import dataclasses
import errno
import itertools
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors

from keras_pcs.predecessors.manifest import fingerprint
from keras_pcs.predecessors.tensors import park_tensors, write_tensors
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.storage.files import (
    PARTIAL_PREFIX,
    FolderLock,
    remove,
    replacing,
    require_plain_tree,
)
from keras_pcs.study.records import Record

FORMAT_VERSION = 2

# Version 1 stamped nothing. Its trials still count, and its other stages are redone.
_LASTING_KIND = "trial"
# Relative to a probe's norm. A network in half precision differs much between devices.
_TOLERANCES = {"model": 0.03, "objective": 1e-4, "loss": 1e-4, "split": 0}
# A device computes a schedule's rate, so its last digits differ between machines.
_RATE_TOLERANCE = 1e-4
_MALFORMED = (AttributeError, KeyError, RecursionError, TypeError, ValueError)


@dataclasses.dataclass(frozen=True)
class Identity:
    """What makes two calls the same search, so that one may resume the other's journal.

    Attributes:
        settings: Everything but a stage's own settings that decides a candidate's record, as JSON.
        probes: What the user's model and functions return for fixed arguments, since code cannot
            be compared. They need only be close, as they may come from other hardware.
    """

    settings: dict[str, Any]
    probes: Mapping[str, Sequence[float]]

    @property
    def key(self) -> str:
        """A name that is the same on every device."""
        return _key_and_rate(self.settings)[0]

    def extended(self, **settings: Any) -> Self:
        """Returns that of another driver of the same search."""
        return dataclasses.replace(self, settings=self.settings | settings)


class Journal:
    """One search's folder in `root`, locked while it is open. `docs/formats.md` describes it."""

    def __init__(self, root: Path, identity: Identity) -> None:
        for folder in _folders(root, identity):
            self.folder = folder
            require_plain_tree(self.folder)  # It may have come with a stranger's store.
            header = self.folder / "settings.json"
            if (version := _version(header, identity)) is not None:
                break
        self._lines = self.folder / "records.jsonl"
        with self._writing(), contextlib.ExitStack() as undo:
            self._lock = undo.enter_context(FolderLock(self.folder))
            if version != FORMAT_VERSION:
                fields = {"format_version": FORMAT_VERSION, **vars(identity)}
                with replacing(header) as path:
                    path.write_text(json.dumps(fields, indent=1), encoding="utf-8")
            self._records = self._read()
            self._tidy()
            undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def current(self, stamps: Mapping[str, Any]) -> list[Record]:
        """Returns, in order, the records of some kinds that came after the last stale one."""
        unbroken, found = dict(stamps), []
        for record in reversed(self._records):
            if record.kind in unbroken:
                lasting = record.stamp is None and record.kind == _LASTING_KIND
                if lasting or record.stamp == unbroken[record.kind]:
                    found.append(record)
                else:
                    del unbroken[record.kind]
        return found[::-1]

    def leader(self, records: Sequence[Record]) -> Record | None:
        """Returns the best of some records that was scored in full. The first of equals wins."""
        ranked = [record for record in records if np.isfinite(record.standing)]
        # Version 1 kept the weights of only one candidate.
        ranked = [record for record in ranked if record.stamp or self._path(record).exists()]
        return min(ranked, key=lambda record: record.standing, default=None)

    def append(self, record: Record, arrays: Mapping[int, np.ndarray]) -> None:
        """Adds a record. Its arrays are read and kept only if it is its stage's best so far."""
        rivals = self.current({record.kind: record.stamp})
        leads = self.leader([*rivals, record]) is record
        with self._writing():
            if leads:
                write_tensors(self._path(record), {str(i): value for i, value in arrays.items()})
            with self._lines.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record.to_json()) + "\n")
                file.flush()
                os.fsync(file.fileno())
        self._records.append(record)
        if leads:
            self._tidy()

    def arrays(self, leader: Record) -> ParkedWeights:
        """Returns a copy of the arrays that were kept with a stage's best record."""
        try:
            return park_tensors(self._path(leader))
        except (FileNotFoundError, ValueError, safetensors.SafetensorError) as error:
            raise _damaged(self._path(leader), error) from None

    def _path(self, record: Record) -> Path:
        lines = (line for line, other in enumerate(self._records) if other is record)
        return self.folder / f"best-{next(lines, len(self._records))}.safetensors"

    def _tidy(self) -> None:
        """Deletes the weights of earlier leaders, and those that a crash left without a record."""
        latest = {record.kind: record.stamp for record in self._records}
        leaders = (self.leader(self.current({kind: stamp})) for kind, stamp in latest.items())
        found = {*self.folder.glob("best-*"), *self.folder.glob(f"{PARTIAL_PREFIX}best-*")}
        for path in found - {self._path(leader) for leader in leaders if leader}:
            remove(path)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            denied = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
            remedy = "Allow writing there" if denied else "Make room there"
            raise OSError(
                f"Cannot write the search's journal in {str(self.folder)!r}: {error}. {remedy} "
                "and the same call resumes, or pass a writable `journal_directory`."
            ) from error

    def _read(self) -> list[Record]:
        self._lines.touch()
        complete, newline, _ = self._lines.read_bytes().rpartition(b"\n")
        os.truncate(self._lines, len(complete + newline))  # A crash may have left half a line.
        try:
            return [Record.from_json(json.loads(line)) for line in complete.splitlines()]
        except _MALFORMED as error:
            raise _damaged(self._lines, error) from None


def _key_and_rate(settings: Mapping[str, Any]) -> tuple[str, float]:
    """Parts the fine-tuning's rate, or 0 if it has no fixed one, from the other settings."""
    settings = json.loads(json.dumps(settings))
    optimizer = (settings.get("fine_tune") or {}).get("optimizer", {})
    fixed = isinstance(optimizer.get("learning_rate"), float)
    rate = optimizer.pop("learning_rate") if fixed else 0.0
    return fingerprint(sorted(settings.items())), rate


def _folders(root: Path, identity: Identity) -> Iterator[Path]:
    """Yields where the journal may be: those with nearly its rate, then its own names in turn."""
    key, rate = _key_and_rate(identity.settings)
    near = []
    for header in root.glob("*/settings.json") if rate else ():
        with contextlib.suppress(OSError, *_MALFORMED):  # Another search's faults are its own.
            require_plain_tree(header.parent)
            other_key, other = _key_and_rate(json.loads(header.read_bytes())["settings"])
            if other_key == key and math.isclose(other, rate, rel_tol=_RATE_TOLERANCE):
                near.append((abs(other - rate), header.parent))
    yield from (folder for _, folder in sorted(near))
    name = fingerprint(sorted(identity.settings.items()))
    yield from (root / f"{name}-{number}" for number in itertools.count(1))


def _version(header: Path, identity: Identity) -> int | None:
    """Returns a journal's format version, 0 if it is new, or None if it is another search's."""
    if not header.exists():
        return 0
    try:
        fields = json.loads(header.read_bytes())
        if (version := fields["format_version"]) <= FORMAT_VERSION:
            stored, probes = fields["probes"].items(), identity.probes
            agrees = all(_close(old, probes[name], _TOLERANCES[name]) for name, old in stored)
            return version if agrees else None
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
