"""From a search's data arguments to data that can be believed."""

import dataclasses
import math
from typing import Any, Self

import keras
import numpy as np

from keras_pcs.data.checks.groups import given_groups
from keras_pcs.data.reading import TrainingData, open_held_out, open_training
from keras_pcs.data.streams import is_stream
from keras_pcs.data.tables import Table
from keras_pcs.data.unlabelled import Unlabelled, open_unlabelled
from keras_pcs.data.validation_split import split_off
from keras_pcs.data.wrappers import Coding
from keras_pcs.engine.optimizers import steps_taken
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.preprocessors import preprocessing_of
from keras_pcs.perturbations.base import Menu
from keras_pcs.perturbations.menu import find_menu
from keras_pcs.predecessors.manifest import Progress
from keras_pcs.report.text.names import read_names_of_outputs
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.study.label_check import check_labels
from keras_pcs.study.run import Run
from keras_pcs.study.settings import NEEDS_AUTO, SearchSettings, check_counts
from keras_pcs.study.split_check import require_fits_split
from keras_pcs.study.splits import Arguments, Split, read_class_shares, split_validation
from keras_pcs.study.store_check import require_same_run


@dataclasses.dataclass(frozen=True, kw_only=True)
class GivenData:
    """The search's arguments of these names, and the `coding` in which they are.

    Of folds, `validation_data` is the first, and `other_folds` has the rest by their names.
    """

    train_data: Any
    validation_data: Any
    validation_split: Any
    other_folds: dict[str, Any]
    unlabelled_data: Any
    holdout: Any
    groups: Any
    class_shares: Any
    allow_overlap: bool
    allow_shift: bool
    class_names: Any
    batch_size: int | None
    validation_steps: int | None
    coding: Coding = dataclasses.field(default_factory=Coding)

    def __post_init__(self) -> None:
        check_counts(1, batch_size=self.batch_size, validation_steps=self.validation_steps)

    def encoded(self, coding: Coding) -> Self:
        """Returns them as the model saw its data: with a wrapper's labels, and columns in order."""
        train_data = coding.encode(self.train_data, "train_data")
        coding = coding.following(train_data)
        return dataclasses.replace(
            self,
            train_data=train_data,
            validation_data=coding.encode(self.validation_data, "validation_data"),
            other_folds={name: coding.encode(own, name) for name, own in self.other_folds.items()},
            unlabelled_data=coding.inputs(self.unlabelled_data, "unlabelled_data"),
            holdout=coding.encode(self.holdout, "holdout"),
            class_names=coding.classes if self.class_names is None else self.class_names,
            groups=self._first_groups(),
            coding=coding,
        )

    def divided(self) -> Self:
        """Returns them with `validation_data`. As in `fit`, those override `validation_split`."""
        if self.validation_data is not None:
            return dataclasses.replace(self, validation_split=None)
        if self.validation_split is None:
            raise ValueError(
                "The search needs samples that the model was not trained on. Pass them as "
                "`validation_data`, or pass the `validation_split` that you gave to `fit`."
            )
        parts = split_off(self.train_data, self.validation_split, self.groups, self.allow_overlap)
        return dataclasses.replace(self, **parts._asdict())

    def open_training(
        self, model: keras.Model, progress: Progress | None, settings: SearchSettings
    ) -> TrainingData:
        """Opens `train_data`, in the batches that trained the model. `progress` is its store's."""
        return open_training(
            self.train_data,
            self.batch_size,
            settings.fine_tuning.steps_per_epoch if settings.fine_tuning else None,
            progress.steps if progress else None,
            preprocessing_of(model),
            steps_in_all=0 if progress else steps_taken(model),
            fold=self.validation_data if self.other_folds else None,
        )

    def with_first_fold(self, training: TrainingData, model: keras.Model) -> TrainingData:
        """Returns `training` with whatever `open_training` left out."""
        if is_stream(self.train_data):
            return training
        size, prepare = training.batch_size, preprocessing_of(model)
        return open_training(self.train_data, size, None, None, prepare)

    def _first_groups(self) -> Any:
        """Only the first fold is ever split, so a list with each fold's groups stands for its."""
        groups, count = self.groups, 1 + len(self.other_folds)
        is_listed = count > 1 and isinstance(groups, list | tuple) and len(groups) == count
        return groups[0] if is_listed and np.ndim(groups[0]) else groups


