"""Keeping the samples that judge the winner apart from those that choose it."""

import dataclasses
import numbers
import warnings
from typing import Any

import numpy as np

from keras_pcs.data.identity import check_overlap
from keras_pcs.data.reading import HeldOutData, Prepare, open_held_out
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.task import Task

_USUAL_FRACTION = 0.2
_FEWEST_TO_SPLIT = 100
# With fewer, a class's share is known no better than to a third of itself.
_FEWEST_IN_A_CLASS = 10


@dataclasses.dataclass(frozen=True)
class Split:
    """The held-out samples, by their jobs.

    Attributes:
        validation: All of `validation_data`.
        ranking: Those that fit, calibrate and rank the candidates.
        holdout: Those that only judge the winner, if any.
        fraction: The share of the validation data that is the holdout, if it comes from there.
        seen: The hashes of the training inputs, and of the validation inputs.
    """

    validation: Samples
    ranking: Samples
    holdout: Samples | None
    fraction: float | None
    seen: tuple[np.ndarray, np.ndarray]


def split_validation(
    data: HeldOutData, holdout: Any, task: Task, trained_on: np.ndarray, seed: int, prepare: Prepare
) -> Split:
    """Divides the validation data, and refuses any that the model has seen.

    Args:
        data: The validation data.
        holdout: The user's argument.
        task: Reads the labels.
        trained_on: The hashes of the training inputs.
        seed: Decides the split.
        prepare: What named data go through before the network.
    """
    samples = task.samples(data.table, "validation_data")
    split = Split(samples, samples, None, None, (trained_on, data.inputs))
    if isinstance(holdout, str) and holdout == "auto":
        holdout = _USUAL_FRACTION if len(samples) >= _FEWEST_TO_SPLIT else None
    if isinstance(holdout, numbers.Real | str):
        if isinstance(holdout, str) or not 1 <= float(holdout) * len(samples) <= len(samples) - 1:
            raise ValueError(
                '`holdout` must be "auto", None, data, or a fraction that leaves some of the '
                f"{len(samples)} validation samples on each side. Received: {holdout!r}."
            )
        mask = samples.stratified(float(holdout), seed)
        split = Split(samples, samples.take(~mask), samples.take(mask), float(holdout), split.seen)
    elif holdout is not None:
        named = open_held_out(holdout, "holdout", samples.table.batch_size, prepare=prepare)
        check_overlap(named.inputs, trained_on, "holdout", "train_data")
        check_overlap(named.inputs, data.inputs, "holdout", "validation_data")
        split = dataclasses.replace(split, holdout=task.samples(named.table, "holdout"))
    check_overlap(data.inputs, trained_on, "validation_data", "train_data")
    _warn_if_few(samples, task.head.num_classes)
    return split


def _warn_if_few(validation: Samples, num_classes: int) -> None:
    counts = np.bincount(validation.labels[validation.weights > 0], minlength=num_classes)
    if counts.min() < _FEWEST_IN_A_CLASS or counts.sum() < _FEWEST_TO_SPLIT:
        warnings.warn(
            f"`validation_data` has too few samples for its figures to mean much: {counts.sum():,} "
            f"in all, and {counts.min():,} of class {counts.argmin()}. Aim for at least "
            f"{_FEWEST_TO_SPLIT} in all and {_FEWEST_IN_A_CLASS} of each class.",
            stacklevel=4,
        )
