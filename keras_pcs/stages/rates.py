"""The learning rates of the user's training or, where those are unknown, what a probe finds."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from keras_pcs.stages.lessons import Lesson
from keras_pcs.stages.pairing import steady_nll
from keras_pcs.study.study import Study


class Rates(NamedTuple):
    """The rate at which training ended, the highest that it had, and whether a probe chose that."""

    last: float
    peak: float
    is_found: bool = False


def stated_rates(study: Study) -> Rates:
    """Returns what the optimizer and the store say."""
    assert study.fine_tuner
    return Rates(*study.fine_tuner.rates(study.run.reader.history))


def needs_probe(study: Study) -> bool:
    """Tells whether that cannot be believed."""
    tuner, run = study.fine_tuner, study.run
    return tuner is not None and not tuner.knows_peak(run.reader.history, run.has_past)


@dataclasses.dataclass(frozen=True)
class RateProbe:
    """Looks for the highest rate at which a few steps do little harm to the user's model.

    Attributes:
        steps: At each rate.
        samples: On how many validation samples the harm is measured.
        harm: The share by which the calibrated NLL may rise.
        factor: From one rate to the next.
        most_moves: How often the rate may rise, and how often it may fall.
        trusted: Within these multiples of the finding, the optimizer's own rate stands.
    """

    steps: int = 24
    samples: int = 1024
    harm: float = 0.045
    factor: float = 10**0.5
    most_moves: tuple[int, int] = (3, 6)
    trusted: tuple[float, float] = (0.1, 5)

    def rates(self, study: Study) -> Rates:
        """Returns the rates to train by. The first call may load and train the user's weights."""
        return study.remembered(self, functools.partial(self._find, study))

    def highest_harmless(self, nll_after: Callable[[float], float], first: float) -> float:
        """Goes up or down from the `first` rate."""
        best = nll_after(0)

        def is_harmless(rate: float) -> bool:
            nonlocal best  # A model that still learns is held to what a lower rate has gained.
            best = min(best, nll := nll_after(rate))
            return nll <= (1 + self.harm) * best

        rate, rising = first, is_harmless(first)
        for _ in range(self.most_moves[not rising]):
            following = rate * self.factor if rising else rate / self.factor
            if is_harmless(following) != rising:
                return rate if rising else following
            rate = following
        return rate

    def _find(self, study: Study) -> Rates:
        stated = stated_rates(study)
        if not (study.fine_tuner and needs_probe(study)):
            return stated
        nll_after = functools.partial(self._nll_after, study)
        found = self.highest_harmless(nll_after, study.fine_tuner.usual_rate)
        is_near = self.trusted[0] <= stated.peak / found <= self.trusted[1]
        return stated if is_near and study.run.model.compiled else Rates(0, found, True)

    def _nll_after(self, study: Study, rate: float) -> float:
        lesson, seed, trained = Lesson(study), study.settings.seed, study.own
        if rate:
            rates = rate * np.minimum(3 * np.arange(1, self.steps + 1) / self.steps, 1)
            batches = (batch for batch in lesson.training(seed))
            trained = study.train(trained, lambda: lesson.trainer.train(batches, rates))
        return steady_nll(study, study.screen(trained, study.working.task.fewer(self.samples)))
