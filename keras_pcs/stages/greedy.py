"""The greedy average: a free baseline that leaves out the epochs which would spoil the mean."""

import dataclasses
from typing import Any

from keras_pcs.stages.baselines import EarlyStopping, mean_of, spread
from keras_pcs.stages.racing import heat, ranked
from keras_pcs.study.stage import Stage
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class GreedyAverage(Stage):
    """Takes epochs from the best down, and keeps each if the mean then scores better.

    Attributes:
        most_tried: How many epochs are considered, besides the last and those that `fit` logged.
        patience: After how many rejections in a row it stops.
    """

    kind = "greedy average"
    version = 2
    most_tried: int = 8
    patience: int = 2

    def work(self, study: Study) -> float:
        return self.most_tried * len(study.samples)

    def basis(self, study: Study) -> Any:
        return [study.split.kind is None, study.stage(EarlyStopping.kind).stamp(study)]

    def skip(self, study: Study) -> str | None:
        if study.split.kind is None:
            return "with `holdout=None`, nothing would allow for its many tries"
        return None

    def run(self, study: Study) -> None:
        if study.records(self.kind) or self.skip(study):
            return
        stops = (record.trial for record in study.records(EarlyStopping.kind))
        alone: dict[Any, float] = {
            epoch: trial.score for trial in stops for epoch in trial.combination.values()
        }
        usual = [*spread(study.reader.epochs, self.most_tried), study.reader.epochs[-1]]
        epochs = list(dict.fromkeys([*alone, *usual]))
        if some := heat(study):
            first, *others = ranked(study, epochs, some)
        else:
            alone |= {epoch: study.score_epoch(epoch) for epoch in epochs if epoch not in alone}
            first, *others = sorted(alone, key=alone.__getitem__)

        def estimate(epochs: list) -> float:
            candidate = mean_of(epochs, self.kind, study)
            return study.score(candidate, study.screen(candidate, len(study.samples))).trial.score

        kept, rejected, tried = [first], 0, len(epochs)
        best = estimate(kept) if study.working.norms or first not in alone else alone[first]
        for epoch in others:
            score, tried = estimate([*kept, epoch]), tried + 1
            if score < best:
                kept, best, rejected = [*kept, epoch], score, 0
            elif (rejected := rejected + 1) == self.patience:
                break
        study.record(study.refresh(mean_of(sorted(kept), self.kind, study)), tried=tried)
