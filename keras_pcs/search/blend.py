"""The third stage: each weight becomes a learned mean of its predecessors.

A blend overfits the samples that fit it, so it is cross-fitted. Each half of the samples fits one
blend, which predicts the other half. Those predictions calibrate and rank the candidate, whose
weights are the mean of the two blends. Every sample thus serves both purposes, never both at once.
"""

import dataclasses
import functools
import gc
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.stats

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.calibration.scaling import rescale
from keras_pcs.evaluation.evaluator import Evaluator
from keras_pcs.evaluation.mixing import Mixer
from keras_pcs.evaluation.polishing import Polisher
from keras_pcs.evaluation.samples import Samples
from keras_pcs.models.parking import ParkedWeights
from keras_pcs.predecessors.reader import Combination
from keras_pcs.search.journal import Journal
from keras_pcs.search.trial import Kind, Record, Scorer

_MOST_GROUPS = 12
_FEWEST_SAMPLES = 64
_ELITE = 0.2  # The share of the trials that decide where the blend starts.
# Polishing rates, as shares of how far the weights spread in training. That makes them fit a
# network that was fine-tuned gently as well as one that was trained from nothing.
_POLISH_RATES = (0.03, 0.1, 0.3, 1.0)
_HALF_REFRESH_SAMPLES = 1024  # A half's blend is only scored, and there are up to ten of them.
_STANDARD_ERRORS = 2
_PARTS = 10  # Into which the samples are cut to estimate a standard error.
_NEGLIGIBLE_BYTES = 2**25


class _Outcome(NamedTuple):
    record: Record
    raw: Predictions
    halves: list[ParkedWeights]


