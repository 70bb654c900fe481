"""What keeps a chief going when workers die, or when it is itself restarted."""

import time
from typing import Any

import keras_tuner
from keras_tuner.engine.trial import Trial, TrialStatus

from keras_pcs.tuner.project import Project

POLL_SECONDS = 0.1


class Supervisor:
    """Stands in for any oracle before KerasTuner's server, which waits for a dead worker for ever.

    Attributes:
        error: What the oracle raised. The server would pass it to one worker and wait on.
    """

    def __init__(self, oracle: keras_tuner.Oracle, project: Project) -> None:
        self._oracle, self._project = oracle, project
        self._stopping = False
        self.error: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._oracle, name)

    def create_trial(self, tuner_id: str) -> Trial:
        """Takes back the trials of dead workers, then answers a live one."""
        if not self._project.is_working(tuner_id):
            raise ValueError(
                f"Worker {tuner_id!r} is not in the chief's folder, {str(self._project.folder)!r}. "
                "All processes need the same model, data and settings, and one shared folder on a "
                "file system whose locks hold between machines."
            )
        for owner, trial in list(self._oracle.ongoing_trials.items()):
            if not self._project.is_working(owner):
                trial.status, trial.message = TrialStatus.INVALID, f"Worker {owner!r} died."
                self.end_trial(trial)
        try:
            if not self._stopping:
                trial = self._oracle.create_trial(tuner_id)
                if trial.status != TrialStatus.STOPPED:
                    return trial
                if self._oracle.ongoing_trials:
                    # The worker stays, to take over if another dies in one of the last trials.
                    return Trial(keras_tuner.HyperParameters(), status=TrialStatus.IDLE)
                self._project.finish(self._oracle.max_trials)
        except Exception as error:
            self.error = error
        self._stopping = True
        return Trial(keras_tuner.HyperParameters(), status=TrialStatus.STOPPED)

    def update_trial(self, trial_id: str, metrics: dict[str, float], step: int = 0) -> Trial:
        """Takes a trial's figures."""
        if self._is_ongoing(trial_id):
            self._oracle.update_trial(trial_id, metrics, step=step)
        return self._oracle.get_trial(trial_id)

    def end_trial(self, trial: Trial) -> None:
        """Ends a trial."""
        if self._stopping or not self._is_ongoing(trial.trial_id):
            return
        try:
            self._oracle.end_trial(trial)
            self._oracle.save()  # Its own save still has the trial as ongoing.
        except Exception as error:
            self.error, self._stopping = error, True

    @property
    def ongoing_trials(self) -> dict[str, Trial]:
        """None, once every worker has left.

        The server reads this and `tuner_ids` when it has told a worker to stop. Given anything but
        two empty answers, it would sleep for 20 seconds.
        """
        while self._project.has_workers():
            time.sleep(POLL_SECONDS)
        return {}

    @property
    def tuner_ids(self) -> set[str]:
        """None: `ongoing_trials` has waited for them."""
        return set()

    def _is_ongoing(self, trial_id: str) -> bool:
        # A restarted chief hands out again what was running. Reports on the first run can be
        # dropped, because the second finds its record in the journal.
        return any(trial.trial_id == trial_id for trial in self._oracle.ongoing_trials.values())
