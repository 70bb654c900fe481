"""Held-out samples that the model has already seen: as they are, changed a little, or as copies."""

import dataclasses
import math
import warnings
from typing import NamedTuple, Self

import numpy as np

from keras_pcs.data.checks.neighbours import LINKED, count_copies, nearest
from keras_pcs.data.checks.sketches import Sketcher
from keras_pcs.data.checks.survey import Survey, TrainingSurvey

# Beyond this share of unexplained overlap, scores describe the training data and not new data.
_TOLERATED = 0.05
_PROBES, _NEIGHBOURS, _ON_LINES = 512, 32, 8
# With more training rows, and for an image's further views, half as many probes keep the cost down.
_MANY_ROWS = 20_000
_FEWEST_ROWS = 30
_CLEAR = 4.5  # Standard errors.
_HARM = "A model looks better on samples that it has seen, and would be calibrated wrongly."
_OVERRIDE = "If new samples will be just as close to the training data, pass `allow_overlap=True`."


class _Twins(NamedTuple):
    """How some rows stand to their nearest training rows.

    Attributes:
        tight: How many of those are equal to each, or far nearer than the others.
        loose: The same for a narrower gap.
        agree: `(rows, neighbours)`, whether they have its label.
        between: Whether it lies on the straight line between two of them.
    """

    tight: np.ndarray
    loose: np.ndarray
    agree: np.ndarray
    between: np.ndarray


@dataclasses.dataclass(frozen=True)
class Used:
    """The hashes of some inputs, and whether equal ones have other labels, as copies never do."""

    hashes: np.ndarray
    repeat_by_nature: bool = False

    def __len__(self) -> int:
        return len(self.hashes)

    def hold(self, others: np.ndarray) -> np.ndarray:
        """Tells which of some other hashes are among these. `np.isin` takes ten times as long."""
        ranked = np.sort(self.hashes)
        return np.searchsorted(ranked, others, "right") > np.searchsorted(ranked, others)

    @classmethod
    def of(cls, survey: Survey) -> Self:
        """Returns those of a survey."""
        order = np.argsort(survey.inputs, kind="stable")
        repeats = np.diff(survey.inputs[order]) == 0
        differ = np.diff(survey.classes.numbers[order])[repeats] != 0
        return cls(survey.inputs, bool(differ.sum() > max(_TOLERATED * len(differ), 10)))


def overlaps(held_out: np.ndarray, used: Used) -> bool:
    """Tells from their hashes whether so many held-out inputs were used that scores mislead."""
    return _excess(held_out, used) > _TOLERATED * len(held_out)


def check_equal_rows(held_out: np.ndarray, used: Used, name: str, used_name: str) -> None:
    """Refuses held-out inputs that are among the used ones, and warns if only a few are."""
    if _excess(held_out, used) <= 0:
        return
    message = (
        f"`{name}` and `{used_name}` overlap: {used.hold(held_out).sum()} of the "
        f"{len(held_out)} samples in the first are also in the second."
    )
    if overlaps(held_out, used):
        raise ValueError(
            f"{message} {_HARM} Keep the two apart; after `fit(validation_split=...)`, pass only "
            f"the part before the split as `train_data`. {_OVERRIDE}"
        )
    warnings.warn(
        f"{message} So few matter little, and may be chance duplicates. Drop them to silence this.",
        stacklevel=6,
    )


