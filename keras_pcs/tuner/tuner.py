"""The KerasTuner tuner that runs a search's trials."""

import functools
import numbers
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import grpc
import keras
import keras_tuner
from keras_tuner.engine.trial import Trial, TrialStatus

from keras_pcs.search.clock import Clock
from keras_pcs.search.result import SearchResult
from keras_pcs.search.runner import conclude, plan_of
from keras_pcs.search.search import PredecessorCombinationSearch, study_of
from keras_pcs.stages.plan import USUAL_TRIALS, Budget
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.storage.files import PathLike, local_folder
from keras_pcs.study.journal import Journal
from keras_pcs.study.proposals import Picks, completed
from keras_pcs.study.records import Record
from keras_pcs.study.settings import check_amounts
from keras_pcs.study.study import Study
from keras_pcs.tuner import boards, space
from keras_pcs.tuner.connecting import connect_directly
from keras_pcs.tuner.oracle import StrategyOracle
from keras_pcs.tuner.project import Project
from keras_pcs.tuner.supervisor import POLL_SECONDS, Supervisor


class PredecessorTuner(keras_tuner.Tuner):
    """Runs a search with KerasTuner choosing, spreading and reporting its trials.

    Each block is one hyperparameter, whose values are its epochs. With KerasTuner's environment
    variables set, the same script is a chief or one of its workers.

    Example:

    ```python
    search = keras_pcs.PredecessorCombinationSearch(
        model, "run", train_data=(x, y), validation_data=(x_val, y_val)
    )
    tuner = keras_pcs.tuner.PredecessorTuner(search, max_trials=100)
    result = tuner.search()
    tuner.results_summary()
    ```

    Args:
        search: The model, the data and every setting of the search.
        oracle: One of KerasTuner's, without an `objective`. By default the search's strategy.
        max_trials: How many trials in all, counting those of earlier calls. By default 30. An
            `oracle` has its own.
        directory: Where projects are kept. By default the search's `journal_directory`.
        project_name: A folder in `directory`. Within it, searches with other weights, data or
            settings have folders of their own.
        overwrite: Whether to forget this search's earlier trials, and not resume.
    """

    def __init__(
        self,
        search: PredecessorCombinationSearch,
        *,
        oracle: keras_tuner.Oracle | None = None,
        max_trials: int | None = None,
        directory: PathLike | None = None,
        project_name: str | None = None,
        overwrite: bool = False,
    ) -> None:
        if not isinstance(search, PredecessorCombinationSearch):
            raise TypeError(
                f"`search` must be a `PredecessorCombinationSearch`. Received: {search!r}."
            )
        self._distributed = "KERASTUNER_ORACLE_IP" in os.environ
        if overwrite and self._distributed:
            raise ValueError(
                "With a chief and workers, `overwrite=True` would let each process that starts "
                "erase the others' trials. Use a new `project_name`."
            )
        self._study = study = study_of(search)
        study.run.require_past("`PredecessorTuner`")
        self._plan = plan_of(study)
        trials = self._plan.require_trials()
        self._own_oracle = oracle = _read_oracle(oracle, max_trials, study, trials)
        space.tolerate_failures(oracle)
        space.declare(study.choices, oracle)
        values = [[block.name, list(block.values)] for block in oracle.get_space().space]
        identity = [type(oracle).__name__, oracle.objective.name, values]
        self._project = project = Project(
            local_folder(directory or study.journals) / (project_name or ""),
            study.identity.extended(oracle=identity),
        )
        if overwrite:
            project.clear()
        project.adopt(oracle)
        super().__init__(oracle, directory=project.folder.parent, project_name=project.folder.name)
        self.oracle: Any
        # A worker speaks to the chief during `search` only, since the chief does not outlast it.
        self._client = None if self.oracle is oracle else self.oracle
        self.oracle = oracle
        self._was_idle = False
        if self._client is None:
            self.reload()
        else:
            connect_directly(self._client)

    def search(
        self,
        *fit_args: Any,
        budget: float | None = None,
        callbacks: Iterable[keras.callbacks.Callback] | None = None,
        verbose: int = 1,
        **fit_kwargs: Any,
    ) -> SearchResult | None:
        """Runs the trials, then the other stages and the verdict.

        After Ctrl-C or a crash, the same call resumes.

        Args:
            *fit_args: Refused: the search already has the data.
            budget: As for `PredecessorCombinationSearch.search`. The trials count against it, and
                `max_trials` decides their number. The chief and the workers share the cycles.
            callbacks: A `keras.callbacks.TensorBoard`, to log each trial's epochs and figures.
            verbose: 0 is silent.
            **fit_kwargs: Refused likewise.

        Returns:
            The result, or None on a worker.
        """
        if fit_args or fit_kwargs:
            raise TypeError(
                "`search` takes only `budget`, `callbacks` and `verbose`. Give the data to "
                "`PredecessorCombinationSearch`, and `epochs` and the like to its `fine_tune`. "
                f"Received: {len(fit_args)} positional argument(s) and {list(fit_kwargs)}."
            )
        check_amounts(budget=budget)
        log_folders = boards.log_folders(callbacks)
        if self._client is not None:
            self._work(log_folders)
            self.reload()
            self._train_further(budget)
            return None
        with self._project.leading():
            self.reload()
            self.oracle.verbose = verbose
            if self._distributed:
                self._serve()
            else:
                self._run_loop(self.oracle, log_folders)
            # Workers write to the journal, so it is held only once the trials are in it.
            with self._opened():
                return conclude(self._study, Budget(0, budget), Clock(), verbose)

    def run_trial(self, trial: Trial, log_folders: Sequence[str] = ()) -> dict[str, float]:
        """Scores a trial's combination, unless the journal has it, and returns its figures."""
        try:
            record = self._record(self._combination(trial))
            metrics = {} if record.trial.failed else space.metrics_of(record)
            for folder in log_folders:
                boards.log_trial(folder, trial, metrics)
        except Exception as error:
            # KerasTuner would go on to the next trial, but a damaged store or a full disk is not
            # this combination's fault.
            raise _Abort(error) from None
        if record.trial.failed:
            raise keras_tuner.errors.FailedTrialError("Its predictions were not finite.")
        return metrics | {self.oracle.objective.name: record.trial.score}

    def load_model(self, trial: Trial) -> keras.Model:
        """Returns a trial's network, calibrated. Unless its weights were kept, it runs in full."""
        study, picks = self._study, self._combination(trial)
        with self._opened():
            leaders = study.leaders(Trials.kind, Finalist.kind)
            record = next((r for r in leaders if r.trial.combination == picks), None)
            kept = record and (study.candidate(record), record)
        candidate, record = kept or self._plan.trials.complete(study, picks, Trials.kind)
        if record.trial.failed:
            raise ValueError(f"Trial {trial.trial_id} diverges when run in full: {picks}.")
        blueprint = study.working.detached_blueprint()
        return blueprint.build(study.loader.weights(candidate), record.calibration)

    def get_best_models(self, num_models: int = 1) -> list[keras.Model]:
        """Returns the best trials' networks, calibrated. `result.model` weighs every stage."""
        return list(map(self.load_model, self._best_trials(num_models)))

    def get_best_hyperparameters(self, num_trials: int = 1) -> list[keras_tuner.HyperParameters]:
        """Returns the best trials' epochs, by block."""
        return [trial.hyperparameters for trial in self._best_trials(num_trials)]

    def pre_create_trial(self) -> None:
        """Pauses if the last request brought no trial. KerasTuner would ask again at once."""
        if self._was_idle:
            time.sleep(POLL_SECONDS)
        self._was_idle = True

    def on_trial_begin(self, trial: Trial) -> None:
        """Notes that the last request brought a trial."""
        self._was_idle = False

    def save(self) -> None:
        """Saves the oracle. A worker has none, and the tuner has no state of its own."""
        if self._client is None:
            self._own_oracle.save()

    def reload(self) -> None:
        """Reads the trials that have been saved."""
        self._project.restore(self._own_oracle)

    def _serve(self) -> None:
        if not self._project.is_finished(self.oracle.max_trials):
            supervisor = Supervisor(self.oracle, self._project)
            self._run_loop(supervisor, [])
            if supervisor.error:
                raise supervisor.error

    def _work(self, log_folders: list[str]) -> None:
        # The chief waits for whoever shows itself, so it cannot leave between these two lines.
        with self._project.working(self.tuner_id):
            while not self._project.is_finished(self.oracle.max_trials):
                try:
                    return self._run_loop(self._client, log_folders)
                except grpc.RpcError as error:
                    # A chief that dies in mid-answer may come back. The next request waits for it.
                    if error.code() != grpc.StatusCode.UNAVAILABLE:
                        raise RuntimeError(f"The chief gave no trial: {error.details()}") from None

    def _train_further(self, epochs: float | None) -> None:
        """Takes cycles beside the chief, which holds the journal. They need only its folder."""
        study, budget = self._study, Budget(0, epochs, trials_done=len(self.oracle.trials))
        planned = plan_of(study, budget)
        if planned.buys and planned.further and not planned.bought[0].skipped:
            study.journal_folder = self._project.folder
            planned.further.take_part(study)

    def _run_loop(self, oracle: Any, log_folders: list[str]) -> None:
        """Runs KerasTuner's own loop, or on the chief its server."""
        self.oracle = oracle
        try:
            super().search(log_folders)
        except _Abort as abort:
            error = abort.args[0]
            raise error from error.__cause__
        finally:
            self.oracle = self._own_oracle

    def _opened(self) -> AbstractContextManager[Journal]:
        return self._study.opened(self._plan.recipes, self._project.journal())

    def _record(self, picks: Picks) -> Record:
        study = self._study
        with self._opened():
            if known := _find(study, picks):
                return known
        attempt = self._plan.trials.attempt(study, picks)
        with self._opened():
            return _find(study, picks) or study.record(*attempt)  # Another worker may have run it.

    def _combination(self, trial: Trial) -> Picks:
        return completed(trial.hyperparameters.values, self._study.choices)

    def _best_trials(self, count: int) -> list[Trial]:
        # KerasTuner pads its list with trials that failed.
        trials = self.oracle.get_best_trials(count)
        return [trial for trial in trials if trial.status == TrialStatus.COMPLETED]