@dataclasses.dataclass(frozen=True)
class Data:
    """A search's data, checked.

    Attributes:
        validation_name: A name for the contents of `validation_data`.
        baseline: The user's model's predictions of all the validation samples.
        coding: How other data are put into the same form.
        class_names: For the summary. They change no figure.
        validation_split: The share of the user's arrays that was cut off, if any.
        menu: The perturbations that suit the training data.
    """

    training: TrainingData
    split: Split
    validation_name: str
    baseline: Predictions
    coding: Coding
    class_names: list[str] | None
    menu: Menu
    unlabelled: Unlabelled | None
    validation_split: float | None

    @property
    def training_samples(self) -> int:
        """How many there are in one epoch."""
        return len(self.split.seen[0])

    @property
    def steps(self) -> float:
        """How many batches that is."""
        return self.training_samples / self.training.batch_size


def read_data(
    given: GivenData,
    training: TrainingData,
    run: Run,
    working: WorkingModel,
    settings: SearchSettings,
) -> Data:
    """Reads the held-out data, and sets them against the training data, the store and the model."""
    seed = settings.seed
    widths = {head.output.title: head.width for head in working.heads}
    class_names = read_names_of_outputs(given.class_names, widths)
    prepare, batch_size = preprocessing_of(run.model), given.batch_size or training.batch_size
    validation = open_held_out(
        given.validation_data, "validation_data", batch_size, given.validation_steps, prepare
    )
    working.task.require_room(validation.table, "validation_data")  # Before any long pass.
    working.confirm_heads(validation.table)
    menu = _menu(settings, training, validation.table, working)
    groups = given.groups
    told = Arguments(
        given.holdout,
        read_class_shares(given.class_shares, working.task, given.coding.classes),
        given.allow_overlap,
        None if groups is None else given_groups(groups, validation, given.validation_data),
        prepare,
        given.allow_shift,
    )
    split = split_validation(validation, training, working.task, told, seed)

    held = {"validation_data": split.validation}
    if split.holdout and split.kind == "data":
        held["holdout"] = split.holdout
    predicted = {name: working.predict_finite(samples, name) for name, samples in held.items()}
    require_same_run(run.state, run.reader, working, training, split.validation)
    if given.validation_split:
        require_fits_split(run.model, run.reader, given.validation_data, batch_size)
    if not given.allow_shift:
        for name, samples in held.items():
            check_labels(predicted[name], working, training, samples, name)
    baseline = predicted["validation_data"]
    split = split.enough(baseline, seed)
    steps = math.ceil(len(split.seen[0]) / training.batch_size)
    unlabelled = _unlabelled(given.unlabelled_data, settings, training, steps, working)
    return Data(
        training,
        split,
        validation.name,
        baseline,
        given.coding,
        class_names,
        menu,
        unlabelled,
        given.validation_split,
    )


def _menu(
    settings: SearchSettings, training: TrainingData, held_out: Table, working: WorkingModel
) -> Menu:
    if not settings.screened:
        return Menu()
    batches, fixed = training.source.epoch(0), held_out.inputs(next(held_out.full_batches())[1])
    return find_menu(settings.perturb, working.network, working.heads, batches, fixed)


def _unlabelled(
    inputs: Any, settings: SearchSettings, training: TrainingData, steps: int, working: WorkingModel
) -> Unlabelled | None:
    """Opens `unlabelled_data`, and refuses inputs that the model cannot predict."""
    if inputs is None:
        return None
    if not settings.screened:
        raise ValueError(f"`unlabelled_data` {NEEDS_AUTO}")
    prepare = preprocessing_of(working.original)
    unlabelled = open_unlabelled(inputs, training, steps, prepare)
    (first,) = working.replicas.even([unlabelled.data.first])
    try:
        working.outputs(first.x)
    except Exception as error:  # Each backend has errors of its own.
        raise ValueError(
            "The model cannot predict `unlabelled_data`. Prepare them as you did the inputs of "
            f"`train_data`. The cause: {error}"
        ) from error
    return unlabelled
