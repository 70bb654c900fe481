"""What `plan` needs to know, and reading it from a study."""

import dataclasses
import math

import keras
import numpy as np

from keras_pcs.engine.training import TRAINING_COST
from keras_pcs.models import devices
from keras_pcs.stages.blend.stage import blended_bytes
from keras_pcs.stages.rates import needs_probe, stated_rates
from keras_pcs.stages.soups.admission import Admission, Ingredient
from keras_pcs.study.settings import SearchSettings
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known before anything runs.

    Attributes:
        settings: What the user asked for.
        last_epoch: How long they trained.
        has_past: Whether they have a store.
        predecessors: How many are stored.
        combinations: How many different trials there can be.
        logged_stops: How many epochs were the best by a figure that `fit` logged.
        weight_bytes: The size of each trainable weight that changed in training.
        error: That of the user's model, after calibration.
        temperature: The one that it needs.
        training_samples: In one epoch.
        samples: The validation samples that rank the candidates.
        batch_size: Theirs.
        units: How many of them are independent and have a weight.
        grouped: Whether those units are groups.
        tangled: Whether there are groups that could not be told apart.
        one_label: Whether each sample has one hard label.
        worth: As how many samples one counts in an estimate. It is more for an image's pixels.
        trainable: Whether they can be given the form of a training batch.
        judged: Whether the choice of the result allows for luck, as it does unless `holdout=None`.
        held_out: Whether a holdout was set aside.
        steps: The batches of one epoch.
        ended_high: Whether training ended at over half its peak rate.
        has_norms: Whether batch norm has to be re-estimated after training.
        inputs: What they are taken for, as in `Menu`.
        perturbations: The stamps of those for labels, from the mildest up.
        for_students: That of a student's.
        unlabelled: The name of the unlabelled data.
        other_outputs: Whether the model has outputs that are not scored.
        has_positions: Whether it labels tokens or pixels.
        needs_rate: Whether a probe has to find the learning rate.
        given_bytes: The size of each other model that is in the ensemble of the user's.
        folds: Whether those are of a cross-validation.
        ingredients: The runs that can be averaged.
        optimizer_copies: How many copies of the trainable weights the user's optimizer keeps.
        free_bytes: The device's unused memory, before the study's first stage.
    """

    settings: SearchSettings
    last_epoch: float
    predecessors: int
    combinations: int
    logged_stops: int
    weight_bytes: tuple[int, ...]
    error: float
    temperature: float
    training_samples: int
    samples: int
    batch_size: int
    units: int
    grouped: bool
    tangled: bool
    one_label: bool
    worth: int
    trainable: bool
    judged: bool
    held_out: bool
    steps: float
    ended_high: bool
    has_norms: bool
    inputs: str | None
    perturbations: tuple[str, ...]
    for_students: str | None
    unlabelled: str | None
    other_outputs: bool
    has_positions: bool
    has_past: bool = True
    needs_rate: bool = False
    given_bytes: tuple[int, ...] = ()
    folds: bool = False
    ingredients: tuple[Ingredient, ...] = ()
    optimizer_copies: int = 0
    free_bytes: float = math.inf

    @property
    def epoch(self) -> int:
        """The work of one training epoch."""
        return TRAINING_COST * self.training_samples


def facts_of(study: Study) -> Facts:
    """Returns the facts of a study. They need no journal."""
    samples, split, own = study.samples, study.data.split, study.own_record
    epochs, menu, tuner = study.run.reader.epochs, study.data.menu, study.fine_tuner
    return Facts(
        settings=study.settings,
        last_epoch=study.run.length(math.ceil(study.data.steps)),
        predecessors=len(epochs),
        combinations=math.prod(map(len, study.choices.values())),
        logged_stops=len(study.run.logged_stops),
        weight_bytes=tuple(blended_bytes(study).values()),
        error=own.trial.calibrated.error,
        temperature=own.calibration.temperature,
        training_samples=study.data.training_samples,
        samples=len(samples),
        batch_size=samples.table.batch_size,
        units=samples.take(samples.weights > 0).num_units,
        grouped=samples.units is not None,
        tangled=samples.redundancy > 1,
        one_label=samples.one_class_each,
        worth=study.working.task.worth,
        trainable=_can_train_on_validation(study),
        judged=split.kind is not None,
        held_out=split.holdout is not None,
        steps=study.data.steps,
        ended_high=study.settings.screened and _ended_high(study),
        has_norms=bool(study.working.norms),
        inputs=menu.inputs,
        perturbations=tuple(change.stamp for change in menu.for_labels),
        for_students=menu.for_students.stamp if menu.for_students else None,
        unlabelled=study.data.unlabelled.name if study.data.unlabelled else None,
        has_positions=any(head.kind.rank for head in study.working.heads),
        other_outputs=bool(study.settings.screened and study.working.other_outputs),
        has_past=study.run.has_past,
        needs_rate=needs_probe(study),
        given_bytes=tuple(study.others.members[run].size for run in study.others.shares if run),
        folds=bool(study.others.folds),
        ingredients=Admission().ingredients(study),
        optimizer_copies=study.remembered("copies", tuner.recipe.copies) if tuner else 0,
        free_bytes=study.remembered("free bytes", devices.free_bytes),
    )


def _ended_high(study: Study) -> bool:
    last, peak, _ = stated_rates(study)
    return 2 * last > peak and (study.run.model.compiled or not needs_probe(study))


def _can_train_on_validation(study: Study) -> bool:
    """Tells whether a training batch has no label and no input that validation lacks."""
    if not study.settings.screened:  # Only the cool-down would.
        return False
    first, flatten = study.data.training.first, keras.tree.flatten
    own_inputs = flatten(study.samples.table.inputs(np.arange(1)))
    alike = study.working.task.can_train_on(study.samples, first)
    return alike and len(flatten(first.x)) == len(own_inputs)
