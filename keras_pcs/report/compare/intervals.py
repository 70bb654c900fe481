"""Paired 95% intervals for the difference between two models' scores.

A plain bootstrap cannot draw what the data do not hold. Among 100 samples with 1% positives there
is often no positive, and whichever model says "negative" more firmly then wins every resample.
So each end of an interval allows for one more unit, whose labels go against that end. Its
weight is exponential, as in the Clopper-Pearson interval of a proportion, which is the Bayesian
bootstrap of the data plus one adverse unit. The allowance fades as 1/n.

No image or sentence has every one of its labels go one way. For those, the adverse unit is the most
adverse one that was seen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from keras_pcs.report.compare import resampling, units
from keras_pcs.report.compare.rows import Row, RowScore
from keras_pcs.scoring.predictions import Predictions

_NUM_ERROR_DRAWS = 200


class Interval(NamedTuple):
    """A difference between two scores, and the ends of its 95% interval."""

    estimate: float
    low: float
    high: float

    def widened(self, choices: int) -> "Interval":
        """Returns the interval stretched until each end has a level of at most 0.05 / choices.

        The stretch is that of a normal distribution: so far out, resamples are too few to count.
        """
        stretch = float(special.ndtri(0.05 / choices) / special.ndtri(0.025))
        return self.stretched(stretch)

    def stretched(self, stretch: float) -> "Interval":
        """Returns the interval so many times as wide about its estimate, and never narrower."""
        if stretch <= 1:
            return self
        middle, low, high = self
        return Interval(middle, *(middle + stretch * (end - middle) for end in (low, high)))


class Bootstrap:
    """Compares rows on the same resamples of whole units.

    Args:
        rows: The models.
        objective: The search's score, or `None` if that is the calibrated NLL.
        seed: Fixes the resamples.
    """

    def __init__(self, rows: Sequence[Row], objective: RowScore | None, seed: int) -> None:
        self._rows, self._objective, self._seed = rows, objective, seed
        self._units = units.numbers(rows[0].raw)
        self._too_few = units.too_few(rows[0].raw)
        self._decisions = [row.calibrated.predicted for row in rows]
        self._sums = np.vstack([resampling.sums(row.calibrated) for row in rows])
        self._scores = resampling.figures(self._sums)
        self._draws = resampling.resample_figures(rows, seed)
        if objective is not None:
            self._reweight = all(resampling.counts_weights(row, objective) for row in rows)
            self._scores["objective"] = np.array([objective(r.raw, r.calibrated) for r in rows])
            self._draws["objective"] = resampling.resample_objective(
                rows, objective, reweight=self._reweight, seed=seed
            )

    def differences(self, index: int, reference: int, choices: int = 1) -> dict[str, Interval]:
        """Returns one row's `nll`, `error`, `ece` and `objective` minus another's.

        Each interval is `widened` for `choices`.
        """
        moves = [
            (self._moves(index, *surprise), self._moves(reference, *surprise))
            for surprise in self._surprises(index, reference)
        ]
        intervals = {}
        for name, scores in self._scores.items():
            estimate = float(scores[index]) - float(scores[reference])
            if self._too_few:
                intervals[name] = Interval(estimate, -np.inf, np.inf)
                continue
            draws = self._draws[name][:, index] - self._draws[name][:, reference]
            effects = [ours[name] - theirs[name] for ours, theirs in moves]
            found = _interval(estimate, draws, effects, self._seed).widened(choices)
            found = found.stretched(self._rows[0].raw.redundancy ** 0.5)
            if (self._draws[name] >= 0).all():  # Such a score cannot fall by more than it is.
                found = found._replace(low=max(found.low, min(-float(scores[reference]), estimate)))
            intervals[name] = found
        intervals.setdefault("objective", intervals["nll"])
        return intervals

    def _surprises(self, index: int, reference: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns the units, as samples and labels, that would most favour either model.

        They are where the models' probabilities lie furthest apart, and where their decisions
        differ. Ratios of probabilities would pick classes that both models rule out.
        """
        a, b = self._rows[index].calibrated, self._rows[reference].calibrated
        if any(part.dense for part in a.parts):
            changes = a.losses - b.losses, a.correct * 1.0 - b.correct
            sums = [np.bincount(self._units, a.weights * change) for change in changes]
            extremes = {int(end(totals)) for totals in sums for end in (np.argmax, np.argmin)}
            members = (np.flatnonzero(self._units == unit) for unit in extremes)
            return [(samples, a.labels[samples]) for samples in members]
        decisions = self._decisions[index], self._decisions[reference]
        choices = [(labels, decisions[0] != decisions[1]) for labels in decisions]
        ends, gaps = np.concatenate(list(map(_widest_gaps, a.pieces(), b.pieces())), axis=-1)
        choices += zip(ends.astype(int), gaps, strict=True)
        surprises = []
        for labels, stakes in choices:
            unit = np.bincount(self._units, stakes * a.weights).argmax()
            samples = np.flatnonzero(self._units == unit)
            surprises.append((samples, labels[samples]))
        return surprises

    def _moves(self, index: int, samples: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        """Returns how far one more unit like this, with these labels, moves a row's scores."""
        row = self._rows[index]
        extra = resampling.relabel(row.calibrated.take(samples), slice(None), labels)
        after = resampling.figures(self._sums[index] + resampling.sums(extra)[0])
        moves = {name: float(after[name] - self._scores[name][index]) for name in after}
        if self._objective is not None:
            # Reweighting cannot add samples, so the unit is relabelled and then counted twice.
            raw, calibrated = (
                resampling.relabel(p, samples, labels) for p in (row.raw, row.calibrated)
            )
            changed, once = Row(row.name, raw, calibrated), np.ones(len(raw))
            with_extra, without = (
                resampling.score_resample(changed, self._objective, c, reweight=self._reweight)
                for c in (once + np.bincount(samples, minlength=len(raw)), once)
            )
            moves["objective"] = with_extra - without
        return moves


def _widest_gaps(a: Predictions, b: Predictions) -> np.ndarray:
    """Returns the classes that `a` most favours and disfavours against `b`, and by how far."""
    gaps = a.probabilities - b.probabilities
    ends = np.array([gaps.argmax(axis=1), gaps.argmin(axis=1)])
    return np.array([ends, np.abs(gaps[np.arange(len(a)), ends])])


def standard_error(first: Row, second: Row, objective: RowScore | None, seed: int) -> float:
    """Returns the paired standard error, by units, of the difference in two rows' objective.

    Args:
        first: One model.
        second: Another, on the same samples.
        objective: The score, or `None` for the calibrated NLL, which needs no resamples.
        seed: Fixes the resamples.

    Returns:
        The standard error, or 0.0 if there is one unit or the objective has no finite values.
    """
    count, weights = units.count(first.raw), first.raw.weights
    if count < 2:
        return 0.0
    if objective is None:
        gaps = second.calibrated.losses - first.calibrated.losses
        shares = weights / weights.sum()
        by_unit = np.bincount(units.numbers(first.raw), shares * (gaps - (shares * gaps).sum()))
        variance = (by_unit**2).sum()
    else:
        pair = first, second
        reweight = all(resampling.counts_weights(row, objective) for row in pair)
        draws = resampling.resample_objective(
            pair, objective, reweight=reweight, seed=seed, num_draws=_NUM_ERROR_DRAWS
        )
        gaps = np.diff(draws[~np.isnan(draws).any(axis=1)])
        variance = gaps.var() if len(gaps) else 0.0
    variance *= first.raw.redundancy
    return float(np.sqrt(variance * count / (count - 1))) if np.isfinite(variance) else 0.0


def _interval(estimate: float, draws: np.ndarray, effects: list[float], seed: int) -> Interval:
    weights = np.random.default_rng([seed, 1]).exponential(size=len(draws))
    lower = draws + weights * np.nanmin([0.0, *effects])
    upper = draws + weights * np.nanmax([0.0, *effects])
    # A resample without a score counts against both ends.
    low = np.quantile(np.where(np.isnan(lower), -np.inf, lower), 0.025, method="lower")
    high = np.quantile(np.where(np.isnan(upper), np.inf, upper), 0.975, method="higher")
    # Resampling inflates ECE, which can leave the estimate outside the percentiles.
    return Interval(estimate, min(float(low), estimate), max(float(high), estimate))
