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
    trial_id: str

    @classmethod
    def find(cls) -> "RunningTrial | None":
        """Looks among the callers. KerasTuner tells a callback nothing of its trial."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_code.co_name == "run_trial":
                tuner, trial = map(frame.f_locals.get, ("self", "trial"))
                if is_tuner(tuner) and hasattr(trial, "trial_id"):
                    return cls(tuner, trial.trial_id)  # type: ignore[union-attr]
        return None

    def folder(self, root: Path, execution: int) -> Path:
        """Returns where its store goes. Each of the tuner's projects has a folder in `root`."""
        project = fingerprint([str(Path(self.tuner.project_dir).resolve())])[:8]
        return root / f"sweep-{project}" / f"{_stem(self.trial_id)}-{execution}"

    def make_room(self, own: Path) -> None:
        """Deletes the stores of trials that have lost, and what an erased project left in `own`."""
        oracle = self.tuner.oracle
        kept = {self.trial_id, *(t.trial_id for t in oracle.get_best_trials(KEPT_TRIALS))}
        for manifest in list(own.parent.glob(f"trial-*/{MANIFEST_NAME}")):
            store = manifest.parent
            trial_id = urllib.parse.unquote(store.name.removeprefix("trial-").rpartition("-")[0])
            if store == own or not (trial_id in kept or _is_running(oracle, trial_id)):
                # Another worker may be writing there, or deleting it too.
                with contextlib.suppress(OSError, RuntimeError), FolderLock(store):
                    remove(store)


def holds_sweep(root: Path) -> bool:
    """Tells whether the callback of some sweep was given this folder."""
    return any(root.glob("sweep-*"))


def store_of_trial(root: Path, trial_id: str, model: keras.Model) -> Path | None:
    """Returns the store of the run that passed through a trial's weights, if it was kept."""
    state = state_of(model)
    for folder in sorted(root.glob(f"sweep-*/{_stem(trial_id)}-*")):
        manifest = read_manifest(folder)
        if manifest and manifest.entries and state in manifest.progress.states:
            return folder
    return None


def _stem(trial_id: str) -> str:
    return f"trial-{urllib.parse.quote(trial_id, safe='')}"


def _is_running(oracle: Any, trial_id: str) -> bool:
    try:
        return oracle.get_trial(trial_id).status == "RUNNING"
    except Exception:  # A local oracle and a chief have other errors for an unknown trial.
        return False
