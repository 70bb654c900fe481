"""Whether held-out rows resemble each other more than they resemble training rows.

If the rows are independent, a row's nearest held-out neighbour and its nearest one among as many
training rows are exchangeable, whatever the distance. In a group, the first has its label more
often.
"""

import dataclasses
from typing import Self

import numpy as np

from keras_pcs.data.checks.neighbours import count_copies, nearest
from keras_pcs.data.checks.survey import Survey, TrainingSurvey

_NEIGHBOURS = 64
# A few rows are tested first, and more only where those lead by so many standard errors.
_FEW_PROBES, _PROBES, _HINT = 500, 2000, 1.25
_FEWEST_ROWS = 30
_CLEAR = 4.0  # Standard errors.
_CLEAR_IF_AUGMENTED = 6.0  # Augmentation blurs the nearest neighbours most.


@dataclasses.dataclass(frozen=True)
class Neighbours:
    """Some held-out rows' neighbours. Arrays of two axes are `(rows, neighbours)`, nearest first.

    Attributes:
        rows: The rows.
        found: Their held-out neighbours.
        agree: Whether each of those has the row's label.
        agree_in_training: The same for the neighbours among the training rows.
        ratios: The distance to the nearest held-out row, over that to the nearest training row.
        have_gap: Whether the row's nearest held-out neighbours stand apart from its others.
        share: The share of the held-out rows that were searched. The training rows may be fewer.
        needed: By how many standard errors the nearest ranks must stand out from the others.
    """

    rows: np.ndarray
    found: np.ndarray
    agree: np.ndarray
    agree_in_training: np.ndarray
    ratios: np.ndarray
    have_gap: np.ndarray
    share: float
    needed: float

    @classmethod
    def of(cls, held: Survey, survey: TrainingSurvey) -> Self | None:
        """Compares the two sets, unless they have too few rows."""
        if (few := cls._of(held, survey, _FEW_PROBES)) is None or len(few.rows) < _FEW_PROBES:
            return few
        hint = _clearness(few.agree[:, 0] * 1.0 - few.agree_in_training[:, 0])
        return cls._of(held, survey, _PROBES) if hint > _HINT else few

    @classmethod
    def _of(cls, held: Survey, survey: TrainingSurvey, size: int) -> Self | None:
        training, needed = survey.samples, _CLEAR if survey.again is None else _CLEAR_IF_AUGMENTED
        order = np.random.default_rng(0).permutation(len(held))  # Equal rows stand side by side.
        labels = held.classes.numbers[order], training.classes.numbers[: len(training.points)]
        # The training data may be resampled, so both sides get the same number of each class.
        own, other = labels if training.classes.plain else (np.zeros_like(x) for x in labels)
        pool, known = order[_matched(own, other)], training.take(_matched(other, own))
        if len(pool) < _FEWEST_ROWS:
            return None
        # Rows that share their neighbours would count as more evidence than they are. So equal rows
        # are tested once, and no more rows than are searched.
        rows = pool[np.sort(np.unique(held.inputs[pool], return_index=True)[1])[:size]]
        probes = held.take(rows)
        places = np.full(len(held), -1)
        places[pool] = np.arange(len(pool))
        count = min(_NEIGHBOURS, len(pool) // 2)
        found, near = nearest(held.points[pool], probes.points, count, places[rows])
        others, far = nearest(known.points, probes.points, count)
        distances = near[:, 0] / far[:, 0], count_copies(near) > 0
        # Noise from augmentation blurs the training rows' order, so the others get as much.
        extra = np.median(far[:, -1] ** 2 - near[:, -1] ** 2)
        if survey.again is not None and extra > 0:
            points = held.points[pool]
            noise = np.random.default_rng(0).standard_normal(points.shape, "float32")
            points += noise * (extra / points.shape[1]) ** 0.5
            found = nearest(points, probes.points, count, places[rows])[0]
        label = probes.classes.numbers[:, None]
        agree = held.classes.numbers[pool[found]] == label, known.classes.numbers[others] == label
        return cls(rows, pool[found], *agree, *distances, len(pool) / len(held), needed)

    @property
    def show_copies(self) -> bool:
        """Whether many rows have a held-out neighbour twice as near as any training row."""
        # Where the training data are merely elsewhere, there is no gap.
        close = (self.ratios < 0.5) & self.have_gap
        lead = close * 1.0 - (self.ratios > 2)
        if _clearness(lead) <= _CLEAR or lead.mean() <= 0.1 * self.share:
            return False
        # Rows whose labels differ as strangers' do repeat by nature, as a month's timetable does.
        own, strangers = (1 - x[close, 0].mean() for x in (self.agree, self.agree_in_training))
        return own <= max(0.7 * strangers, 0.05)

    def group_size(self, units: np.ndarray | None) -> float:
        """Estimates how many rows share a label with each row, itself included, beyond its unit."""
        outside = np.ones_like(self.agree)
        if units is not None:
            outside = units[self.found] != units[self.rows, None]
        # Leaving out a row's unit moves its other neighbours up, and leaves the last ranks empty.
        agree = np.take_along_axis(self.agree, np.argsort(~outside, axis=1, kind="stable"), 1)
        present = np.arange(outside.shape[1]) < outside.sum(axis=1)[:, None]
        leads = (agree * 1.0 - self.agree_in_training) * present
        if _clearness(leads[:, 0]) < _CLEAR:
            return 1.0
        # Noise or augmentation in the training data gives a lead at every rank. So do groups that
        # fill all the ranks, but their rows always agree, and lie near each other.
        everywhere = leads[:, leads.shape[1] // 2 :].mean(axis=1)
        if agree[:, 0].mean() > 0.95 and np.mean(self.ratios < 1) > 0.75:
            everywhere = np.zeros(len(leads))
        elif _clearness(leads[:, 0] - everywhere) < self.needed:
            return 1.0
        mates = (leads.mean(axis=0) - max(everywhere.mean(), 0)).cumsum().max()
        return float(1 + mates / max(1 - self.agree_in_training.mean(), 0.01) / self.share)


def _clearness(values: np.ndarray) -> float:
    """Returns a sum in standard errors, if each term was as likely to be negative."""
    return float(values.sum() / np.sqrt(np.square(values).sum() + 1e-9))


def _matched(labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the first rows of each class, no more than there are of it among `others`."""
    order = np.argsort(labels, kind="stable")
    ranked = labels[order]
    places = np.arange(len(labels)) - np.searchsorted(ranked, ranked)
    return np.sort(order[places < np.bincount(others, minlength=ranked[-1] + 1)[ranked]])
