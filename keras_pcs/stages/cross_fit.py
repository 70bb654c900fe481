"""Learning from validation labels without being judged on them.

The samples are divided into parts, and each part fits one copy of the model. The candidate is the
mean of all copies. Each part is predicted by the mean of the other copies, and those predictions
calibrate and judge the candidate. Every sample thus serves both purposes, never both at once.
`cross_fit_together` divides the work the other way round.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from keras_pcs.engine.constraints import constrained
from keras_pcs.engine.samples import Samples
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.storage.disk_weights import ParkedWeights, weighted_sum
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
    parts = (study.samples.take(own) for own in _parts(study, len(starts)))
    copies = [study.train(s, functools.partial(fit, p)) for s, p in zip(starts, parts, strict=True)]
    return _judged(study, copies, _means_of_others(study, copies))


def cross_fit_together(
    study: Study, fitted: Sequence[Candidate], fit: Callable[[Samples], object]
) -> Crossed:
    """Goes on from the copies of a `cross_fit`, with new ones that each learn all parts but one.

    They move further than copies that each learn one part, and each is judged alone on the rest.
    """
    rests = (study.samples.take(~own) for own in _parts(study, len(fitted)))
    pairs = zip(_means_of_others(study, fitted), rests, strict=True)
    copies = [study.train(start, functools.partial(fit, rest)) for start, rest in pairs]
    return _judged(study, copies, copies)


def _parts(study: Study, count: int) -> list[np.ndarray]:
    numbers = study.samples.folds(count, study.seed)
    return [numbers == number for number in range(count)]


def _means_of_others(study: Study, copies: Sequence[Candidate]) -> Iterator[Candidate]:
    return (mean(study, [*copies[:n], *copies[n + 1 :]]) for n in range(len(copies)))


def _judged(study: Study, copies: Sequence[Candidate], strangers: Iterable[Candidate]) -> Crossed:
    """Has each part predicted by the model, among `strangers`, that never learned from it."""
    samples = study.samples
    logits = np.empty((len(samples.owners), study.working.task.num_classes))
    for own, stranger in zip(_parts(study, len(copies)), strangers, strict=True):
        refreshed = study.refresh(stranger, _REFRESH_SAMPLES)
        logits[own[samples.owners]] = study.predict(refreshed, samples.take(own)).logits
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
    if study.samples.redundancy > 1:
        return "the validation samples have groups that could not be told apart"
    fewest = _FEWEST_LARGE_UNITS if study.working.task.is_large else _FEWEST_UNITS
    if study.samples.take(study.samples.weights > 0).num_units >= fewest:
        return None
    things = "validation samples" if study.samples.units is None else "groups of validation samples"
    return f"it needs {fewest} {things}" + " besides the holdout" * bool(study.split.holdout)
