"""The cool-down: a little more training, at a rate that falls to zero."""

import dataclasses
import itertools
import math
from collections.abc import Generator, Iterator
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch
from keras_pcs.engine.samples import Samples
from keras_pcs.stages.baselines import EarlyStopping
from keras_pcs.stages.cross_fit import cross_fit, lacks_units, mean
from keras_pcs.stages.trials import Finalist
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.records import Record
from keras_pcs.study.stage import Stage
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class CoolDown(Stage):
    """Trains on with the user's loss and optimizer, on the training data and validation labels.

    Several copies each take their share of the steps and of the validation data, and are then
    averaged. Without validation labels, one copy takes all the steps.

    Attributes:
        epochs: Passes over the training data, in all.
        copies: With two, each would be judged alone, and the mean is much better than that.
        repeats: How often a copy sees each of its validation samples. They are new to the network,
            so they teach more than a training sample does.
        longest: The most that `epochs` may be, as a share of the user's own training.
        least_rate: As a share of a schedule's peak. It starts there, or where training ended if
            that is higher.
        warmup_steps: A fresh optimizer's first steps are its wildest.
        overfitted: By what share early stopping must beat the last epoch, for an earlier start.
    """

    kind = "cool-down"
    epochs: float = 3
    copies: int = 3
    repeats: int = 6
    longest: float = 0.25
    least_rate: float = 0.3
    warmup_steps: int = 10
    overfitted: float = 0.02

    def basis(self, study: Study) -> Any:
        return [record.stamp for record in self._earlier(study)]

    def work(self, study: Study) -> float:
        training = self._epochs(study) * len(study.split.seen[0])
        return 3 * (training + min(self.repeats * len(study.samples), training / 2))

    def learns_labels(self, study: Study) -> bool:
        """Tells whether it trains on the validation data too."""
        return bool(self.repeats) and not lacks_units(study) and _can_train_on_validation(study)

    def run(self, study: Study) -> None:
        if study.records(self.kind):
            return
        start, tried = self._start(study)
        seeds = itertools.count(study.seed)  # Each copy gets other training samples.

        def cool(part: Samples | None = None) -> None:
            self._cool(study, part, next(seeds))

        if not self.learns_labels(study):
            study.record(study.refresh(study.train(start, cool)), tried=tried)
        else:
            crossed = cross_fit(study, [start] * self.copies, cool)
            study.record(*crossed.finish(study, mean(study, crossed.copies)), tried=tried)
        if study.fine_tuner:
            study.fine_tuner.release()

    def _epochs(self, study: Study) -> float:
        return min(self.epochs, self.longest * study.reader.epochs[-1])

    def _earlier(self, study: Study) -> list[Record]:
        return [r for r in study.leaders(self) if r.kind in (EarlyStopping.kind, Finalist.kind)]

    def _start(self, study: Study) -> tuple[Candidate, int]:
        """Returns the weights to start from, and of how many they were the pick.

        Only early stopping shows that a run has overfitted. An average also beats the last epoch of
        a run that merely jitters, and has learned less than that epoch.
        """
        last = Candidate(self.kind, dict.fromkeys(study.choices, study.reader.epochs[-1]))
        score, earlier = study.score_epoch(study.reader.epochs[-1]), self._earlier(study)
        stops = (record.standing for record in earlier if record.kind == EarlyStopping.kind)
        if not any(stop + self.overfitted * abs(stop) < score for stop in stops):
            return last, 1
        best = min(earlier, key=lambda record: record.standing)
        return dataclasses.replace(study.candidate(best), kind=self.kind), best.tried

    def _cool(self, study: Study, part: Samples | None, seed: int) -> None:
        assert study.fine_tuner
        steps = self._epochs(study) * len(study.split.seen[0]) / study.training.batch_size
        count = math.ceil(steps if part is None else steps / self.copies)
        wanted = 0 if part is None else self.repeats * len(part) / part.table.batch_size
        total = count + min(math.ceil(wanted), count // 2)
        held_out = iter(()) if part is None else _batches(study, part, seed)
        last, peak = study.fine_tuner.rates()
        top = max(last, self.least_rate * peak)

        def schedule() -> Generator[tuple[float, Batch], None, None]:
            passes = (study.training.source.epoch(seed + number) for number in itertools.count())
            training = study.working.replicas.even(itertools.chain.from_iterable(passes))
            for step in range(total):
                rate = top * min((step + 1) / self.warmup_steps, 1) * (1 - step / total)
                is_training = (step + 1) * count // total > step * count // total
                yield rate, next(training if is_training else held_out)

        study.fine_tuner.follow(schedule())


def _can_train_on_validation(study: Study) -> bool:
    """Tells whether a training batch has no label and no input that validation lacks."""
    first, flatten = study.training.first, keras.tree.flatten
    own_inputs = flatten(study.samples.table.inputs(np.arange(1)))
    alike = study.working.task.can_train_on(study.samples, first)
    return alike and len(flatten(first.x)) == len(own_inputs)


def _batches(study: Study, samples: Samples, seed: int) -> Iterator[Batch]:
    """Yields held-out samples for ever, each about as often as its weight says."""
    task = study.working.task
    rng, shares = np.random.default_rng(seed), task.frequencies(samples)
    while True:
        counts = np.floor(shares + rng.random(len(shares))).astype(int)
        drawn = samples.take(np.repeat(np.arange(len(samples)), counts))
        table = study.working.evened(drawn.table)
        for _, rows in table.full_batches(rng.permutation(len(table))):
            yield task.training_batch(drawn, rows, study.training.first)
