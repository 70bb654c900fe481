"""Predecessor Combination Search."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from keras_pcs.data.folds import read_folds
from keras_pcs.engine.fine_tuning import FineTuning
from keras_pcs.engine.given import read_models
from keras_pcs.models.blocks import BlockSpec
from keras_pcs.models.heads.detect import Hints, OutputSpec
from keras_pcs.predecessors.combination import Combination, require_combination
from keras_pcs.search.clock import Clock
from keras_pcs.search.result import SearchResult
from keras_pcs.search.runner import conclude, plan_of
from keras_pcs.stages.plan import Budget
from keras_pcs.storage.files import PathLike
from keras_pcs.strategies.base import Strategy
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.data import GivenData
from keras_pcs.study.objectives import ObjectiveSpec
from keras_pcs.study.opening import open_study
from keras_pcs.study.records import Trial
from keras_pcs.study.settings import SearchSettings, check_amounts, check_counts
from keras_pcs.study.stores import read_stores
from keras_pcs.study.study import Study


class PredecessorCombinationSearch:
    """Finds the mix of a model's stored epochs that is accurate and calibrated.

    Example:

    ```python
    result = keras_pcs.PredecessorCombinationSearch(
        model, "run", train_data=(x, y), validation_split=0.2
    ).search()
    print(result.summary())
    result.model.save("calibrated.keras")
    ```

    Args:
        model: The trained classifier. Neither it nor its optimizer is changed. It may be a fitted
            `keras.wrappers.SKLearnClassifier`, and all data then have its labels. It may also be a
            list of classifiers with the same inputs and classes, or a KerasTuner tuner that has
            searched. The first, or the best trial, is the baseline and gives the result its
            architecture.
        directory: The folder of its predecessors, or None if it has none. For several models, a
            list with a folder or None for each. For a tuner, the folder of its callback.
        train_data: What it was trained on: `(x, y)`, `(x, y, sample_weight)`, or a
            `tf.data.Dataset`, `PyDataset` or `DataLoader` of such batches. For the models of a
            cross-validation, the first one's data or, as arrays, those of all the folds.
        validation_data: Samples that no model was trained on, in any of those forms. For the models
            of a cross-validation, a list with each one's own held-out samples.
        validation_split: In the place of `validation_data`, the fraction that you gave to `fit`.
            `train_data` are then the whole arrays, and their last part validates.
        unlabelled_data: More inputs, without labels, in any form that `predict` takes. A student
            learns from them, so they need a `budget`.
        perturb: `"auto"` tries small random changes that suit the inputs, such as shifts of an
            image, and trains with one if validation says so. A function from a batch of inputs to
            a changed batch, or a Keras layer, is tried in their place. None changes no input.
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
            With `validation_split`, it may have one for each sample of `train_data`. By default,
            groups are looked for.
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
            With neither, the record lasts only as long as this object.
        cache_bytes: The device memory that predecessors, teachers and inputs may fill. By default,
            up to a quarter of all that it has, and without an accelerator at most 1 GiB. The
            summary says if a stage had to do with less than it wanted.
        seed: Decides the splits, the proposals and the fine-tuning.
    """

    def __init__(
        self,
        model: Any,
        directory: PathLike | Sequence[PathLike | None] | None = None,
        *,
        train_data: Any,
        validation_data: Any = None,
        validation_split: float | None = None,
        unlabelled_data: Any = None,
        perturb: Callable[[Any], Any] | Literal["auto"] | None = "auto",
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
        settings = SearchSettings.read(
            objective, strategy, fine_tune, blend, calibration, cache_bytes, seed, perturb
        )
        hints = Hints(output, from_logits, multi_label, ignore_label)
        models = read_models(model)
        stores = read_stores(directory, models)
        folds = read_folds(validation_data, len(models.each), models.first)
        given = GivenData(
            train_data=train_data,
            validation_data=folds.pop(next(iter(folds))),
            validation_split=validation_split,
            other_folds=folds,
            unlabelled_data=unlabelled_data,
            holdout=holdout,
            groups=groups,
            class_shares=class_shares,
            allow_overlap=allow_overlap,
            allow_shift=allow_shift,
            class_names=class_names,
            batch_size=batch_size,
            validation_steps=validation_steps,
        )
        given = given.encoded(models.coding).divided()
        self._study = open_study(models, stores, given, settings, hints, blocks, journal_directory)

    def search(
        self,
        num_trials: int | None = None,
        *,
        budget: float | None = None,
        max_seconds: float | None = None,
        verbose: int = 1,
    ) -> SearchResult:
        """Scores the free baselines, runs the trials, cools down, blends, and picks the result.

        With a budget, it then finds out which further training pays, and spends the rest on that.
        Its work is saved as it goes. After Ctrl-C or a crash, the same call resumes.

        Args:
            num_trials: How many trials in all, counting those of earlier calls. By default 30, or
                14 on a run with much data that has not overfitted. With another `fine_tune` than
                `"auto"`, it is by default as many as a budget allows. 0 skips them.
            budget: The work of the whole search, in epochs of your training and counting earlier
                calls. Four times your own training is a good start. The search stops early where
                nothing pays, and leaves out the stages that a small budget does not cover. Several
                models get twice your training by default, on top of the usual stages.
            max_seconds: A budget by the clock, for this call. With both, the smaller one holds.
            verbose: 0 is silent. Otherwise each stage prints a line, and a terminal or a notebook
                also shows a bar with the time left.
        """
        check_counts(0, num_trials=num_trials)
        check_amounts(budget=budget, max_seconds=max_seconds)
        clock = Clock(max_seconds)
        with self._study.opened(plan_of(self._study).recipes):
            return conclude(self._study, Budget(num_trials, budget), clock, verbose)

    def evaluate(self, combination: Combination) -> Trial:
        """Runs one full trial, which is not recorded.

        Args:
            combination: As for `PredecessorStore.load_into`. What it omits takes the last epoch.
        """
        require_combination(combination)
        self._study.run.require_past("`evaluate`")
        trials = plan_of(self._study).require_trials()
        return trials.in_full(self._study, Candidate(trials.kind, combination))[1].trial


def study_of(search: PredecessorCombinationSearch) -> Study:
    """Returns what another driver needs of a search."""
    return search._study
