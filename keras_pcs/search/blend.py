"""The third stage: each weight becomes a learned mean of its predecessors.

A blend overfits the samples that fit it, so it is cross-fitted. Each half of the samples fits one
blend, which predicts the other half. Those predictions calibrate and rank the candidate, whose
weights are the mean of the two blends. Every sample thus serves both purposes, never both at once.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.stats

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.calibration.scaling import rescale
from keras_pcs.evaluation.evaluator import Evaluator
from keras_pcs.evaluation.mixing import Mixer
from keras_pcs.evaluation.polishing import Polisher
from keras_pcs.evaluation.samples import Samples
from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.reader import Combination
from keras_pcs.search.journal import Journal
from keras_pcs.search.trial import Kind, Record, Scorer

_MOST_GROUPS = 12
_FEWEST_SAMPLES = 64
_ELITE = 0.2  # The share of the trials that decide where the blend starts.
# Polishing rates, as shares of how far the weights spread in training. That makes them fit a
# network that was fine-tuned gently as well as one that was trained from nothing.
_POLISH_RATES = (0.03, 0.1, 0.3, 1.0)
_STANDARD_ERRORS = 2
_PARTS = 10  # Into which the samples are cut to estimate a standard error.


class _Outcome(NamedTuple):
    record: Record
    raw: Predictions
    weights: Weights


@dataclasses.dataclass
class Blend:
    """Blends the predecessors, and then polishes the blend if that is allowed and helps."""

    evaluator: Evaluator
    scorer: Scorer
    cache_bytes: int
    polish: bool

    def __post_init__(self) -> None:
        evaluator, weights = self.evaluator, self.evaluator.working.network.weights
        self._block_of = {
            index: number
            for number, name in enumerate(evaluator.choices)
            for index in evaluator.blocks[name]
            if weights[index].trainable and index not in evaluator.reader.constants
        }
        self._bytes = 4 * sum(math.prod(weights[index].shape) for index in self._block_of)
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
        """Adds the blend to the journal, unless it has one that knew of every trial."""
        latest = journal.of_kind(Kind.TRIAL, Kind.BLEND)[-1:]
        if latest and latest[0].kind is Kind.BLEND:
            return
        evaluator, reader = self.evaluator, self.evaluator.reader
        groups, stacks, spread = self._read_groups()
        start = self._start(groups, journal.of_kind(Kind.TRIAL))
        mixer = Mixer(evaluator.working, stacks, list(self._block_of.values()))
        shares: list[np.ndarray] = []

        def mix(half: int, samples: Samples) -> None:
            shares.append(mixer.learn(samples, start, self._method, evaluator.seed))

        evaluator.load({})
        outcome = self._cross_fit(mix)
        if self.polish:
            outcome = self._polished(outcome, mixer, shares, spread)
        record, raw, weights = outcome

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
            for index, row in zip(self._block_of, np.mean(shares, axis=0), strict=True)
        }
        trial = dataclasses.replace(record.trial, combination=combination)
        journal.append(dataclasses.replace(record, trial=trial), evaluator.working.weights)

    def _polished(
        self, best: _Outcome, mixer: Mixer, shares: list[np.ndarray], spread: float
    ) -> _Outcome:
        """Polishes each half's blend at rising rates, for as long as that helps."""
        polisher = Polisher(self.evaluator.working)

        def polish(rate: float, starts: list[np.ndarray], half: int, samples: Samples) -> None:
            self.evaluator.load({})
            mixer.load(starts[half])
            polisher.polish(samples, rate * spread, self._method, self.evaluator.seed)

        proven = None
        for rate in _POLISH_RATES:
            new = self._cross_fit(functools.partial(polish, rate, shares))
            if new.record.trial.score < best.record.trial.score:
                best, proven = new, rate
                continue
            # Much of what one half's polish loses is noise that the mean of the two cancels.
            allowance = self._allowance(new.record, new.raw, best.record, best.raw)
            if proven is None and new.record.trial.score - allowance < best.record.trial.score:
                best = new
            break
        if proven is None:
            return best
        # The mean of two halves moves only as far as one. A rate that helped gets all the samples.
        polish(proven, [np.mean(shares, axis=0)], 0, self.evaluator.samples)
        weights = self.evaluator.working.weights()
        if not all(np.isfinite(weights[index]).all() for index in self._block_of):
            return best
        return best._replace(weights={index: weights[index] for index in self._block_of})

    def _cross_fit(self, fit: Callable[[int, Samples], None]) -> _Outcome:
        """Calls `fit` on each half. Returns the score on the other halves, and the mean weights."""
        working, samples = self.evaluator.working, self.evaluator.samples
        first = samples.stratified(0.5, self.evaluator.seed)
        logits = np.empty((len(samples), working.head.num_classes))
        mean: Weights = {}
        for half, mask in enumerate([first, ~first]):
            fit(half, samples.take(mask))
            self.evaluator.refresh()
            logits[~mask] = working.predict(samples.take(~mask)).logits
            weights = working.weights()
            mean = {index: mean.get(index, 0) + weights[index] / 2 for index in self._block_of}
        raw = samples.predictions(logits)
        return _Outcome(self.scorer(Kind.BLEND, {}, raw), raw, mean)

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

    def _read_groups(self) -> tuple[list[list[float]], Weights, float]:
        """Averages neighbouring epochs into as many groups as fit the cache.

        Returns:
            The groups' epochs, each weight's versions, and their standard deviation.
        """
        reader, indices = self.evaluator.reader, list(self._block_of)
        count = min(_MOST_GROUPS, len(reader.epochs), self.cache_bytes // self._bytes)
        shapes = {index: reader.manifest.weights[index].shape for index in indices}
        stacks = {index: np.empty((count, *shape), "float32") for index, shape in shapes.items()}
        members = np.array_split(np.arange(len(reader.epochs)), count)
        groups = [[reader.epochs[member] for member in group] for group in members]
        for number, epochs in enumerate(groups):
            mean = reader.assemble({"": indices}, {"": dict.fromkeys(epochs, 1 / len(epochs))})
            for index, value in mean.items():
                stacks[index][number] = value
        variance = sum(float(stack.var(axis=0).sum()) for stack in stacks.values())
        return groups, stacks, math.sqrt(variance / (self._bytes / 4))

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
