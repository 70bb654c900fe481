"""A model for a population in which the classes are more or less common."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from scipy import special

from keras_pcs.calibration.maps import Calibration
from keras_pcs.data.wrappers import unwrap
from keras_pcs.decisions.finished_model import NoSampleError, blueprint_of
from keras_pcs.decisions.prevalence import estimate_shares, read_label_shares, read_shares
from keras_pcs.decisions.probabilities import input_batches, probabilities
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.models.copy.augmentation import without_augmentation
from keras_pcs.models.weights import copy_weights, require_built

_LEAST_SHARE = 1e-12  # Stands in for 0, because a bias must be finite.


def shift_prior(
    model: Any, old: Any, new: Any = None, *, inputs: Any = None, multi_label: bool | None = None
) -> keras.Model:
    """Returns a copy of a calibrated classifier for another prevalence of its classes.

    Each class's probability is multiplied by its new share over its old one, and the row is scaled
    to sum to 1. That is right if only the shares changed, and each class still looks as it did.
    In a multi-label model, each label's odds are moved on their own.

    Example:

    ```python
    known = keras_pcs.shift_prior(result.model, old=0.1, new=0.4)
    estimated = keras_pcs.shift_prior(result.model, old=np.bincount(y_val), inputs=x_new)
    ```

    Args:
        model: A calibrated classifier, such as a search's `model`. It is not changed.
        old: The prevalence in the data that calibrated it: a share or a count for each class, in
            order or as `{class: share}`. For two classes, the share of class 1 is enough. For
            several labels, the share of the samples that have each: they need not sum to 1.
        new: The prevalence where it will be used, in any of those forms.
        inputs: Unlabelled inputs from there, as arrays or batches. Unless `new` is given, it is
            estimated from them by maximum likelihood. So is any label that a dict in `new` omits.
        multi_label: Whether each output is a yes or no of its own. By default the model shows it.

    Returns:
        A stock, uncompiled model with the same inputs and outputs. The shift is in its head's bias,
        or in added layers where a bias there would not be exact.

    Raises:
        ValueError: If the inputs are too few or too strange, or the model too weak, for an estimate
            that can be trusted.
    """
    model, coding = unwrap(model)
    require_built(model)
    if new is None and inputs is None:
        raise ValueError("Pass the `new` prevalence, or unlabelled `inputs` to estimate it from.")
    # An open stream has borrowed the global random generators.
    with contextlib.closing(
        input_batches(model, coding.inputs(inputs, "inputs"), "inputs")
    ) as rest:
        first = None if inputs is None else next(rest)
        blueprint = _read(model, first, multi_label)
        (head,) = blueprint.heads

        def predict() -> np.ndarray:
            if inputs is None:
                raise ValueError(
                    "`new` leaves out some labels. Add them, or pass `inputs` to estimate them."
                )
            batches = itertools.chain([first], rest)
            return probabilities(model, batches, head.from_logits, "inputs", head.kind.multi_label)

        if head.kind.multi_label:
            shift = _label_shift(old, new, head.width, predict)
        else:
            shift = _class_shift(old, new, coding.classes or list(range(head.width)), predict)
    bare = without_augmentation(model, blueprint.heads, blueprint.sample)
    return Blueprint(*bare, blueprint.sample).build(copy_weights(model), shift)


def _class_shift(
    old: Any, new: Any, classes: list[Any], predict: Callable[[], np.ndarray]
) -> Calibration:
    old = read_shares(old, "old", classes)
    if not old.all():
        raise ValueError(
            f"`old` gives class {classes[old.argmin()]!r} a share of 0, which no factor can "
            "change. Give it the share that the model predicts for it on average."
        )
    new = estimate_shares(predict(), old) if new is None else read_shares(new, "new", classes)
    return Calibration(bias=np.log(np.maximum(new, _LEAST_SHARE) / old))


def _label_shift(old: Any, new: Any, count: int, predict: Callable[[], np.ndarray]) -> Calibration:
    old = read_label_shares(old, "old", count)
    if not (usable := (old > 0) & (old < 1)).all():
        raise ValueError(
            f"`old` needs a share above 0 and below 1 for label {usable.argmin()}. If the data had "
            "none, give it the share that the model predicts for it on average."
        )
    new = read_label_shares({} if new is None else new, "new", count)
    if len(unknown := np.flatnonzero(np.isnan(new))):
        predicted = predict()
        for label in unknown.tolist():
            yes, was = predicted[:, label], np.array([1 - old[label], old[label]])
            new[label] = estimate_shares(np.column_stack([1 - yes, yes]), was, label)[1]
    shifts = special.logit(new.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)) - special.logit(old)
    return Calibration(by_label=np.column_stack([np.ones(count), shifts]))


def _read(model: keras.Model, batch: Any, multi_label: bool | None) -> Blueprint:
    try:
        return blueprint_of(model, batch, multi_label=multi_label)
    except NoSampleError as error:
        raise ValueError(f"{error} Pass a few real ones as `inputs` too.") from error.__cause__
    except ValueError as error:
        if "from_logits" in str(error):
            error.add_note(
                "`from_logits` is an argument of `keras_pcs.calibrate`. Call that first, and pass "
                "the model that it returns to `shift_prior`."
            )
        raise
