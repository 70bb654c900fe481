"""The folder that the chief and its workers share: a search's journal, and KerasTuner's files."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import keras_tuner
from keras_tuner.engine.trial import Trial

from keras_pcs.predecessors.fingerprints import fingerprint
from keras_pcs.storage.files import remove, replacing, require_plain
from keras_pcs.study.identity import Identity
from keras_pcs.study.journal import Journal

# The chief takes a worker's lock for an instant, to see whether it is free.
_PATIENCE_SECONDS = 2


class Project:
    """One search's folder. Its locks end with their processes, and so show who is alive.

    Args:
        root: The folder that holds each search's own.
        identity: The journal's.
    """

    def __init__(self, root: Path, identity: Identity) -> None:
        self._open = lambda: Journal(root, identity)
        try:
            root.mkdir(parents=True, exist_ok=True)
            self._turn = _lock(root / f".pcs-lock-{identity.key}")
            with self.journal() as journal:
                self.folder = journal.folder
        except PermissionError as error:
            raise OSError(
                f"Cannot write the tuner's files in {str(root)!r}: {error}. Pass a writable "
                "`directory`."
            ) from error
        self._oracle_file = self.folder / "oracle.json"
        self._finish_file = self.folder / "finished.json"

    @contextlib.contextmanager
    def journal(self) -> Iterator[Journal]:
        """Opens the journal once no other process has it open."""
        with self._turn, self._open() as journal:
            yield journal

    def leading(self) -> contextlib.AbstractContextManager:
        """Claims the oracle's files, as the chief or as a tuner on its own."""
        refusal = f"Another tuner or chief is running the search in {str(self.folder)!r}."
        return _claim(self.folder / ".pcs-lock-chief", refusal)

    def working(self, tuner_id: str) -> contextlib.AbstractContextManager:
        """Shows the chief that a worker is alive."""
        refusal = f"Another worker is {tuner_id!r}. Give each its own `KERASTUNER_TUNER_ID`."
        return _claim(self._worker_file(tuner_id), refusal)

    def is_working(self, tuner_id: str) -> bool:
        """Whether that worker is alive, and has this very folder."""
        return _is_held(self._worker_file(tuner_id))

    def has_workers(self) -> bool:
        """Whether any worker is alive."""
        return any(map(_is_held, self.folder.glob(".pcs-lock-worker-*")))

    def finish(self, max_trials: int | None) -> None:
        """Tells workers that come too late not to wait for a chief."""
        _write(self._finish_file, {"max_trials": max_trials})

    def is_finished(self, max_trials: int | None) -> bool:
        """Whether the workers have run all the trials of this budget."""
        path = self._finish_file
        return path.exists() and json.loads(path.read_bytes()) == {"max_trials": max_trials}

    def clear(self) -> None:
        """Forgets every trial."""
        with self.leading(), self._turn:
            for path in self.folder.iterdir():
                if path.name != "settings.json" and not path.name.startswith(".pcs-lock"):
                    remove(path)

    def adopt(self, oracle: keras_tuner.Oracle) -> None:
        """Has the oracle write its files whole. KerasTuner writes in place, which a crash cuts."""
        oracle.save = lambda: _write(self._oracle_file, oracle.get_state())
        oracle._save_trial = lambda trial: _write(
            self.folder / f"trial_{trial.trial_id}" / "trial.json", trial.get_state()
        )

    def restore(self, oracle: keras_tuner.Oracle) -> None:
        """Gives the oracle what was saved, if anything. Unfinished trials will run first."""
        if self._oracle_file.exists():
            # KerasTuner takes the path for a pattern, and finds no trials in `run[1]`.
            for path in self.folder.glob("trial_*/trial.json"):
                trial = Trial.from_state(json.loads(path.read_bytes()))
                oracle.trials[trial.trial_id] = trial
            oracle.reload()
            # A crash between a new trial's file and the oracle's leaves a trial that nobody runs.
            oracle.trials = {trial_id: oracle.trials[trial_id] for trial_id in oracle.start_order}

    def _worker_file(self, tuner_id: str) -> Path:
        return self.folder / f".pcs-lock-worker-{fingerprint([tuner_id])}"


def _write(path: Path, state: dict[str, Any]) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(json.dumps(state), encoding="utf-8")


def _lock(path: Path) -> filelock.BaseFileLock:
    require_plain(path)
    return filelock.FileLock(path)


def _claim(path: Path, refusal: str) -> contextlib.AbstractContextManager:
    try:
        return _lock(path).acquire(timeout=_PATIENCE_SECONDS)
    except filelock.Timeout:
        raise RuntimeError(refusal) from None


def _is_held(path: Path) -> bool:
    if path.exists():
        try:
            with _lock(path).acquire(blocking=False):
                pass
        except filelock.Timeout:
            return True
    return False
