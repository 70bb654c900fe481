"""The folder of a search's further training, which several processes may share."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import msgspec

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.combination import OWN_RUN, Predecessor
from keras_pcs.predecessors.manifest import StoredRun, read_manifest
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.predecessors.writer import StoreWriter
from keras_pcs.stages.further.cycle import Cycle
from keras_pcs.storage.files import FolderLock, replacing
from keras_pcs.storage.json_files import read_versioned, to_text

FORMAT_VERSION = 1


@dataclasses.dataclass
class Account:
    """What `cycles.json` holds.

    Attributes:
        cycles: Those that were planned, in order.
        concluded: How many there were, each time that the best of them was searched and cooled.
        clock: The latest `max_seconds`, and the epochs that it came to.
    """

    cycles: list[Cycle] = dataclasses.field(default_factory=list)
    concluded: list[int] = dataclasses.field(default_factory=list)
    clock: tuple[float, float] | None = None
    format_version: int = FORMAT_VERSION


class Ledger:
    """A store of the cycles' predecessors, with their account. `docs/formats.md` describes it.

    Args:
        folder: It is made when something is first written.
        reader: That of the user's store, which is shown these runs too.
    """

    def __init__(self, folder: Path, reader: StoreReader) -> None:
        self.folder, self._reader, self._file = folder, reader, folder / "cycles.json"
        self._turn = filelock.FileLock(folder / ".pcs-lock-cycles")

    def read(self) -> Account:
        """Returns the account, and lets the reader see the predecessors of all that has ended."""
        account = Account()
        if self._file.exists():
            account = read_versioned(self._file, FORMAT_VERSION, _parse, repr(str(self._file)))
        self._reader.attach(self.folder)
        return account

    @contextlib.contextmanager
    def changing(self) -> Iterator[Account]:
        """Yields the account while no other process can change it, and then writes it."""
        self.folder.mkdir(exist_ok=True)
        with self._turn:
            yield (account := self.read())
            text = to_text(account, indent=1)
            if not self._file.exists() or self._file.read_text("utf-8") != text:
                with replacing(self._file) as path:
                    path.write_text(text, "utf-8")

    @contextlib.contextmanager
    def claiming(self, run: int) -> Iterator[bool]:
        """Tells whether this process may train a run. The claim ends with the process."""
        with contextlib.ExitStack() as stack:
            try:
                lock = filelock.FileLock(self.folder / f".pcs-lock-run-{run}")
                stack.enter_context(lock.acquire(blocking=False))
            except filelock.Timeout:
                is_ours = False
            else:
                is_ours = True
            yield is_ours

    def store(self, weights: Weights, predecessor: Predecessor) -> None:
        """Adds a predecessor."""
        empty = dataclasses.replace(self._reader.manifest, runs={OWN_RUN: StoredRun.empty()})
        with self._turn, FolderLock(self.folder) as lock:
            writer = StoreWriter(lock, read_manifest(self.folder) or empty)
            writer.add(weights, self._reader.constants, predecessor, resumable=False)

    def state_file(self, run: int) -> Path:
        """Returns where an unfinished cycle keeps what it needs in order to go on."""
        return self.folder / f"state-{run}.safetensors"


def _parse(fields: dict[str, Any], version: int) -> Account:
    account = msgspec.convert(fields, Account)
    for run, cycle in enumerate(account.cycles, 1):
        earlier = [cycle.start or OWN_RUN, cycle.partner, *(t for t in cycle.teachers if t > 0)]
        if not (0 < cycle.epochs < 1e9 and all(0 <= other < run for other in earlier)):
            raise ValueError(f"cycle {run} has no length, or builds on no earlier one")
    return account
