"""Keeping the samples that judge the winner apart from those that choose it."""

import numbers
import warnings
from typing import Any

import numpy as np

from keras_pcs.data.identity import check_overlap
from keras_pcs.data.reading import Prepare, open_held_out
from keras_pcs.evaluation.samples import Samples
from keras_pcs.models.head import Head

_USUAL_FRACTION = 0.2
_FEWEST_TO_SPLIT = 100
# With fewer, a class's share is known no better than to a third of itself.
_FEWEST_IN_A_CLASS = 10


def warn_if_few(validation: Samples, num_classes: int) -> None:
    """Warns where figures on the validation data would be mostly noise."""
    counts = np.bincount(validation.labels[validation.weights > 0], minlength=num_classes)
    if counts.min() < _FEWEST_IN_A_CLASS or counts.sum() < _FEWEST_TO_SPLIT:
        warnings.warn(
            f"`validation_data` has too few samples for its figures to mean much: {counts.sum():,} "
            f"in all, and {counts.min():,} of class {counts.argmin()}. Aim for at least "
            f"{_FEWEST_TO_SPLIT} in all and {_FEWEST_IN_A_CLASS} of each class.",
            stacklevel=3,
        )


def split_holdout(
    samples: Samples,
    inputs: np.ndarray,
    holdout: Any,
    head: Head,
    training_inputs: np.ndarray,
    seed: int,
    prepare: Prepare,
) -> tuple[Samples, Samples | None, float | None]:
    """Returns the samples that rank candidates, the holdout, and the fraction split off for it.

    Args:
        samples: The validation data.
        inputs: The hashes of their inputs.
        holdout: The user's argument.
        head: The model's head.
        training_inputs: The hashes of the training inputs.
        seed: Decides the split.
        prepare: What named data go through before the network.
    """
    if isinstance(holdout, str) and holdout == "auto":
        holdout = _USUAL_FRACTION if len(samples) >= _FEWEST_TO_SPLIT else None
    if holdout is None:
        return samples, None, None
    if not isinstance(holdout, numbers.Real | str):
        named = open_held_out(holdout, "holdout", samples.table.batch_size, prepare=prepare)
        check_overlap(named.inputs, training_inputs, "holdout", "train_data")
        check_overlap(named.inputs, inputs, "holdout", "validation_data")
        return samples, Samples.read(named.table, head, "holdout"), None
    if isinstance(holdout, str) or not 1 <= float(holdout) * len(samples) <= len(samples) - 1:
        raise ValueError(
            '`holdout` must be "auto", None, data, or a fraction that leaves some of the '
            f"{len(samples)} validation samples on each side. Received: {holdout!r}."
        )
    mask = samples.stratified(float(holdout), seed)
    return samples.take(~mask), samples.take(mask), float(holdout)
