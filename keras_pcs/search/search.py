"""Predecessor Combination Search."""

import math
import numbers
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import keras

from keras_pcs.calibration.scaling import check_method, warn_if_at_bound
from keras_pcs.data.identity import check_overlap, overlaps
from keras_pcs.data.reading import open_held_out, open_training
from keras_pcs.evaluation.evaluator import Evaluator
from keras_pcs.evaluation.fine_tuning import FineTuner, FineTuning
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.working import WorkingModel
from keras_pcs.models.blocks import BlockSpec, find_blocks
from keras_pcs.models.parking import ParkedWeights
from keras_pcs.models.preprocessing import preprocessing_of
from keras_pcs.predecessors.files import PathLike, local_folder
from keras_pcs.predecessors.reader import Combination, StoreReader
from keras_pcs.predecessors.writer import state_of
from keras_pcs.report.comparison import Comparison
from keras_pcs.search import identity
from keras_pcs.search.baselines import run_baselines
from keras_pcs.search.blend import Blend
from keras_pcs.search.holdout import split_holdout, warn_if_few
from keras_pcs.search.journal import Journal
from keras_pcs.search.objectives import ObjectiveSpec, read_objective
from keras_pcs.search.result import SearchResult
from keras_pcs.search.trial import Kind, Record, Scorer, Trial
from keras_pcs.search.trials import run_finalist, run_trial, run_trials, space_of
from keras_pcs.search.verdict import Verdict
from keras_pcs.strategies import GumbelSearch
from keras_pcs.strategies.base import Space, Strategy

USUAL_TRIALS = 30
_USUAL_CACHE_BYTES = 2**30


