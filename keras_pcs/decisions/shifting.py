"""A model for a population in which the classes are more or less common."""

import contextlib
import itertools
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.maps import Calibration
from keras_pcs.data.wrappers import unwrap
from keras_pcs.decisions.predicting import input_batches, probabilities
from keras_pcs.decisions.prevalence import estimate_shares, read_shares
from keras_pcs.decisions.probing import NoSampleError, blueprint_of
from keras_pcs.evaluation.blueprint import Blueprint
from keras_pcs.models.augmentation import without_augmentation
from keras_pcs.models.weights import copy_weights, require_built

_LEAST_SHARE = 1e-12  # Stands in for 0, because a bias must be finite.


def shift_prior(model: Any, old: Any, new: Any = None, *, inputs: Any = None) -> keras.Model:
    """Returns a copy of a calibrated classifier for another prevalence of its classes.

    Each class's probability is multiplied by its new share over its old one, and the row is scaled
    to sum to 1. That is right if only the shares changed, and each class still looks as it did.

    Example:

    ```python
    known = keras_pcs.shift_prior(result.model, old=0.1, new=0.4)
    estimated = keras_pcs.shift_prior(result.model, old=np.bincount(y_val), inputs=x_new)
    ```

    Args:
        model: A calibrated classifier, such as a search's `model`. It is not changed.
        old: The prevalence in the data that calibrated it: a share or a count for each class, in
            order or as `{class: share}`. For two classes, the share of class 1 is enough.
        new: The prevalence where it will be used, in any of those forms.
        inputs: Unlabelled inputs from there, as arrays or batches. Unless `new` is given, it is
            estimated from them by maximum likelihood.

    Returns:
        A stock, uncompiled model with the same inputs and outputs. The shift is in its head's bias,
        or in added layers where a bias there would not be exact.

    Warns:
        UserWarning: If the inputs are too few, or the model too weak, for a good estimate.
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
        blueprint = _read(model, first)
        classes = coding.classes or list(range(blueprint.heads[0].num_classes))
        old = read_shares(old, "old", classes)
        if not old.all():
            raise ValueError(
                f"`old` gives class {classes[old.argmin()]!r} a share of 0, which no factor can "
                "change. Give it the share that the model predicts for it on average."
            )
        if new is None:
            batches, from_logits = itertools.chain([first], rest), blueprint.heads[0].from_logits
            new = estimate_shares(probabilities(model, batches, from_logits, "inputs"), old)
        else:
            new = read_shares(new, "new", classes)
    shift = Calibration(bias=np.log(np.maximum(new, _LEAST_SHARE) / old))
    bare = without_augmentation(model, blueprint.heads, blueprint.sample)
    return Blueprint(*bare, blueprint.sample).build(copy_weights(model), shift)


def _read(model: keras.Model, batch: Any) -> Blueprint:
    try:
        return blueprint_of(model, batch)
    except NoSampleError as error:
        raise ValueError(f"{error} Pass a few real ones as `inputs` too.") from error.__cause__
    except ValueError as error:
        if "from_logits" in str(error):
            error.add_note(
                "`from_logits` is an argument of `keras_pcs.calibrate`. Call that first, and pass "
                "the model that it returns to `shift_prior`."
            )
        raise
