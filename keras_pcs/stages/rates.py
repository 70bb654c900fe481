"""The learning rates of the user's training or, where those are unknown, what a probe finds."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from keras_pcs.stages.lessons import Lesson
from keras_pcs.stages.pairing import steady_nll
from keras_pcs.study.study import Study

PROBE_STEPS, PROBE_SAMPLES, USUAL_PROBES = 24, 1024, 4
_HARM = 0.045  # The share by which a probe may raise the calibrated NLL.
_FACTOR, _MOST_RISES, _MOST_FALLS = 10**0.5, 3, 6
_TRUSTED = 0.1, 5  # Within these multiples of the finding, the optimizer's own rate stands.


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


def rates_of(study: Study) -> Rates:
    """Returns the rates to train by. The first call may load and train the user's weights."""

    def find() -> Rates:
        stated = stated_rates(study)
        if not needs_probe(study):
            return stated
        assert study.fine_tuner
        found = highest_harmless(functools.partial(_nll_after, study), study.fine_tuner.usual_rate)
        is_own = study.run.model.compiled and _TRUSTED[0] <= stated.peak / found <= _TRUSTED[1]
        return stated if is_own else Rates(0, found, True)

    return study.remembered("rates", find)


def highest_harmless(nll_after: Callable[[float], float], first: float) -> float:
    """Goes up or down from the `first` rate, to the highest at which a few steps do little harm."""
    best = nll_after(0)

    def is_harmless(rate: float) -> bool:
        nonlocal best  # A model that still learns is held to what a lower rate has gained.
        best = min(best, nll := nll_after(rate))
        return nll <= (1 + _HARM) * best

    rate, rising = first, is_harmless(first)
    for _ in range(_MOST_RISES if rising else _MOST_FALLS):
        following = rate * _FACTOR if rising else rate / _FACTOR
        if is_harmless(following) != rising:
            return rate if rising else following
        rate = following
    return rate


def _nll_after(study: Study, rate: float) -> float:
    lesson, seed, trained = Lesson(study), study.settings.seed, study.own
    if rate:
        rates = rate * np.minimum(3 * np.arange(1, PROBE_STEPS + 1) / PROBE_STEPS, 1)
        batches = (batch for batch in lesson.training(seed))
        trained = study.train(trained, lambda: lesson.trainer.train(batches, rates))
    return steady_nll(study, study.screen(trained, study.working.task.fewer(PROBE_SAMPLES)))
