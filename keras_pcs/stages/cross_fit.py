"""Learning from validation labels without being judged on them.

The samples are divided into parts, and each part fits one copy of the model. The candidate is the
mean of all copies. Each part is predicted by the mean of the other copies, and those predictions
calibrate and judge the candidate. Every sample thus serves both purposes, never both at once.
`CrossFitting.together` divides the work the other way round.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from keras_pcs.engine.constraints import constrained
from keras_pcs.engine.working import REFRESH_SAMPLES
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.storage.disk_weights import ParkedWeights, weighted_sum
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.records import Record
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class Crossed:
    """The copies, with the cross-fitted predictions of all samples and their record."""

    copies: Sequence[Candidate]
    raw: Predictions
    record: Record


@dataclasses.dataclass(frozen=True)
class CrossFitting:
    """How a stage cross-fits.

    Attributes:
        copies: With two, each would be judged alone, and the mean is much better than that.
        refresh_samples: On how many training samples the candidate's batch norm is re-estimated.
        judging_samples: The same for a model that is only scored. There are many of them.
    """

    copies: int = 3
    refresh_samples: int = REFRESH_SAMPLES
    judging_samples: int = 1024

    def apart(
        self, study: Study, starts: Sequence[Candidate], fit: Callable[[Samples], object]
    ) -> Crossed:
        """Has `fit` train the working model from each start, on its own part of the samples."""
        parts = (study.samples.take(own) for own in _parts(study, len(starts)))
        pairs = zip(starts, parts, strict=True)
        copies = [study.train(start, functools.partial(fit, part)) for start, part in pairs]
        return self._judged(study, copies, _means_of_others(study, copies))

    def together(
        self, study: Study, fitted: Sequence[Candidate], fit: Callable[[Samples], object]
    ) -> Crossed:
        """Goes on from the copies of `apart`, with new ones that each learn all parts but one.

        They move further than copies that learn one part, and each is judged alone on the rest.
        """
        rests = (study.samples.take(~own) for own in _parts(study, len(fitted)))
        pairs = zip(_means_of_others(study, fitted), rests, strict=True)
        copies = [study.train(start, functools.partial(fit, rest)) for start, rest in pairs]
        return self._judged(study, copies, copies)

    def finish(self, study: Study, crossed: Crossed, final: Candidate) -> tuple[Candidate, Record]:
        """Returns the candidate that the copies stand for, with their predictions and figures."""
        trial = dataclasses.replace(crossed.record.trial, combination=final.combination or {})
        refreshed = study.refresh(final, self.refresh_samples)
        candidate = dataclasses.replace(refreshed, logits=crossed.raw.stored)
        return candidate, dataclasses.replace(crossed.record, trial=trial)

    def _judged(
        self, study: Study, copies: Sequence[Candidate], strangers: Iterable[Candidate]
    ) -> Crossed:
        """Has each part predicted by the model, among `strangers`, that never learned from it."""
        samples = study.samples
        logits = np.empty((len(samples.owners), study.working.task.num_classes))
        for own, stranger in zip(_parts(study, len(copies)), strangers, strict=True):
            refreshed = study.refresh(stranger, self.judging_samples)
            logits[own[samples.owners]] = study.predict(refreshed, samples.take(own)).logits
        raw = samples.predictions(logits)
        return Crossed(copies, raw, study.score(copies[0], raw))


def _parts(study: Study, count: int) -> list[np.ndarray]:
    numbers = study.samples.folds(count, study.settings.seed)
    return [numbers == number for number in range(count)]


def _means_of_others(study: Study, copies: Sequence[Candidate]) -> Iterator[Candidate]:
    return (mean(study, [*copies[:n], *copies[n + 1 :]]) for n in range(len(copies)))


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
