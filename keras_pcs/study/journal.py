"""Every candidate's record, written as it ends, and the weights of each stage's best."""

import contextlib
import errno
import itertools
import json
import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors

from keras_pcs.predecessors.fingerprints import fingerprint
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.storage.files import (
    PARTIAL_PREFIX,
    FolderLock,
    PathLike,
    local_folder,
    remove,
    replacing,
    require_plain_tree,
)
from keras_pcs.storage.tensor_files import park_tensors, write_tensors
from keras_pcs.study.identity import Identity, key_and_rate
from keras_pcs.study.journal_migration import may_lack_weights, restamped
from keras_pcs.study.records import Record, decode_line, encode_line

FORMAT_VERSION = 3

# Relative to a probe's norm. A network in half precision differs much between devices.
_TOLERANCES = {"model": 0.03, "objective": 1e-4, "loss": 1e-4, "split": 0}
# A device computes a schedule's rate, so its last digits differ between machines.
_RATE_TOLERANCE = 1e-4
_MALFORMED = (AttributeError, KeyError, RecursionError, TypeError, ValueError)


class Journal:
    """One search's folder in `root`, locked while it is open. `docs/formats.md` describes it."""

    def __init__(self, root: Path, identity: Identity) -> None:
        for folder, known_as in _folders(root, identity):
            self.folder = folder
            require_plain_tree(self.folder)  # It may have come with a stranger's store.
            header = self.folder / "settings.json"
            if (version := _version(header, known_as)) is not None:
                break
        self._lines = self.folder / "records.jsonl"
        with self._writing(), contextlib.ExitStack() as undo:
            self._lock = undo.enter_context(FolderLock(self.folder))
            if version != FORMAT_VERSION:
                fields = {
                    "format_version": FORMAT_VERSION,
                    "settings": identity.settings,
                    "probes": identity.probes,
                }
                with replacing(header) as path:
                    path.write_text(json.dumps(fields, indent=1), encoding="utf-8")
            stored = self._read()
            self._records = [restamped(record, identity.settings) for record in stored]
            self._weightless = {
                id(record)
                for record, old in zip(self._records, stored, strict=True)
                if may_lack_weights(old) and not self._path(record).exists()
            }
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
                if record.stamp == unbroken[record.kind]:
                    found.append(record)
                else:
                    del unbroken[record.kind]
        return found[::-1]

    def leader(self, records: Sequence[Record]) -> Record | None:
        """Returns the best of some records that was scored in full. The first of equals wins."""
        ranked = [r for r in records if np.isfinite(r.standing) and id(r) not in self._weightless]
        return min(ranked, key=lambda record: record.standing, default=None)

    def append(self, record: Record, arrays: Mapping[int, np.ndarray]) -> None:
        """Adds a record. Its arrays are read and kept only if it is its stage's best so far."""
        rivals = self.current({record.kind: record.stamp})
        leads = self.leader([*rivals, record]) is record
        with self._writing():
            if leads:
                write_tensors(self._path(record), {str(i): value for i, value in arrays.items()})
            with self._lines.open("a", encoding="utf-8") as file:
                file.write(encode_line(record) + "\n")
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
            return [decode_line(line) for line in complete.splitlines()]
        except _MALFORMED as error:
            raise _damaged(self._lines, error) from None


def journal_root(store: Path | None, given: PathLike | None) -> Path | None:
    """Returns the folder that holds a store's journals, given the user's `journal_directory`."""
    if store is None:
        return _writable(local_folder(given)) if given else None
    if not given and (store / "searches").is_symlink():
        raise ValueError(
            f"{str(store / 'searches')!r} is a link, and nothing outside a store is opened. If you "
            "trust it, pass it as `journal_directory`."
        )
    return _writable(local_folder(given or store / "searches"))


def _writable(root: Path) -> Path:
    existing = next(folder for folder in (root, *root.parents) if folder.exists())
    if not os.access(existing, os.W_OK | os.X_OK):
        # No error yet: `evaluate`, and a tuner with a folder of its own, never write there.
        warnings.warn(
            f"{str(existing)!r} is read-only, so `search` will be unable to keep its journal. Pass "
            "a writable `journal_directory`.",
            stacklevel=5,
        )
    return root


def _folders(root: Path, identity: Identity) -> Iterator[tuple[Path, Identity]]:
    """Yields where the journal may be, and what it would be known by there.

    First come those with its settings, then such of an earlier format, then its own names in turn.
    """
    found: dict[bool, dict[Path, tuple[str, float]]] = {False: {}, True: {}}
    for header in root.glob("*/settings.json"):
        with contextlib.suppress(OSError, *_MALFORMED):  # Another search's faults are its own.
            require_plain_tree(header.parent)
            fields = json.loads(header.read_bytes())
            is_old = fields["format_version"] < FORMAT_VERSION
            found[is_old][header.parent] = key_and_rate(fields["settings"])
    yield from _alike(found[False], identity)
    if found[True] and identity.earlier:
        yield from _alike(found[True], identity.earlier(identity))
    name = fingerprint(sorted(identity.settings.items()))
    yield from ((root / f"{name}-{number}", identity) for number in itertools.count(1))


def _alike(found: dict[Path, tuple[str, float]], identity: Identity) -> list[tuple[Path, Identity]]:
    """Returns the folders with an identity's key and nearly its rate, the nearest first."""
    key, rate = key_and_rate(identity.settings)
    near = [
        (abs(other - rate), folder)
        for folder, (other_key, other) in found.items()
        if other_key == key and math.isclose(other, rate, rel_tol=_RATE_TOLERANCE)
    ]
    return [(folder, identity) for _, folder in sorted(near)]


def _version(header: Path, identity: Identity) -> int | None:
    """Returns a journal's format version, 0 if it is new, or None if it is another search's."""
    if not header.exists():
        return 0
    try:
        fields = json.loads(header.read_bytes())
        if (version := fields["format_version"]) <= FORMAT_VERSION:
            stored, probes = fields["probes"].items(), identity.probes
            agrees = all(_close(old, probes[name], _TOLERANCES[name]) for name, old in stored)
            # A journal keeps its folder when it is migrated, and that may be another search's name.
            is_own = key_and_rate(fields["settings"])[0] == identity.key
            return version if is_own and agrees else None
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
