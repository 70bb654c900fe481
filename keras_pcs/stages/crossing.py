"""Learning from validation labels without being judged on them.

Each half of the samples fits one model, which predicts the other half. Those predictions calibrate
and rank the candidate, whose weights are the mean of the two. Every sample thus serves both
purposes, never both at once.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.evaluation.samples import Samples
from keras_pcs.storage.parking import ParkedWeights
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.records import Record
from keras_pcs.study.study import Study

_FEWEST_UNITS = 64
_REFRESH_SAMPLES = 1024  # A half's model is only scored, and there are many of them.


@dataclasses.dataclass(frozen=True)
class Crossed:
    """Two models, with the predictions that each made of the other's half, and their record."""

    halves: Sequence[Candidate]
    raw: Predictions
    record: Record

    def mean(self, study: Study) -> Candidate:
        """Returns the mean of the two. Its batch norm still has to be re-estimated."""
        first, second = (half.weights for half in self.halves)
        trainable = [weight.trainable for weight in study.working.network.weights]
        weights = (
            (i, np.asarray(first[i] / 2 + second[i] / 2) if trainable[i] else first[i])
            for i in first
        )
        return dataclasses.replace(self.halves[0], weights=ParkedWeights(weights))

    def finish(self, study: Study, final: Candidate) -> Candidate:
        """Returns the candidate that the halves stand for, with their predictions as its own."""
        return dataclasses.replace(study.refresh(final), logits=self.raw.logits)


def cross_fit(
    study: Study, starts: Sequence[Candidate], fit: Callable[[Samples], object]
) -> Crossed:
    """Has `fit` train the working model on each half, from that half's start."""
    samples, halves = study.samples, []
    first = samples.stratified(0.5, study.seed)
    logits = np.empty((len(samples), study.working.head.num_classes))
    for start, mask in zip(starts, [first, ~first], strict=True):

        def steps(half: Samples = samples.take(mask)) -> None:  # noqa: B008
            fit(half)
            study.working.refresh(study.training, study.seed, _REFRESH_SAMPLES)

        halves.append(study.train(start, steps))
        logits[~mask] = study.predict(halves[-1], samples.take(~mask)).logits
    raw = samples.predictions(logits)
    return Crossed(halves, raw, study.score(halves[0], raw))


def lacks_units(study: Study) -> str | None:
    """Says why nothing may be learned from the validation labels, if that is so."""
    if study.samples.num_units >= _FEWEST_UNITS:
        return None
    things = "validation samples" if study.samples.units is None else "groups of validation samples"
    return f"it needs {_FEWEST_UNITS} {things}" + " besides the holdout" * bool(study.split.holdout)