@dataclasses.dataclass
class Blend:
    """Blends the predecessors, and then polishes the blend if that is allowed and helps."""

    evaluator: Evaluator
    scorer: Scorer
    cache_bytes: int
    polish: bool

    def __post_init__(self) -> None:
        evaluator, weights = self.evaluator, self.evaluator.working.network.weights
        block_of = {
            index: number
            for number, name in enumerate(evaluator.choices)
            for index in evaluator.blocks[name]
            if weights[index].trainable and index not in evaluator.reader.constants
        }
        self._sizes = {index: math.prod(weights[index].shape) for index in block_of}
        # A stack is copied on its way to the device. The largest go first, while there is room.
        self._block_of = dict(sorted(block_of.items(), key=lambda item: -self._sizes[item[0]]))
        self._bytes = 4 * sum(self._sizes.values())
        self._method = self.scorer.method if self.scorer.objective.calibrated else None

    @property
    def obstacle(self) -> str | None:
        """Why there can be no blend, if so."""
        if not self._block_of:
            return "every weight that changed in training is now frozen"
        if len(self.evaluator.samples) < _FEWEST_SAMPLES:
            return f"it needs {_FEWEST_SAMPLES} validation samples besides the holdout"
        if self.cache_bytes < 2 * self._bytes:
            return f"it needs `cache_bytes` of at least {2 * self._bytes:,}"
        return None

    def run(self, journal: Journal) -> None:
        """Adds the blend to the journal, unless it has one like it that knew of every trial."""
        evaluator, reader = self.evaluator, self.evaluator.reader
        room = self.cache_bytes // max(self._bytes, 2 * 4 * max(self._sizes.values()))
        count = int(min(_MOST_GROUPS, len(reader.epochs), max(2, room)))
        latest = journal.of_kind(Kind.TRIAL, Kind.BLEND)[-1:]
        if latest and latest[0].num_groups == count:
            return
        members = np.array_split(np.arange(len(reader.epochs)), count)
        groups = [[reader.epochs[member] for member in group] for group in members]
        outcome, shares, spread = self._mixed(groups, journal.of_kind(Kind.TRIAL))
        _release(count * self._bytes)  # The mixer's stacks.
        weights = ParkedWeights.mean(*outcome.halves)
        if self.polish:
            outcome, weights = self._polished(outcome, weights, spread)
            _release(2 * self._bytes)  # Adam's moments.
        record, raw, _ = outcome

        if rival := journal.best:
            evaluator.load_weights(journal.best_weights())
            allowance = self._allowance(record, raw, rival, evaluator.predict())
            record = dataclasses.replace(record, allowance=allowance)
        evaluator.load({})
        evaluator.working.load(weights)
        evaluator.refresh()
        combination: Combination = {
            reader.manifest.weights[index].label: {
                epoch: share / len(group)
                for group, share in zip(groups, row.tolist(), strict=True)
                for epoch in group
            }
            for index, row in sorted(zip(self._block_of, shares, strict=True))
        }
        trial = dataclasses.replace(record.trial, combination=combination)
        record = dataclasses.replace(record, trial=trial, num_groups=count)
        journal.append(record, evaluator.working.weights)

    def _mixed(
        self, groups: list[list[float]], trials: list[Record]
    ) -> tuple[_Outcome, np.ndarray, float]:
        """Fits shares to each half.

        Returns:
            The outcome, the halves' mean shares, and the weights' deviation among the groups.
        """
        evaluator, start = self.evaluator, self._start(groups, trials)
        shares, variances = [], []

        def stacks() -> Iterator[tuple[int, np.ndarray]]:
            means = [
                evaluator.reader.mix(dict.fromkeys(self._block_of, dict.fromkeys(g, 1 / len(g))))
                for g in groups
            ]
            for index in self._block_of:
                stack = np.empty((len(groups), self._sizes[index]), "float32")
                for row, mean in zip(stack, means, strict=True):
                    row[:] = next(mean)[1].reshape(-1)
                centre = stack.mean(axis=0)
                variances.append(np.mean([np.square(row - centre).sum() for row in stack]))
                yield index, stack

        def mix(half: int, samples: Samples) -> None:
            shares.append(mixer.learn(samples, start, self._method, evaluator.seed))

        evaluator.load({})
        with evaluator.working.replicas.scope():
            mixer = Mixer(evaluator.working, stacks(), self._block_of)
        outcome = self._cross_fit(mix)
        return outcome, np.mean(shares, axis=0), math.sqrt(sum(variances) / (self._bytes / 4))

    def _polished(
        self, mixed: _Outcome, mean: ParkedWeights, spread: float
    ) -> tuple[_Outcome, ParkedWeights]:
        """Polishes each half's blend at rising rates, for as long as that helps."""
        with self.evaluator.working.replicas.scope():
            polisher, best = Polisher(self.evaluator.working), mixed

        def polish(rate: float, starts: list[ParkedWeights], half: int, samples: Samples) -> None:
            self.evaluator.load({})
            self.evaluator.working.load(starts[half])
            polisher.polish(samples, rate * spread, self._method, self.evaluator.seed)

        for rate in _POLISH_RATES:
            new = self._cross_fit(functools.partial(polish, rate, mixed.halves))
            if new.record.trial.score >= best.record.trial.score:
                # Much of what one half's polish loses is noise that the mean of the two cancels.
                if best is mixed and not self._clearly_better(mixed, new):
                    best = new
                return best, ParkedWeights.mean(*best.halves)
            best = new
        # Even the highest rate helped, and the mean of two halves moves only as far as one. Short
        # of that, a polish on all samples gains little and is more confident than the halves were.
        if self._clearly_better(best, mixed):
            polish(rate, [mean], 0, self.evaluator.samples)
            weights = self.evaluator.working.park(self._block_of)
            if all(np.isfinite(value).all() for value in weights.values()):
                return best, weights
        return best, ParkedWeights.mean(*best.halves)

    def _clearly_better(self, first: _Outcome, second: _Outcome) -> bool:
        allowance = self._allowance(first.record, first.raw, second.record, second.raw)
        return first.record.trial.score + allowance <= second.record.trial.score

    def _cross_fit(self, fit: Callable[[int, Samples], None]) -> _Outcome:
        """Calls `fit` on each half. Returns the score on the other halves."""
        working, samples = self.evaluator.working, self.evaluator.samples
        first = samples.stratified(0.5, self.evaluator.seed)
        logits = np.empty((len(samples), working.head.num_classes))
        halves = []
        for half, mask in enumerate([first, ~first]):
            fit(half, samples.take(mask))
            self.evaluator.refresh(_HALF_REFRESH_SAMPLES)
            logits[~mask] = working.predict(samples.take(~mask)).logits
            halves.append(working.park(self._block_of))
        raw = samples.predictions(logits)
        return _Outcome(self.scorer(Kind.BLEND, {}, raw), raw, halves)

    def _allowance(
        self, own: Record, own_raw: Predictions, rival: Record, rival_raw: Predictions
    ) -> float:
        """Returns by how much a rival must score better before it is clearly better.

        A cross-fitted score is too high, as it is that of blends which each saw half the samples.
        The best of many other scores is too low. So a near tie goes to the blend.
        """
        if own.trial.failed or rival.trial.failed:
            return 0.0

        def scores(record: Record, raw: Predictions) -> np.ndarray:
            counted = np.flatnonzero(raw.weights)
            parts = [raw.take(counted[start::_PARTS]) for start in range(min(_PARTS, len(counted)))]
            return np.array(
                [self.scorer.objective(p, rescale(p, record.calibration)) for p in parts]
            )

        try:
            error = scipy.stats.sem(scores(own, own_raw) - scores(rival, rival_raw))
        except ValueError:  # The user's objective may need classes that a part lacks.
            return 0.0
        return _STANDARD_ERRORS * float(np.nan_to_num(error))

    def _start(self, groups: list[list[float]], records: list[Record]) -> np.ndarray:
        """Returns each block's first shares: half even, half near where the best trials were."""
        trials = sorted((r.trial for r in records if not r.trial.failed), key=lambda t: t.score)
        elite = trials[: math.ceil(_ELITE * len(trials))]
        names = list(self.evaluator.choices)[: max(self._block_of.values()) + 1]
        start = np.full((len(names), len(groups)), 1 / len(groups))
        ends = [group[-1] for group in groups]
        for trial in elite:
            centres = np.searchsorted(
                ends[:-1], np.array([trial.combination[name] for name in names])
            )
            bumps = np.exp(-0.5 * (np.arange(len(groups)) - centres[:, None]) ** 2)
            start += bumps / bumps.sum(axis=1, keepdims=True) / len(elite)
        return start / start.sum(axis=1, keepdims=True)


def _release(size: int) -> None:
    """Frees a Keras model, which has cycles, if its bytes are worth a collection's half second."""
    if size > _NEGLIGIBLE_BYTES:
        gc.collect()
