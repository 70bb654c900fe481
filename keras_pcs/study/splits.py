"""The held-out samples: which belong together, and which choose the winner or judge it."""

import dataclasses
import numbers
import warnings
from typing import Any, Self

import numpy as np

from keras_pcs.data.checks.groups import Grouping
from keras_pcs.data.checks.overlap import Used, check_equal_rows
from keras_pcs.data.checks.shares import shares_of
from keras_pcs.data.checks.sketches import Sketcher
from keras_pcs.data.checks.survey import survey_training
from keras_pcs.data.checks.validation import Reference
from keras_pcs.data.reading import HeldOutData, Prepare, TrainingData, open_held_out
from keras_pcs.data.splitting import number_units
from keras_pcs.decisions.prevalence import read_shares
from keras_pcs.engine.held_out import read_held_out
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.scoring.tasks.task import FEWEST_IN_A_CLASS, Task

# With fewer, a class's share is known no better than to a third of itself.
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
        seen: The training inputs, and the validation inputs.
        training_name: A name for the training data's contents.
        note: What the user should know about how the samples were used.
    """

    validation: Samples
    ranking: Samples
    holdout: Samples | None
    kind: str | float | None
    seen: tuple[Used, Used]
    training_name: str
    note: str | None

    def enough(self, own: Predictions, seed: int) -> Self:
        """Leaves out of the ranking the samples that could no longer change it.

        Args:
            own: The predictions of all the validation samples, by the user's model.
            seed: Decides which are kept.
        """
        samples, size = self.validation, _ENOUGH_SAMPLES
        if self.kind != "auto" or not samples.one_class_each or len(samples) < 2 * size:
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


@dataclasses.dataclass(frozen=True)
class Arguments:
    """What the user said of the validation data. The search's arguments describe most of it.

    Attributes:
        groups: Those that they named.
        prepare: What the data of a holdout go through before the network.
    """

    holdout: Any
    class_shares: np.ndarray | str | None
    allow_overlap: bool
    groups: Grouping | None
    prepare: Prepare
    allow_shift: bool = False


def split_validation(
    data: HeldOutData, training: TrainingData, task: Task, told: Arguments, seed: int
) -> Split:
    """Checks the validation data against the training data, and divides them."""
    sketcher, holdout, shares = Sketcher(data.table), told.holdout, told.class_shares
    survey = survey_training(training, sketcher, task.classes)
    size = task.num_classes if shares is None else None
    reference = Reference(survey, sketcher, told.allow_overlap, size, told.allow_shift)
    if isinstance(shares, str):
        known = survey.samples.classes
        shares = (
            shares_of(known, task.num_classes, weighted=False) if shares == "training" else None
        )

    def read(data: HeldOutData, name: str, groups: Grouping | None) -> tuple[Samples, str | None]:
        samples, note = read_held_out(data, name, task, groups, reference)
        return samples if shares is None else _with_shares(samples, shares, name), note

    samples, note = read(data, "validation_data", told.groups)
    trained_on = Used.of(survey.samples)
    seen = trained_on, Used(data.inputs, trained_on.repeat_by_nature)
    ranking, kind, judging = samples, holdout, None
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
        named = open_held_out(holdout, "holdout", samples.table.batch_size, prepare=told.prepare)
        kind, (judging, _) = "data", read(named, "holdout", None)
        if not told.allow_overlap:
            check_equal_rows(named.inputs, seen[1], "holdout", "validation_data")
    _warn_if_few(samples, task)
    if shares is not None:
        weighted = "The samples were weighted so that each class has the share in `class_shares`."
        note = " ".join(filter(None, [note, weighted]))
    return Split(samples, ranking, judging, kind, seen, survey.name, note)


def read_class_shares(given: Any, task: Task, classes: list[Any] | None) -> np.ndarray | str | None:
    """Reads the argument `class_shares`. `classes` are a wrapper's labels."""
    if given is None or (isinstance(given, str) and given == "validation"):
        return given
    scored = task.share_classes()
    if not isinstance(given, str):
        shares = read_shares(given, "class_shares", classes or list(range(task.num_classes)))
        if not shares[scored].all():
            raise ValueError(
                "`class_shares` needs a share above 0 for every class. To rule a class out, call "
                "`keras_pcs.shift_prior` on the result."
            )
        return shares
    if given != "training":
        raise ValueError(
            '`class_shares` must be "validation", "training", or a share or a count for each '
            f"class. Received: {given!r}."
        )
    return given


def _with_shares(samples: Samples, shares: np.ndarray, name: str) -> Samples:
    found = samples.class_shares(len(shares))
    missing = shares * (found == 0)
    if missing.max() * len(samples) > FEWEST_IN_A_CLASS or not shares[found > 0].any():
        raise ValueError(
            f"`{name}` has no sample of class {missing.argmax()}, so no weight can make that class "
            f"{missing.max():.1%} of them. Add some. If the samples were sorted by class, shuffle "
            "them before you split them."
        )
    return samples.with_class_shares(shares)


def _bad_holdout(holdout: Any, samples: Samples) -> ValueError:
    return ValueError(
        '`holdout` must be "auto", None, data, or a fraction that leaves some of the '
        f"{samples.num_units} validation {'samples' if samples.units is None else 'groups'} on "
        f"each side. Received: {holdout!r}."
    )


def _warn_if_few(validation: Samples, task: Task) -> None:
    if shortage := task.shortage(validation):
        warnings.warn(
            f"`validation_data` has too few samples for its figures to mean much: {shortage}",
            stacklevel=6,
        )