class PredecessorCombinationSearch:
    """Finds the mix of a model's stored epochs that is accurate and calibrated.

    Example:

    ```python
    result = keras_pcs.PredecessorCombinationSearch(
        model, "run", train_data=(x, y), validation_data=(x_val, y_val)
    ).search()
    print(result.summary())
    result.model.save("calibrated.keras")
    ```

    Args:
        model: The trained classifier. Neither it nor its optimizer is changed.
        directory: The folder of its predecessors.
        train_data: What it was trained on: `(x, y)`, `(x, y, sample_weight)`, or a
            `tf.data.Dataset`, `PyDataset` or `DataLoader` of such batches.
        validation_data: Samples that it was not trained on, in any of those forms.
        objective: `objectives.NLL()` by default, `objectives.ErrorPlusECE()`, or a function
            `(y_true, probabilities, sample_weight) -> float`. Lower is better.
        strategy: `strategies.GumbelSearch()` by default, or `strategies.RandomSearch()`.
        fine_tune: `"auto"` screens each trial with one short forward pass and fine-tunes the
            best if it can still win. A `FineTuning` fine-tunes every trial. None never trains a
            weight.
        blend: Whether to go on from the trials to a learned mean of each weight's predecessors.
        calibration: A `method` of `fit_calibration`, or None.
        blocks: As for `PredecessorCheckpoint`. By default, the store's.
        output: The name or position of the output to calibrate, where there are several.
        from_logits: Whether that output is logits. By default the model shows it.
        holdout: The samples that decide between the winner and `model`: a fraction of
            `validation_data`, other data, or None. `"auto"` is a fifth, given 100 or more.
        batch_size: For arrays. By default it is inferred from training, or else 32.
        validation_steps: How many batches of `validation_data` to use.
        journal_directory: Where searches are recorded. By default, `searches` in `directory`.
        cache_bytes: The device memory that predecessors and inputs may fill. By default, 1 GiB.
        seed: Decides the holdout, the proposals and the fine-tuning.
    """

    def __init__(
        self,
        model: keras.Model,
        directory: PathLike,
        *,
        train_data: Any,
        validation_data: Any,
        objective: ObjectiveSpec = None,
        strategy: Strategy | None = None,
        fine_tune: FineTuning | Literal["auto"] | None = "auto",
        blend: bool = True,
        calibration: str | None = "auto",
        blocks: BlockSpec = None,
        output: str | int | None = None,
        from_logits: bool | None = None,
        holdout: Any = "auto",
        batch_size: int | None = None,
        validation_steps: int | None = None,
        journal_directory: PathLike | None = None,
        cache_bytes: int | None = None,
        seed: int = 0,
    ) -> None:
        check_method(calibration)
        _check_counts(1, batch_size=batch_size, validation_steps=validation_steps)
        _check_counts(0, cache_bytes=cache_bytes, seed=seed)
        if seed is None:
            raise ValueError("`seed` must be an integer, so that the search can resume.")
        self._scorer = Scorer(read_objective(objective), calibration)
        self._strategy = _read_strategy(strategy)
        tuning = _read_fine_tune(fine_tune)
        self._screened = fine_tune == "auto"
        folder = local_folder(directory)
        self._journals = _journal_root(folder, journal_directory)
        reader = StoreReader(folder, model)
        if len(reader.constants) == len(model.weights):
            raise ValueError(
                f"{str(folder)!r} holds just one set of weights, so there is nothing to combine. "
                "Store more epochs, or use `keras_pcs.calibrate`."
            )

        steps = tuning.steps_per_epoch if tuning else None
        self._prepare = prepare = preprocessing_of(model)
        training = open_training(
            train_data, batch_size, steps, reader.manifest.progress.steps, prepare
        )
        working = WorkingModel(
            model,
            training.first.x,
            output=output,
            from_logits=from_logits,
            constants=reader.constants,
        )
        batch_size = batch_size or training.batch_size
        validation = open_held_out(
            validation_data, "validation_data", batch_size, validation_steps, prepare
        )
        self._training_inputs, training_name = training.identify()
        self._validation_inputs = validation.inputs
        self._validation = Samples.read(validation.table, working.head, "validation_data")
        samples, self._holdout, fraction = split_holdout(
            self._validation,
            validation.inputs,
            holdout,
            working.head,
            self._training_inputs,
            seed,
            prepare,
        )
        check_overlap(validation.inputs, self._training_inputs, "validation_data", "train_data")
        warn_if_few(self._validation, working.head.num_classes)
        self._before, state = ParkedWeights.of(model), state_of(model)
        if state not in reader.manifest.progress.states:
            warnings.warn(
                f"The model's weights are none of those stored in {str(folder)!r}: it was trained "
                "on without the callback, or never loaded. The search goes on, and compares its "
                "result with the model as it is.",
                stacklevel=2,
            )

        tuner = FineTuner(working, tuning, training, seed) if tuning else None
        grouping = reader.manifest.blocks if blocks is None else find_blocks(model, blocks)
        cache_bytes = _USUAL_CACHE_BYTES if cache_bytes is None else cache_bytes
        self._evaluator = evaluator = Evaluator(
            working, reader, grouping, training, samples, tuner, cache_bytes, seed
        )
        self._blend = (
            Blend(evaluator, self._scorer, cache_bytes, tuner is not None) if blend else None
        )
        minimised = self._scorer.objective
        self._settings = {
            **identity.describe_network(evaluator),
            "model": state,
            "train_data": training_name,
            "validation_data": validation.name,
            "holdout": fraction,
            "batch_sizes": [training.batch_size, samples.table.batch_size],
            "objective": [minimised.term_weights, minimised.calibrated],
            "strategy": identity.describe_strategy(self._strategy),
            "screened": self._screened,
            "fine_tune": identity.describe_fine_tuning(tuner) if tuner else None,
            "blend": bool(blend),
            "calibration": calibration,
            "seed": int(seed),
        }
        self._probes = {
            "model": identity.probe_model(evaluator),
            "objective": identity.probe_objective(minimised, evaluator),
            "loss": identity.probe_loss(tuner.loss, working.head, training) if tuner else [],
        }

    def search(
        self, num_trials: int | None = None, *, max_seconds: float | None = None, verbose: int = 1
    ) -> SearchResult:
        """Scores the free baselines, runs the trials, blends, and lets the holdout decide.

        Every candidate is recorded as it ends. After Ctrl-C or a crash, the same call resumes.

        Args:
            num_trials: How many trials in all, counting those of earlier calls. By default 30, or
                as many as `max_seconds` allows. 0 skips them.
            max_seconds: No trial starts later than this into the call. The other stages still run.
            verbose: 0 is silent.
        """
        _check_counts(0, num_trials=num_trials)
        if max_seconds is not None and not 0 <= max_seconds < math.inf:
            raise ValueError(f"`max_seconds` must be zero or more. Received: {max_seconds!r}.")
        deadline = time.monotonic() + (math.inf if max_seconds is None else max_seconds)
        usual = USUAL_TRIALS if max_seconds is None else math.inf
        with self._open_journal() as journal:

            def trials() -> None:
                run_trials(
                    self._evaluator,
                    self._scorer,
                    journal,
                    self._strategy,
                    num_trials=usual if num_trials is None else num_trials,
                    deadline=deadline,
                    screened=self._screened,
                    verbose=bool(verbose),
                )

            return self._run_stages(journal, trials, verbose)

    def evaluate(self, combination: Combination) -> Trial:
        """Runs one full trial, which is not recorded.

        Args:
            combination: As for `PredecessorStore.load_into`. What it omits takes the last epoch.
        """
        return run_trial(self._evaluator, self._scorer, combination, screened=False).trial

    def _space(self) -> Space:
        return space_of(self._evaluator, self._scorer)

    def _run_trial(self, combination: Combination) -> Record:
        """Screens or fine-tunes, as the settings say. The working model keeps the weights."""
        return run_trial(self._evaluator, self._scorer, combination, screened=self._screened)

    def _open_journal(self, **extra_settings: Any) -> Journal:
        return Journal(self._journals, self._settings | extra_settings, self._probes)

    def _run_stages(
        self, journal: Journal, trials: Callable[[], None], verbose: int
    ) -> SearchResult:
        """Runs the four stages. `trials` is the second, and appends its records to `journal`."""
        evaluator, scorer, blend = self._evaluator, self._scorer, self._blend
        say = print if verbose else lambda text: None
        lacking = blend and not journal.of_kind(Kind.BLEND) and blend.obstacle
        notes = [f"There was no blend: {lacking}."] if lacking else []
        try:
            say("Scoring your model, early stopping and the plain average.")
            run_baselines(evaluator, scorer, journal, self._before)
            trials()
            evaluator.cache.clear()  # The blend fills the same room.
            if blend and not blend.obstacle:
                say("Blending the predecessors.")
                blend.run(journal)
            run_finalist(evaluator, scorer, journal)
            evaluator.cache.clear()
        except KeyboardInterrupt:
            say(f"Interrupted. What was finished is in {journal.folder}; the same call resumes.")
            raise
        verdict = Verdict(
            evaluator, scorer, journal, self._before, self._holdout, self._validation, notes
        )
        warn_if_at_bound(verdict.calibration)

        def compare(data: Any) -> Comparison:
            other = open_held_out(
                data, "data", evaluator.samples.table.batch_size, prepare=self._prepare
            )
            seen = (self._training_inputs, self._validation_inputs)
            independent = not any(overlaps(other.inputs, inputs) for inputs in seen)
            samples = Samples.read(other.table, evaluator.working.head, "data")
            return verdict.compare(samples, independent=independent)

        records = journal.of_kind(Kind.TRIAL, Kind.FINALIST)
        return SearchResult(verdict, [record.trial for record in records], compare)


def _journal_root(store: Path, given: PathLike | None) -> Path:
    if not given and (store / "searches").is_symlink():
        raise ValueError(
            f"{str(store / 'searches')!r} is a link, and nothing outside a store is opened. If you "
            "trust it, pass it as `journal_directory`."
        )
    return local_folder(given or store / "searches")


def _read_strategy(strategy: Strategy | None) -> Strategy:
    if strategy is not None and not isinstance(strategy, Strategy):
        raise TypeError(
            "`strategy` must be `strategies.GumbelSearch()` or `strategies.RandomSearch()`. "
            f"Received: {strategy!r}."
        )
    return strategy or GumbelSearch()


def _read_fine_tune(fine_tune: Any) -> FineTuning | None:
    if fine_tune is None or isinstance(fine_tune, FineTuning):
        return fine_tune
    if fine_tune != "auto":
        raise TypeError(
            f'`fine_tune` must be "auto", a `FineTuning` or None. Received: {fine_tune!r}.'
        )
    return FineTuning()


def _check_counts(least: int, **values: int | None) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, numbers.Integral) and value >= least):
            raise ValueError(f"`{name}` must be an integer, {least} or more. Received: {value!r}.")