def check_overlap(held: Survey, training: TrainingSurvey, sketcher: Sketcher, name: str) -> None:
    """Refuses held-out samples of which the model has trained on some version."""
    cause, used = None, Used.of(training.samples)
    if not overlaps(held.inputs, used):
        views = zip(held.views(), training.samples.views(), strict=True)
        causes = (
            _too_near(*pair, sketcher, _PROBES // 2 if view or len(used) > _MANY_ROWS else _PROBES)
            for view, pair in enumerate(views)
        )
        cause = _passing_by(held, used, training.again) or next(filter(None, causes), None)
    if cause:
        raise ValueError(f"`{name}` and `train_data` overlap: {cause}. {_HARM} {_OVERRIDE}")
    check_equal_rows(held.inputs, used, name, "train_data")


def _excess(held_out: np.ndarray, used: Used) -> float:
    """Counts the shared inputs that chance does not explain, given their hashes.

    A table of a few categories repeats rows by nature. A new sample has a twin in a set about as
    often as that set's own samples do.
    """
    expected = _count_twins(used.hashes) / len(used) * len(held_out)
    if not used.repeat_by_nature:  # Oversampling makes twins in one set alone.
        expected = min(expected, (_count_twins(held_out) + 3) * max(len(used) / len(held_out), 1))
    return used.hold(held_out).sum() - expected - 4 * math.sqrt(expected)


def _count_twins(hashes: np.ndarray) -> int:
    counts = np.unique(hashes, return_counts=True)[1]
    return int(counts[counts > 1].sum())


def _passing_by(held: Survey, used: Used, again: np.ndarray | None) -> str | None:
    """Augmentation leaves a few samples as they are, and other ones in each pass.

    How many are in both of two passes then tells how many there are in all, by Chapman's estimate.
    """
    if again is None:
        return None
    passes = used, dataclasses.replace(used, hashes=again)
    if min(_excess(held.inputs, own) for own in passes) <= 0:
        return None
    first, second = (own.hold(held.inputs) for own in passes)
    total = (first.sum() + 1) * (second.sum() + 1) / ((first & second).sum() + 1) - 1
    if total <= max(_TOLERATED / 2 * len(held), 2 * (first | second).sum()):
        return None
    return (
        "each pass over the second holds other samples of the first, so its augmentation is "
        "given them all. Split the samples before you build the training pipeline"
    )


def _too_near(held: Survey, training: Survey, sketcher: Sketcher, count: int) -> str | None:
    """A new sample lies no nearer to the training rows than those lie to each other."""
    if min(len(held), len(training.points)) < _FEWEST_ROWS:
        return None
    rows = np.random.default_rng(0).permutation(len(held))[:count]
    new = _twins(held.take(rows), training, None)
    if _exceed_training(new, training, count):
        return (
            "samples of the first lie far nearer to training samples than those lie to each other, "
            "as if they were the same ones with noise, rounding or augmentation. Split the samples "
            "before you change any"
        )
    readings = new, new._replace(tight=new.loose)
    copied = any(_were_copied(held, rows, twins, training, sketcher) for twins in readings)
    if copied or _were_interpolated(held, rows, new, sketcher):
        return (
            "many samples of the first have copies with the same label in the second, as when "
            "samples are oversampled or augmented and then split, or a patient is on both sides. "
            "Split first, by patient if there are any, and resample only the training data"
        )
    return None


def _exceed_training(new: _Twins, training: Survey, count: int) -> bool:
    """Tells whether held-out rows have clearly more twins than `count` training rows have."""

    def signs(twins: _Twins) -> np.ndarray:
        # Where noise hides a twin among its neighbours, it still has the same label.
        same = twins.agree[:, 0]
        return np.stack([(twins.tight > 0) & same, same - twins.agree[:, 1:5].mean(axis=1)])

    if (first := signs(new)).mean(axis=1).max() <= _TOLERATED:
        return False
    own = np.arange(min(len(training.points), count))
    second = signs(_twins(training.take(own), training, own))
    error = np.sqrt(sum(x.var(axis=1) / x.shape[1] for x in (first, second)))
    gap = first.mean(axis=1) - second.mean(axis=1)
    return bool((gap > np.maximum(2 * _TOLERATED, _CLEAR * error)).any())


def _twins(probes: Survey, training: Survey, own: np.ndarray | None) -> _Twins:
    found, distances = nearest(training.points, probes.points, _NEIGHBOURS, own)
    ranked = np.sort(training.inputs[: len(training.points)])
    equal = np.searchsorted(ranked, probes.inputs, "right") - np.searchsorted(ranked, probes.inputs)
    equal -= own is not None
    agree = training.classes.numbers[found] == probes.classes.numbers[:, None]
    gaps = count_copies(distances), count_copies(distances, LINKED)
    count, loose = (np.where(equal > 0, equal, gap) for gap in gaps)
    steps = training.points[found[:, :_ON_LINES]].astype(float) - probes.points[:, None]
    steps /= distances[:, :_ON_LINES, None]
    cosines = steps @ steps.transpose(0, 2, 1)
    return _Twins(count, loose, agree, cosines.min(axis=(1, 2)) < 1e-5 - 1)


def _were_interpolated(held: Survey, rows: np.ndarray, twins: _Twins, sketcher: Sketcher) -> bool:
    """SMOTE puts new rows of one class on the lines between others. A grid has all classes so."""
    classes = np.unique(held.classes.numbers[rows], return_inverse=True)[1]
    sizes, counts = np.bincount(classes), np.bincount(classes, twins.between)
    worst, rates = counts.argmax(), counts / sizes
    if counts[worst] < 15 or not ((rates < rates[worst] / 20) & (sizes >= _FEWEST_ROWS)).any():
        return False
    some = rows[twins.between & (classes == worst)][:25]
    found = nearest(held.points, held.points[some], _ON_LINES, some)[0]
    return rates[worst] > 0.15 and sketcher.differ_widely(some, found[:, -1])


def _were_copied(
    held: Survey, rows: np.ndarray, twins: _Twins, training: Survey, sketcher: Sketcher
) -> bool:
    """Tells copies that were made before the split from rows that repeat by nature.

    Copies are about equally many for each row, and always have its label. They fill one class and
    leave another alone, or else they have too much detail to meet by chance.
    """
    labels, classes = np.unique(held.classes.numbers[rows], return_inverse=True)
    ranked = np.sort(training.classes.numbers[: len(training.points)])
    members = (np.searchsorted(ranked, labels, "right") - np.searchsorted(ranked, labels))[classes]
    twinned = (twins.tight > 0) & (2 * twins.tight < members)  # Or else its twins are its class.
    sizes = np.bincount(classes)
    rates = np.bincount(classes, twinned) / sizes
    suspects = twinned & ((twinned.mean() >= 0.5) | ((rates >= 0.5) & (sizes >= 10))[classes])
    counts = twins.tight[suspects]
    if len(counts) < 15 or counts.std() > counts.mean():
        return False
    inside, differ = np.arange(twins.agree.shape[1]) < counts[:, None], ~twins.agree[suspects]
    within = differ[inside].mean()
    beyond = differ[~inside].mean() if not inside.all() else 0.5
    rate = rates[classes[suspects]].mean()
    is_partial = ((rates < rate / 2) & (sizes >= 10)).any()
    if within >= beyond * (0.25 if is_partial else 0.05) or beyond < _TOLERATED:
        return False
    if is_partial and rate > 0.9 and len(np.unique(held.inputs[rows[suspects]])) >= _FEWEST_ROWS:
        return True
    # Nobody copies all their data so often, unless each copy is changed.
    are_equal = Used(training.inputs).hold(held.inputs[rows[suspects]]).mean() > 0.9
    are_few = len(counts) < 2 * _TOLERATED * len(rows)
    if not is_partial and (are_few or np.median(counts) > (4 if are_equal else 16)):
        return False
    some = rows[suspects][:25]
    found, distances = nearest(held.points, held.points[some], 2 * _NEIGHBOURS, some)
    return sketcher.differ_widely(some, found[np.arange(len(some)), count_copies(distances)])
