"""Reading what `plan` needs to know from a study."""

import math

import keras
import numpy as np

from keras_pcs.stages.blend.stage import blended_bytes
from keras_pcs.stages.plan import Facts
from keras_pcs.study.study import Study


def facts_of(study: Study) -> Facts:
    """Returns the facts of a study. They need no journal."""
    samples, split, own = study.samples, study.data.split, study.own_record
    epochs, menu = study.run.reader.epochs, study.data.menu
    return Facts(
        settings=study.settings,
        last_epoch=epochs[-1],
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
        ended_high=study.settings.screened and 2 * study.rates[0] > study.rates[1],
        has_norms=bool(study.working.norms),
        inputs=menu.inputs,
        perturbations=tuple(change.stamp for change in menu.for_labels),
        for_students=menu.for_students.stamp if menu.for_students else None,
        unlabelled=study.data.unlabelled.name if study.data.unlabelled else None,
        has_positions=any(head.kind.rank for head in study.working.heads),
        other_outputs=bool(study.settings.screened and study.working.other_outputs),
    )


def _can_train_on_validation(study: Study) -> bool:
    """Tells whether a training batch has no label and no input that validation lacks."""
    if not study.settings.screened:  # Only the cool-down would.
        return False
    first, flatten = study.data.training.first, keras.tree.flatten
    own_inputs = flatten(study.samples.table.inputs(np.arange(1)))
    alike = study.working.task.can_train_on(study.samples, first)
    return alike and len(flatten(first.x)) == len(own_inputs)
