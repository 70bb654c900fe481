"""Whether another model goes with the first: its inputs, its classes and its fold."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from scipy import optimize

from keras_pcs.data.batches import map_arrays
from keras_pcs.data.reading import open_held_out
from keras_pcs.data.wrappers import Coding
from keras_pcs.engine.given import Given, Models
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.copy.model import run_eagerly
from keras_pcs.models.heads.detect import Hints
from keras_pcs.models.heads.head import Head
from keras_pcs.models.preprocessors import has_preprocessor, preprocessing_of
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples

_CLEAR = 4.0  # Standard errors.
_ALIKE = "All the models must take the same inputs, and give the same classes in the same order."


def runnable_copy(
    network: keras.Model,
    coding: Coding,
    models: Models,
    first: WorkingModel,
    hints: Hints,
    samples: Samples,
) -> WorkingModel:
    """Returns a working copy of a model that takes the first one's inputs and gives its outputs."""
    if (coding.classes, coding.columns) != (models.coding.classes, models.coding.columns):
        raise ValueError(f"It was fitted on other classes or columns than the first. {_ALIKE}")
    inputs, labels, _ = samples.table.read(next(samples.table.full_batches())[1])
    try:
        outputs = run_eagerly(network, inputs)
    except Exception as error:  # Each backend has errors of its own.
        raise ValueError(f"It cannot take the first model's inputs. {_ALIKE}\n{error}") from error
    expected = run_eagerly(first.network, inputs)
    for head in first.heads:
        own, wanted = (np.shape(head.output.pick(o))[1:] for o in (outputs, expected))
        # One sigmoid and a softmax of two give the same two classes.
        if own != wanted and not (head.kind.is_plain and {own, wanted} == {(1,), (2,)}):
            raise ValueError(
                f"Its output has the shape {own} for each sample, and the first model's {wanted}. "
                f"{_ALIKE}"
            )
    if len(first.heads) == 1:
        kind = first.heads[0].kind
        hints = dataclasses.replace(hints, ignore_label=kind.ignore_label)
    try:
        working = WorkingModel(network, inputs, hints=hints, labels=labels)
    except ValueError:  # What the user said of the first model's logits need not hold for this one.
        hints = dataclasses.replace(hints, from_logits=None)
        working = WorkingModel(network, inputs, hints=hints, labels=labels)
    if list(map(_meaning, working.heads)) != list(map(_meaning, first.heads)):
        raise ValueError(
            "Only one of it and the first model gives several labels for a sample, or their axes "
            f"differ. {_ALIKE} If they do, say which kind they are with `multi_label`."
        )
    try:
        working.predict(samples.take(np.s_[:1]))
        working.confirm_heads(samples.table)
    except Exception as error:
        raise ValueError(f"It cannot predict `validation_data`. {_ALIKE}\n{error}") from error
    return working


def require_same_preprocessing(models: Models, data: Any) -> None:
    """Refuses KerasHub tasks that prepare inputs otherwise, since only the first does so here."""
    if models.is_sweep and not has_preprocessor(models.first):
        return
    inputs = None
    for given in list(models.each[1:]):
        with models.blaming(given):
            pair = models.first, given.load()
            if not any(map(has_preprocessor, pair)):
                continue
            if inputs is None:
                table = open_held_out(data, "validation_data").table
                inputs = table.inputs(next(table.batch_positions()))
            one, other = (_prepared(model, inputs) for model in pair)
            if one != other:
                models.each.remove(given)
                raise ValueError(f"Its preprocessor differs from the first model's. {_ALIKE}")


def require_same_classes(own: Predictions, first: Predictions) -> None:
    """Refuses a model that agrees far better with the first once its classes are reordered."""
    for one, other in zip(own.by_output(), first.by_output(), strict=True):
        if one.is_multi_label:
            continue
        size, pairs = one.num_classes, (one.predicted, other.predicted)
        # The order is found on one half of the samples, and tested on the other.
        counts = np.bincount((pairs[0] * size + pairs[1])[::2], minlength=size**2)
        agreeing = counts.reshape(size, size) + np.eye(size) / 2  # Ties keep the order.
        order = optimize.linear_sum_assignment(agreeing, maximize=True)[1]
        theirs, ours = (part[1::2] for part in pairs)
        before, after = theirs == ours, order[theirs] == ours
        gained, lost = after & ~before, before & ~after
        is_clear = gained.sum() - 3 * lost.sum() > _CLEAR * np.sqrt(gained.sum() + lost.sum())
        # A model that always says the same has merely learned nothing.
        if is_clear and len(np.unique(theirs[gained])) > 1:
            moved = np.bincount(theirs[gained]).argmax()
            raise ValueError(
                f"Its classes are in another order: its class {moved} is the first model's class "
                f"{order[moved]}. {_ALIKE}"
            )


def require_own_folds(
    each: Sequence[Given], checksums: Sequence[list[int]], briers: Sequence[Sequence[np.ndarray]]
) -> None:
    """Refuses folds that are not in their models' order. A model does worst on what it never saw.

    Args:
        each: The models.
        checksums: Those of their weights.
        briers: Each model's Brier scores on some samples of each fold.
    """
    for one, other in itertools.combinations(range(len(each)), 2):
        if checksums[one] == checksums[other]:
            raise ValueError(
                f"{each[one].name} and {each[other].name} have the same weights, so they are not "
                "the models of two folds. Build a new model for each fold."
            )
    by_fold = [np.stack(scores) for scores in zip(*briers, strict=True)]
    means = np.column_stack([scores.mean(axis=1) for scores in by_fold])
    owners = optimize.linear_sum_assignment(means.T, maximize=True)[1]
    gaps = [scores[owners[fold]] - scores[fold] for fold, scores in enumerate(by_fold)]
    error = np.sqrt(sum(gap.var() / len(gap) for gap in gaps))
    if sum(gap.mean() for gap in gaps) > _CLEAR * error:
        fold = int(np.argmax(owners != np.arange(len(each))))
        raise ValueError(
            f"{each[fold].name} fits `validation_data[{fold}]` as if it had been trained on them. "
            f"They seem to be the held-out data of {each[owners[fold]].name}. List the models and "
            "their held-out data in the same order."
        )


def _meaning(head: Head) -> tuple[Any, ...]:
    return head.kind.multi_label, head.kind.rank, head.kind.axis, head.width


def _prepared(model: keras.Model, inputs: Any) -> Any:
    prepare = preprocessing_of(model)
    return map_arrays(np.ndarray.tolist, prepare(inputs) if prepare else inputs)
