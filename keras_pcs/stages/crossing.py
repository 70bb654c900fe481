"""Learning from validation labels without being judged on them.

The samples are divided into parts, and each part fits one copy of the model. The candidate is the
mean of all copies. Each part is predicted by the mean of the other copies, and those predictions
calibrate and judge the candidate. Every sample thus serves both purposes, never both at once.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.evaluation.constraints import constrained
from keras_pcs.evaluation.samples import Samples
from keras_pcs.storage.parking import ParkedWeights, weighted_sum
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.records import Record
from keras_pcs.study.study import Study

_FEWEST_UNITS = 64
_FEWEST_LARGE_UNITS = 16
_REFRESH_SAMPLES = 1024  # For a model that is only scored. There are many of them.


@dataclasses.dataclass(frozen=True)
class Crossed:
    """The copies, with the cross-fitted predictions of all samples and their record."""

    copies: Sequence[Candidate]
    raw: Predictions
    record: Record

    def finish(self, study: Study, final: Candidate) -> tuple[Candidate, Record]:
        """Returns the candidate that the copies stand for, with their predictions and figures."""
        trial = dataclasses.replace(self.record.trial, combination=final.combination or {})
        candidate = dataclasses.replace(study.refresh(final), logits=self.raw.logits)
        return candidate, dataclasses.replace(self.record, trial=trial)


def cross_fit(
    study: Study, starts: Sequence[Candidate], fit: Callable[[Samples], object]
) -> Crossed:
    """Has `fit` train the working model from each start, on a part of the samples of its own."""
    samples = study.samples
    numbers = samples.folds(len(starts), study.seed)
    parts = [samples.take(numbers == number) for number in range(len(starts))]
    copies = [study.train(s, functools.partial(fit, p)) for s, p in zip(starts, parts, strict=True)]
    logits = np.empty((len(samples.owners), study.working.task.num_classes))
    for number, part in enumerate(parts):
        others = mean(study, copies[:number] + copies[number + 1 :])
        logits[numbers[samples.owners] == number] = study.predict(
            study.refresh(others, _REFRESH_SAMPLES), part
        ).logits
    raw = samples.predictions(logits)
    return Crossed(copies, raw, study.score(copies[0], raw))


def mean(study: Study, copies: Sequence[Candidate]) -> Candidate:
    """Returns the mean of some copies. Its batch norm still has to be re-estimated."""
    first, weights = copies[0], study.working.network.weights

    def averaged(index: int) -> np.ndarray:
        if not weights[index].trainable:
            return first.weights[index]
        parts, shares = [copy.weights for copy in copies], [1 / len(copies)] * len(copies)
        return constrained(weights[index], weighted_sum(parts, index, shares, weights[index]))

    if len(copies) == 1:
        return first
    return dataclasses.replace(
        first, weights=ParkedWeights((i, averaged(i)) for i in first.weights)
    )


def lacks_units(study: Study) -> str | None:
    """Says why nothing may be learned from the validation labels, if that is so."""
    fewest = _FEWEST_LARGE_UNITS if study.working.task.is_large else _FEWEST_UNITS
    if study.samples.take(study.samples.weights > 0).num_units >= fewest:
        return None
    things = "validation samples" if study.samples.units is None else "groups of validation samples"
    return f"it needs {fewest} {things}" + " besides the holdout" * bool(study.split.holdout)
