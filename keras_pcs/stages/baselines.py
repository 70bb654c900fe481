"""What the user can have without a search."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_pcs.engine.working import REFRESH_SAMPLES
from keras_pcs.stages.heat import Heat
from keras_pcs.stages.stage import Stage
from keras_pcs.study.candidate import OWN_KIND, Candidate
from keras_pcs.study.records import Record
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class OwnModel(Stage):
    """The model as it was passed in."""

    kind = OWN_KIND

    def run(self, study: Study) -> None:
        (record,) = study.records(self.kind) or [study.record(study.own, study.own_record)]
        if record.trial.failed:
            raise ValueError(
                "The model as passed in has no finite score on `validation_data`. Check the "
                "objective, if it is your own."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _AmongEpochs(Stage):
    """Compares a few whole epochs.

    Attributes:
        heat: With None, each is scored on all the samples.
        most_tried: How many, besides those that `fit` logged.
        crowding: Above 1, they lie closer together early on, where one epoch changes most.
    """

    heat: Heat | None = None
    most_tried: int = 8
    crowding: float = 1.5

    def _spread(self, study: Study) -> list[float]:
        epochs, count = study.run.reader.epochs, self.most_tried
        if len(epochs) <= count:
            return epochs
        shares = (np.arange(1, count + 1) / (count + 1)) ** self.crowding
        return [epochs[index] for index in np.unique((shares * (len(epochs) - 1)).astype(int))]


@dataclasses.dataclass(frozen=True)
class EarlyStopping(_AmongEpochs):
    """The best epochs that `fit` logged, or else a few others."""

    kind = "early stopping"
    version = 2

    def run(self, study: Study) -> None:
        logged, done = study.run.logged_stops, len(study.records(self.kind))
        stops = logged or self._spread(study)
        # `fit` may have validated on these very samples.
        tried = (
            sum(bool(e.logs) for e in study.run.reader.manifest.entries) if logged else len(stops)
        )
        if not self.heat:
            for epoch in stops[done:]:
                study.record(*self._scored(study, epoch), tried=tried)
        elif not done:
            scored = (self._scored(study, epoch) for epoch in self.heat.contenders(study, stops))
            study.record(*min(scored, key=lambda pair: pair[1].standing), tried=tried)

    def _scored(self, study: Study, epoch: float) -> tuple[Candidate, Record]:
        """The epoch whose weights the user's model has is not run again."""
        candidate, own = study.whole(self.kind, epoch), study.run.own_entry
        is_own = own is not None and own.epoch == epoch
        return candidate, study.score(candidate, study.evidence(study.own if is_own else candidate))


@dataclasses.dataclass(frozen=True)
class PlainAverage(Stage):
    """The mean of the epochs after `start`, a share of the training, or of the last two."""

    kind = "plain average"
    start: float = 0.5
    refresh_samples: int = REFRESH_SAMPLES

    def run(self, study: Study) -> None:
        if not study.records(self.kind):
            epochs = study.run.reader.epochs
            later = [e for e in epochs[:-2] if e > self.start * epochs[-1]] + epochs[-2:]
            study.record(study.refresh(study.mean_of(self.kind, later), self.refresh_samples))


@dataclasses.dataclass(frozen=True)
class GreedyAverage(_AmongEpochs):
    """Takes epochs from the best down, and keeps each if the mean then scores better.

    Attributes:
        patience: After how many rejections in a row it stops.
    """

    kind = "greedy average"
    version = 2
    builds_on = (EarlyStopping.kind,)
    patience: int = 2
    refresh_samples: int = REFRESH_SAMPLES

    def run(self, study: Study) -> None:
        if study.records(self.kind):
            return
        stops = (record.trial for record in study.records(EarlyStopping.kind))
        alone: dict[Any, float] = {
            epoch: trial.score for trial in stops for epoch in trial.combination.values()
        }
        epochs = list(dict.fromkeys([*alone, *self._spread(study), study.run.reader.epochs[-1]]))
        if self.heat:
            first, *others = self.heat.ranked(study, epochs)
        else:
            alone |= {epoch: study.score_epoch(epoch) for epoch in epochs if epoch not in alone}
            first, *others = sorted(alone, key=alone.__getitem__)
        known = None if study.working.norms else alone.get(first)
        kept, tried = greedy_mean(study, [first, *others], known, self.patience)
        mean = study.mean_of(self.kind, sorted(kept))
        study.record(study.refresh(mean, self.refresh_samples), tried=len(epochs) + tried)


def greedy_mean(
    study: Study, ranked: Sequence[Any], first_score: float | None, patience: int
) -> tuple[list[Any], int]:
    """Keeps each predecessor that improves the mean. Returns those, and the number of tries."""

    def estimate(predecessors: list[Any]) -> float:
        candidate = study.mean_of("", predecessors)
        return study.score(candidate, study.screen(candidate, len(study.samples))).trial.score

    kept, rejected, tried = [ranked[0]], 0, 0
    best = estimate(kept) if first_score is None else first_score
    for predecessor in ranked[1:]:
        score, tried = estimate([*kept, predecessor]), tried + 1
        if score < best:
            kept, best, rejected = [*kept, predecessor], score, 0
        elif (rejected := rejected + 1) == patience:
            break
    return kept, tried
