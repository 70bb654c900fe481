"""The held-out samples: which belong together, and which choose the winner or judge it."""

import dataclasses
import numbers
import warnings
from typing import Any, Self

import numpy as np

from keras_pcs.data.groups import Grouping, find_groups
from keras_pcs.data.identity import check_overlap
from keras_pcs.data.reading import HeldOutData, Prepare, open_held_out
from keras_pcs.data.splitting import number_units
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.task import Task
from keras_pcs.scoring.predictions import Predictions

_FEWEST_SAMPLES = 100
_FEWEST_LARGE_SAMPLES = 20
# With fewer, a class's share is known no better than to a third of itself.
_FEWEST_IN_A_CLASS = 10
# Ranking takes at least so many samples, and so many for each class, and as many as it needs for
# the standard error of the user's NLL to be this share of it. That of a difference is far less.
_ENOUGH_SAMPLES, _ENOUGH_IN_A_CLASS, _PRECISION = 50_000, 500, 0.005
_ENOUGH_UNITS = 1000


@dataclasses.dataclass(frozen=True)
class Split:
    """The held-out samples, by their jobs.

    Attributes:
        validation: All of `validation_data`.
        ranking: Those that fit, calibrate and rank the candidates.
        holdout: Those that only judge the winner, if any.
        kind: The user's `holdout`: "auto", None or a fraction. For data of its own it is "data".
        seen: The hashes of the training inputs, and of the validation inputs.
        note: What the user should know about how the samples were used.
    """

    validation: Samples
    ranking: Samples
    holdout: Samples | None
    kind: str | float | None
    seen: tuple[np.ndarray, np.ndarray]
    note: str | None

    def enough(self, own: Predictions, seed: int) -> Self:
        """Leaves out of the ranking the samples that could no longer change it.

        Args:
            own: The predictions of all the validation samples, by the user's model.
            seed: Decides which are kept.
        """
        samples, size = self.validation, _ENOUGH_SAMPLES
        if self.kind != "auto" or samples.rows or len(samples) < 2 * size:
            return self
        shares = own.weights / own.weights.sum()
        nll = shares @ own.losses
        by_unit = np.bincount(number_units(own.units, len(own)), shares * (own.losses - nll))
        needed = len(own) * (by_unit @ by_unit) / max(_PRECISION * nll, 1e-12) ** 2
        counts = np.bincount(own.labels)
        needed = max(needed, _ENOUGH_IN_A_CLASS * len(own) / counts[counts > 0].min())
        needed = max(needed, _ENOUGH_UNITS * len(own) / samples.num_units)
        while size < needed:  # In steps, so that another device comes to the same size.
            size *= 2
        if len(samples) < 2 * size:
            return self
        ranking = samples.take(samples.stratified(size / len(samples), seed))
        note = (
            f"A random {len(ranking):,} of the {len(samples):,} validation samples were enough to "
            "rank the candidates."
        )
        return dataclasses.replace(
            self, ranking=ranking, note=" ".join(filter(None, [self.note, note]))
        )

    def nominal(self, seed: int) -> tuple[float | None, Samples]:
        """Returns the holdout's share and the other samples, as a journal is named and probed.

        Journals of version 1 knew no groups, and set a fifth aside for "auto". They are found so.
        """
        share = self.kind if isinstance(self.kind, float) else None
        share = 0.2 if self.kind == "auto" and len(self.validation) >= 100 else share
        samples = dataclasses.replace(self.validation, units=None)
        return share, samples.take(~samples.stratified(share or 0, seed))


def split_validation(
    data: HeldOutData,
    grouping: Grouping,
    holdout: Any,
    task: Task,
    trained_on: np.ndarray,
    seed: int,
    prepare: Prepare,
) -> Split:
    """Divides the validation data, and refuses any that the model has seen.

    Args:
        data: The validation data.
        grouping: Its units.
        holdout: The user's argument.
        task: Reads the labels.
        trained_on: The hashes of the training inputs.
        seed: Decides the split.
        prepare: What named data go through before the network.
    """
    ranking = samples = task.samples(data.table, "validation_data", grouping.units)
    kind, judging = holdout, None
    if isinstance(holdout, numbers.Real):
        kind = float(holdout)
        mask = samples.stratified(kind, seed) if 0 < kind < 1 else np.zeros(1, bool)
        if mask.all() or not mask.any():
            raise _bad_holdout(holdout, samples)
        ranking, judging = samples.take(~mask), samples.take(mask)
    elif isinstance(holdout, str):
        if holdout != "auto":
            raise _bad_holdout(holdout, samples)
    elif holdout is not None:
        named = open_held_out(holdout, "holdout", samples.table.batch_size, prepare=prepare)
        check_overlap(named.inputs, trained_on, "holdout", "train_data")
        check_overlap(named.inputs, data.inputs, "holdout", "validation_data")
        kind, judging = "data", task.samples(named.table, "holdout", find_groups(named, None).units)
    check_overlap(data.inputs, trained_on, "validation_data", "train_data")
    _warn_if_few(samples, task)
    return Split(samples, ranking, judging, kind, (trained_on, data.inputs), grouping.note)


def _bad_holdout(holdout: Any, samples: Samples) -> ValueError:
    return ValueError(
        '`holdout` must be "auto", None, data, or a fraction that leaves some of the '
        f"{samples.num_units} validation {'samples' if samples.units is None else 'groups'} on "
        f"each side. Received: {holdout!r}."
    )


def _warn_if_few(validation: Samples, task: Task) -> None:
    if validation.rows:  # Some label or class is nearly always rare, and borrows from the others.
        fewest = _FEWEST_LARGE_SAMPLES if task.is_large else _FEWEST_SAMPLES
        if (count := np.count_nonzero(validation.weights)) < fewest:
            warnings.warn(
                f"`validation_data` has too few samples for its figures to mean much: {count:,}. "
                f"Aim for at least {fewest}.",
                stacklevel=4,
            )
        return
    counts = np.bincount(validation.labels[validation.weights > 0], minlength=task.num_classes)
    ignored = np.arange(len(counts)) == task.heads[0].kind.ignore_label
    counts = np.ma.masked_array(counts, ignored)
    if counts.min() < _FEWEST_IN_A_CLASS or counts.sum() < _FEWEST_SAMPLES:
        warnings.warn(
            f"`validation_data` has too few samples for its figures to mean much: {counts.sum():,} "
            f"in all, and {counts.min():,} of class {counts.argmin()}. Aim for at least "
            f"{_FEWEST_SAMPLES} in all and {_FEWEST_IN_A_CLASS} of each class.",
            stacklevel=4,
        )
