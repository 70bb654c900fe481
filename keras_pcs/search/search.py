"""Predecessor Combination Search."""

import dataclasses
import math
import numbers
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any, Literal

from keras_pcs.calibration.fit.scaling import check_method
from keras_pcs.data.checks.groups import given_groups
from keras_pcs.data.reading import open_held_out, open_training
from keras_pcs.data.wrappers import unwrap
from keras_pcs.engine.cache import usual_cache_bytes
from keras_pcs.engine.fine_tuning import FineTuner, FineTuning
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.blocks import BlockSpec, find_blocks
from keras_pcs.models.heads.detect import Hints, OutputSpec
from keras_pcs.models.preprocessing import preprocessing_of
from keras_pcs.predecessors.manifest import checksum, fingerprint
from keras_pcs.predecessors.reader import Combination, StoreReader, require_combination
from keras_pcs.report.text.names import read_names_of_outputs
from keras_pcs.search.result import SearchResult
from keras_pcs.search.running import conclude
from keras_pcs.stages import plan, usual_trials
from keras_pcs.stages.baselines import OwnModel
from keras_pcs.stages.blend.stage import Blend
from keras_pcs.stages.cooling import CoolDown
from keras_pcs.stages.trials import Trials, in_full
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.storage.files import PathLike, local_folder
from keras_pcs.strategies import GumbelSearch
from keras_pcs.strategies.base import Strategy
from keras_pcs.study import identity
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.journal import Identity
from keras_pcs.study.label_check import check_labels
from keras_pcs.study.lineage import require_same_run
from keras_pcs.study.loader import Loader
from keras_pcs.study.objectives import ObjectiveSpec, read_objective
from keras_pcs.study.records import Trial
from keras_pcs.study.splits import Arguments, read_class_shares, split_validation
from keras_pcs.study.study import Study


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
        model: The trained classifier. Neither it nor its optimizer is changed. It may be a fitted
            `keras.wrappers.SKLearnClassifier`, and all data then have its labels.
        directory: The folder of its predecessors.
        train_data: What it was trained on: `(x, y)`, `(x, y, sample_weight)`, or a
            `tf.data.Dataset`, `PyDataset` or `DataLoader` of such batches.
        validation_data: Samples that it was not trained on, in any of those forms.
        objective: `objectives.NLL()` by default, `objectives.ErrorPlusECE()`, or a function
            `(y_true, probabilities, sample_weight) -> float`. Lower is better. It gets a row for
            each token, pixel or label.
        strategy: `strategies.GumbelSearch()` by default, or `strategies.RandomSearch()`.
        fine_tune: `"auto"` screens each trial with one short forward pass, and then cools one
            candidate down: it trains on for up to three epochs, at a falling rate. A `FineTuning`
            fine-tunes every trial instead. None never trains a weight.
        blend: Whether to learn a mean of each weight's predecessors from the validation data.
            A run with much data that has not overfitted gets only the cool-down.
            With False, no weight is ever fitted to validation labels, in the cool-down either.
        calibration: A `method` of `calibrate`, or None.
        blocks: As for `PredecessorCheckpoint`. By default, the store's.
        output: The name or position of the output to calibrate where there are several, or a list
            of them. The summary says how far any other output has moved.
        from_logits: Whether that output is logits. By default the model shows it.
        multi_label: Whether each of its units is a yes or no of its own. By default the model, its
            loss or the labels show it.
        ignore_label: The label of whatever is not to be scored, such as padding or void. By
            default, the `ignore_class` of the compiled loss.
        holdout: `"auto"` chooses and judges on all the validation data, by cross-fitting. A
            fraction of `validation_data`, or other data, is set aside and only judges the winner.
            With None the best score wins, and no gain is claimed.
        groups: One id for each validation sample, such as its patient's. A group is never split.
            By default, groups are looked for.
        class_shares: How common the classes are where the model will be used: as in the
            `"validation"` data, as in the `"training"` data, or a share or a count for each. By
            default the first, but validation data that look balanced by hand are refused.
        allow_overlap: Whether new samples will have copies or near copies in the training data as
            often as the validation samples do. By default such validation data are refused.
        allow_shift: Whether new samples will differ from the training data as the validation
            samples do. By default, those are refused if they look scaled or labelled otherwise.
        class_names: What the summary and the page call the classes, in the outputs' order. By
            default, a wrapper's `classes_`. For several outputs, a dict with a list for each.
        batch_size: For arrays. By default it is inferred from training, or else 32.
        validation_steps: How many batches of `validation_data` to use.
        journal_directory: Where searches are recorded. By default, `searches` in `directory`.
        cache_bytes: The device memory that predecessors and inputs may fill. By default, up to a
            quarter of what is free, and without an accelerator at most 1 GiB.
        seed: Decides the splits, the proposals and the fine-tuning.
    """

    def __init__(
        self,
        model: Any,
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
        output: OutputSpec = None,
        from_logits: bool | None = None,
        multi_label: bool | None = None,
        ignore_label: int | None = None,
        holdout: Any = "auto",
        groups: Any = None,
        class_shares: Any = None,
        allow_overlap: bool = False,
        allow_shift: bool = False,
        class_names: Any = None,
        batch_size: int | None = None,
        validation_steps: int | None = None,
        journal_directory: PathLike | None = None,
        cache_bytes: int | None = None,
        seed: int = 0,
    ) -> None:
        check_method(calibration)
        hints = Hints(output, from_logits, multi_label, ignore_label)
        _check_counts(1, batch_size=batch_size, validation_steps=validation_steps)
        _check_counts(0, cache_bytes=cache_bytes, seed=seed)
        if seed is None:
            raise ValueError("`seed` must be an integer, so that the search can resume.")
        minimised, strategy = read_objective(objective), _read_strategy(strategy)
        tuning, screened = _read_fine_tune(fine_tune), fine_tune == "auto"
        model, coding = unwrap(model)
        train_data = coding.encode(train_data, "train_data")
        coding = coding.following(train_data)
        validation_data = coding.encode(validation_data, "validation_data")
        holdout = coding.encode(holdout, "holdout")
        folder = local_folder(directory)
        journals = _journal_root(folder, journal_directory)
        reader = StoreReader(folder, model)
        if len(reader.constants) == len(model.weights):
            raise ValueError(
                f"{str(folder)!r} holds just one set of weights, so there is nothing to combine. "
                "Store more epochs, or use `keras_pcs.calibrate`."
            )

        steps = tuning.steps_per_epoch if tuning else None
        prepare = preprocessing_of(model)
        training = open_training(
            train_data, batch_size, steps, reader.manifest.progress.steps, prepare
        )
        checksums = [checksum(weight.numpy()) for weight in model.weights]
        stored = reader.entry(reader.epochs[-1]).checksums
        working = WorkingModel(
            model,
            training.first.x,
            hints=hints,
            labels=training.first.y,
            constants=reader.constants,
            fixed={index for index in reader.constants if checksums[index] == stored[index]},
        )
        class_names = coding.classes if class_names is None else class_names
        widths = {head.output.title: head.width for head in working.heads}
        class_names = read_names_of_outputs(class_names, widths)
        batch_size = batch_size or training.batch_size
        validation = open_held_out(
            validation_data, "validation_data", batch_size, validation_steps, prepare
        )
        working.confirm_heads(validation.table)
        task = working.task
        told = Arguments(
            holdout,
            read_class_shares(class_shares, task, coding.classes),
            allow_overlap,
            None if groups is None else given_groups(groups, validation, validation_data),
            prepare,
            allow_shift,
        )
        split = split_validation(validation, training, task, told, seed)
        baseline = working.predict_finite(split.validation, "validation_data")
        split = split.enough(baseline, seed)
        held = {"validation_data": (split.validation, baseline)}
        if split.holdout and split.kind == "data":
            held["holdout"] = split.holdout, working.predict_finite(split.holdout, "holdout")
        share, samples = split.nominal(seed)
        state = fingerprint(checksums)
        require_same_run(state, reader, working, training, split.validation)
        if not allow_shift:
            for name, (part, predictions) in held.items():
                check_labels(predictions, working, training, part, name)

        fine_tuner = FineTuner(working, tuning, training, seed) if tuning else None
        grouping = reader.manifest.blocks if blocks is None else find_blocks(model, blocks)
        settings = {
            **identity.describe_network(working, reader.manifest.entries, grouping),
            "model": state,
            "train_data": split.training_name,
            "validation_data": validation.name,
            "holdout": share,
            "batch_sizes": [training.batch_size, validation.table.batch_size],
            "objective": [minimised.term_weights, minimised.calibrated],
            "strategy": identity.describe_strategy(strategy),
            "screened": screened,
            "fine_tune": fine_tuner and identity.describe_fine_tuning(fine_tuner),
            "blend": bool(blend),
            "calibration": calibration,
            "seed": int(seed),
            **coding.to_settings(),
        }
        probes = {
            "model": identity.probe_model(working, samples),
            "objective": identity.probe_objective(minimised, samples, task.num_classes),
            "loss": identity.probe_loss(fine_tuner.loss, task, samples, training)
            if fine_tuner
            else [],
            "split": identity.probe_split(split.ranking),
        }
        cache_bytes = usual_cache_bytes() if cache_bytes is None else cache_bytes
        self._trials = Trials(strategy) if screened else Trials(strategy, screening=None, width=0)
        blending = Blend(cache_bytes) if tuning else Blend(cache_bytes, polishing=None)
        cooling = CoolDown() if blend else CoolDown(repeats=0)
        self._study = Study(
            own=Candidate(OwnModel.kind, None, ParkedWeights.of(model, working.loose)),
            baseline=baseline,
            own_epoch=reader.epochs[-1] if checksums == stored else None,
            stages=plan(self._trials, cooling if screened else None, blending if blend else None),
            working=working,
            reader=reader,
            loader=Loader(working, reader, grouping, cache_bytes),
            fine_tuner=fine_tuner,
            training=training,
            split=split,
            objective=minimised,
            method=calibration,
            seed=seed,
            identity=Identity(settings, probes),
            journals=journals,
            class_names=class_names,
            frames=coding.frames,
        )

    def search(
        self, num_trials: int | None = None, *, max_seconds: float | None = None, verbose: int = 1
    ) -> SearchResult:
        """Scores the free baselines, runs the trials, cools down, blends, and picks the result.

        Every candidate is recorded as it ends. After Ctrl-C or a crash, the same call resumes.

        Args:
            num_trials: How many trials in all, counting those of earlier calls. By default 30, or
                10 on a run with much data that has not overfitted, or as many as `max_seconds`
                allows. 0 skips them.
            max_seconds: No trial starts later than this into the call. The other stages still run.
            verbose: 0 is silent. Otherwise each stage prints a line, and a terminal or a notebook
                also shows a bar with the time left.
        """
        _check_counts(0, num_trials=num_trials)
        if max_seconds is not None and not 0 <= max_seconds < math.inf:
            raise ValueError(f"`max_seconds` must be zero or more. Received: {max_seconds!r}.")
        deadline = time.monotonic() + (math.inf if max_seconds is None else max_seconds)
        if (count := num_trials) is None:
            count = usual_trials(self._study) if max_seconds is None else sys.maxsize
        trials = dataclasses.replace(self._trials, count=count, deadline=deadline)
        with self._study.opened() as journal:
            return conclude(self._study, journal, trials, verbose)

    def evaluate(self, combination: Combination) -> Trial:
        """Runs one full trial, which is not recorded.

        Args:
            combination: As for `PredecessorStore.load_into`. What it omits takes the last epoch.
        """
        require_combination(combination)
        return in_full(self._study, Candidate(Trials.kind, combination))[1].trial


def study_of(search: PredecessorCombinationSearch) -> tuple[Study, Trials]:
    """Returns what another driver needs of a search: its study, and its way of running trials."""
    return search._study, search._trials


def _journal_root(store: Path, given: PathLike | None) -> Path:
    if not given and (store / "searches").is_symlink():
        raise ValueError(
            f"{str(store / 'searches')!r} is a link, and nothing outside a store is opened. If you "
            "trust it, pass it as `journal_directory`."
        )
    root = local_folder(given or store / "searches")
    existing = next(folder for folder in (root, *root.parents) if folder.exists())
    if not os.access(existing, os.W_OK | os.X_OK):
        # No error yet: `evaluate`, and a tuner with a folder of its own, never write there.
        warnings.warn(
            f"{str(existing)!r} is read-only, so `search` will be unable to keep its journal. Pass "
            "a writable `journal_directory`.",
            stacklevel=3,
        )
    return root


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
