"""The stores of a KerasTuner sweep: one for each trial, of which only the best are kept."""

import contextlib
import dataclasses
import inspect
import sys
import urllib.parse
from pathlib import Path
from typing import Any

import keras

from keras_pcs.predecessors.fingerprints import fingerprint, state_of
from keras_pcs.predecessors.manifest import MANIFEST_NAME, read_manifest
from keras_pcs.storage.files import FolderLock, remove

KEPT_TRIALS = 3


def is_tuner(value: Any) -> bool:
    """Tells whether `value` is one of KerasTuner's tuners, without importing that."""
    library = sys.modules.get("keras_tuner")
    return library is not None and isinstance(value, library.Tuner)


@dataclasses.dataclass(frozen=True)
class RunningTrial:
    """A trial that a tuner is about to train."""

    tuner: Any
    trial: Any

    @property
    def trial_id(self) -> str:
        """The tuner's name for it."""
        return self.trial.trial_id

    @classmethod
    def find(cls) -> "RunningTrial | None":
        """Looks among the callers. KerasTuner tells a callback nothing of its trial."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_code.co_name == "run_trial":
                tuner, trial = map(frame.f_locals.get, ("self", "trial"))
                if is_tuner(tuner) and hasattr(trial, "trial_id"):
                    return cls(tuner, trial)
        return None

    def sweep_folder(self, root: Path, overwrite: bool) -> Path:
        """Returns this sweep's folder. A project that was erased and begun again gets a new one."""
        project = fingerprint([str(Path(self.tuner.project_dir).resolve())])[:8]
        stem, number = root / f"sweep-{project}", 1
        while Path(f"{stem}-{number + 1}").exists():
            number += 1
        oracle, latest = self.tuner.oracle, Path(f"{stem}-{number}")
        if overwrite or any(t.status != "RUNNING" for t in oracle.get_best_trials(1)):
            return latest
        others = (trial_id for trial_id, _ in _stores(latest))
        is_ours = all(t != self.trial_id and _is_running(oracle, t) for t in others)
        return latest if is_ours else Path(f"{stem}-{number + 1}")

    def store(self, sweep: Path, execution: int) -> Path:
        """Returns where one execution's store goes."""
        return sweep / f"{_stem(self.trial_id)}-{execution}"

    def make_room(self, own: Path) -> None:
        """Deletes the stores of trials that have lost, and any earlier attempt's in `own`."""
        oracle = self.tuner.oracle
        kept = {self.trial_id, *(t.trial_id for t in oracle.get_best_trials(KEPT_TRIALS))}
        for trial_id, store in _stores(own.parent):
            if store == own or not (trial_id in kept or _is_running(oracle, trial_id)):
                # Another worker may be writing there, or deleting it too.
                with contextlib.suppress(OSError, RuntimeError), FolderLock(store):
                    remove(store)


def holds_sweep(root: Path) -> bool:
    """Tells whether the callback of some sweep was given this folder."""
    return any(root.glob("sweep-*/trial-*")) and not (root / MANIFEST_NAME).exists()


def store_of_trial(root: Path, trial_id: str | None, model: keras.Model) -> Path | None:
    """Returns the store of the run that passed through a trial's weights, if it has any past."""
    state, stem = state_of(model), "trial" if trial_id is None else _stem(trial_id)
    for folder in sorted(root.glob(f"sweep-*/{stem}-*")):
        manifest = read_manifest(folder)
        if manifest and manifest.entries[1:] and state in manifest.progress.states:
            return folder
    return None


def _stores(sweep: Path) -> list[tuple[str, Path]]:
    """Returns each store, after its trial's id."""
    folders = [manifest.parent for manifest in sweep.glob(f"trial-*/{MANIFEST_NAME}")]
    ids = (folder.name.removeprefix("trial-").rpartition("-")[0] for folder in folders)
    return list(zip(map(urllib.parse.unquote, ids), folders, strict=True))


def _stem(trial_id: str) -> str:
    return f"trial-{urllib.parse.quote(trial_id, safe='')}"


def _is_running(oracle: Any, trial_id: str) -> bool:
    try:
        return oracle.get_trial(trial_id).status == "RUNNING"
    except Exception:  # A local oracle and a chief have other errors for an unknown trial.
        return False
