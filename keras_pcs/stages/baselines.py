"""What the user can have without a search."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_pcs.predecessors.schedule import best_epochs
from keras_pcs.stages.racing import contenders, heat
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.stage import Stage
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class OwnModel(Stage):
    """The model as it was passed in."""

    kind = "your model"

    def run(self, study: Study) -> None:
        (record,) = study.records(self.kind) or [study.record(study.own, study.own_record)]
        if record.trial.failed:
            raise ValueError(
                "The model as passed in has no finite score on `validation_data`. Check the "
                "objective, if it is your own."
            )


@dataclasses.dataclass(frozen=True)
class EarlyStopping(Stage):
    """The best epochs that `fit` logged, or else up to `most_tried` others."""

    kind = "early stopping"
    version = 2
    most_tried: int = 8

    def work(self, study: Study) -> float:
        if logged := set(best_epochs(study.reader.manifest.entries).values()):
            return len(logged) * len(study.samples)
        some = heat(study)
        return self.most_tried * len(some or study.samples) + len(study.samples) * bool(some)

    def run(self, study: Study) -> None:
        logged = sorted(set(best_epochs(study.reader.manifest.entries).values()))
        stops = logged or spread(study.reader.epochs, self.most_tried)
        # `fit` may have validated on these very samples.
        tried = sum(bool(e.logs) for e in study.reader.manifest.entries) if logged else len(stops)
        done, some = len(study.records(self.kind)), None if logged else heat(study)
        if some and not done:
            left = contenders(study, stops, some)
            candidates = (Candidate(self.kind, dict.fromkeys(study.choices, e)) for e in left)
            scored = ((c, study.score(c, study.predict(c))) for c in candidates)
            study.record(*min(scored, key=lambda pair: pair[1].standing), tried=tried)
        for epoch in () if some else stops[done:]:
            study.record(Candidate(self.kind, dict.fromkeys(study.choices, epoch)), tried=tried)


@dataclasses.dataclass(frozen=True)
class PlainAverage(Stage):
    """The mean of the second half of training."""

    kind = "plain average"

    def run(self, study: Study) -> None:
        if not study.records(self.kind):
            epochs = study.reader.epochs
            later = [epoch for epoch in epochs[:-2] if epoch > epochs[-1] / 2] + epochs[-2:]
            study.record(study.refresh(mean_of(later, self.kind, study)))


def mean_of(epochs: Sequence[float], kind: str, study: Study) -> Candidate:
    """Returns the mean of the whole network over some epochs."""
    shares = dict.fromkeys(epochs, 1 / len(epochs))
    return Candidate(kind, {block: dict(shares) for block in study.choices})


def spread(epochs: list[float], count: int) -> list[float]:
    """Returns up to `count` epochs, closer together early on, where one epoch changes most."""
    if len(epochs) <= count:
        return epochs
    shares = (np.arange(1, count + 1) / (count + 1)) ** 1.5
    return [epochs[index] for index in np.unique((shares * (len(epochs) - 1)).astype(int))]
