"""Paired 95% intervals for the difference between two models' scores.

A plain bootstrap cannot draw what the data do not hold. Among 100 samples with 1% positives there
is often no positive, and whichever model says "negative" more firmly then wins every resample.
So each end of an interval allows for one more sample, whose label goes against that end. Its
weight is exponential, as in the Clopper-Pearson interval of a proportion, which is the Bayesian
bootstrap of the data plus one adverse sample. The allowance fades as 1/n.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_pcs.calibration import scores
from keras_pcs.report import resampling
from keras_pcs.report.rows import Objective, Row

# Below this effective number of samples, (Σw)² / Σw², resampling says nothing.
_MIN_SAMPLES = 5


class Interval(NamedTuple):
    """A difference between two scores, and the ends of its 95% interval."""

    estimate: float
    low: float
    high: float


class Bootstrap:
    """Compares rows on the same resamples.

    Args:
        rows: The models.
        objective: The search's score, or `None` if that is the calibrated NLL.
        seed: Fixes the resamples.
    """

    def __init__(self, rows: Sequence[Row], objective: Objective | None, seed: int) -> None:
        self._rows = rows
        self._seed = seed
        self._draws = resampling.resample_figures(rows, seed)
        self._scores: dict[str, Objective] = {
            "nll": lambda _, calibrated: scores.nll(calibrated),
            "error": lambda _, calibrated: scores.error(calibrated),
            "ece": lambda _, calibrated: scores.ece(calibrated),
        }
        self._reweight = dict.fromkeys(self._scores, True)
        if objective is not None:
            reweight = all(resampling.counts_weights(row, objective) for row in rows)
            self._scores["objective"] = objective
            self._reweight["objective"] = reweight
            self._draws["objective"] = resampling.resample_objective(
                rows, objective, reweight=reweight, seed=seed
            )

    def differences(self, index: int, reference: int) -> dict[str, Interval]:
        """Returns one row's `nll`, `error`, `ece` and `objective` minus another's."""
        pair = self._rows[index], self._rows[reference]
        surprises = _surprises(*pair)
        weights = pair[0].raw.weights
        too_few = weights.sum() ** 2 < _MIN_SAMPLES * (weights**2).sum()
        intervals = {}
        for name, score in self._scores.items():
            ours, theirs = (float(score(row.raw, row.calibrated)) for row in pair)
            if too_few:
                intervals[name] = Interval(ours - theirs, -np.inf, np.inf)
                continue
            draws = self._draws[name][:, index] - self._draws[name][:, reference]
            effects = [self._effect(name, pair, *surprise) for surprise in surprises]
            intervals[name] = _interval(ours - theirs, draws, effects, self._seed)
        intervals.setdefault("objective", intervals["nll"])
        return intervals

    def _effect(self, name: str, pair: tuple[Row, Row], sample: int, label: int) -> float:
        """Returns how far one more sample like this, with this label, moves the difference."""
        once = np.ones(len(pair[0].raw))
        twice = once.copy()
        twice[sample] = 2
        ours, ours_before, theirs, theirs_before = (
            resampling.score_resample(row, self._scores[name], c, reweight=self._reweight[name])
            for row in (resampling.relabel(row, sample, label) for row in pair)
            for c in (twice, once)
        )
        return (ours - theirs) - (ours_before - theirs_before)


def _surprises(first: Row, second: Row) -> list[tuple[int, int]]:
    """Returns the samples and labels that would most favour either model.

    They are where the models' probabilities lie furthest apart, and where their decisions differ.
    Ratios of probabilities would pick classes that both models rule out.
    """
    a, b = first.calibrated, second.calibrated
    gaps = a.probabilities - b.probabilities
    gaps *= a.weights[:, None]
    surprises = [divmod(int(cell), gaps.shape[1]) for cell in (gaps.argmax(), gaps.argmin())]
    decisions = a.logits.argmax(axis=1), b.logits.argmax(axis=1)
    disputed = int(((decisions[0] != decisions[1]) * a.weights).argmax())
    return surprises + [(disputed, int(decision[disputed])) for decision in decisions]


def _interval(estimate: float, draws: np.ndarray, effects: list[float], seed: int) -> Interval:
    weights = np.random.default_rng([seed, 1]).exponential(size=len(draws))
    lower = draws + weights * np.nanmin([0.0, *effects])
    upper = draws + weights * np.nanmax([0.0, *effects])
    # A resample without a score counts against both ends.
    low = np.quantile(np.where(np.isnan(lower), -np.inf, lower), 0.025, method="lower")
    high = np.quantile(np.where(np.isnan(upper), np.inf, upper), 0.975, method="higher")
    # Resampling inflates ECE, which can leave the estimate outside the percentiles.
    return Interval(estimate, min(float(low), estimate), max(float(high), estimate))