class _Abort(keras_tuner.errors.FatalError):
    """Carries an error out of KerasTuner's loop, which swallows any other kind."""


def _find(study: Study, picks: Picks) -> Record | None:
    return next((r for r in study.records(Trials.kind) if r.trial.combination == picks), None)


def _read_oracle(oracle: Any, max_trials: Any, study: Study, trials: Trials) -> keras_tuner.Oracle:
    if oracle is not None:
        if not isinstance(oracle, keras_tuner.Oracle):
            raise TypeError(
                "`oracle` must be a `keras_tuner.Oracle`, such as "
                "`keras_tuner.oracles.BayesianOptimizationOracle(max_trials=60)`. A strategy goes "
                f"to `PredecessorCombinationSearch`. Received: {oracle!r}."
            )
        if max_trials not in (None, oracle.max_trials):
            raise ValueError(
                f"The oracle has `max_trials={oracle.max_trials}`, so give that number to it "
                f"alone. Received: max_trials={max_trials!r}."
            )
        if oracle.trials:
            raise ValueError("This oracle has another tuner's trials. Make a new one.")
        return oracle
    if max_trials is not None and (not isinstance(max_trials, numbers.Integral) or max_trials < 1):
        raise ValueError(f"`max_trials` must be an integer, 1 or more. Received: {max_trials!r}.")
    start = functools.partial(trials.proposals, study)
    return StrategyOracle(
        start, len(study.settings.objective.term_weights), int(max_trials or USUAL_TRIALS)
    )
