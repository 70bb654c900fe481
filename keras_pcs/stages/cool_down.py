"""The cool-down: a little more training, at a rate that falls to zero."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

from keras_pcs.data.batches import Batch
from keras_pcs.engine.training import Batches, falling_rates
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.stages.baselines import EarlyStopping
from keras_pcs.stages.cross_fit import CrossFitting, mean
from keras_pcs.stages.stage import Stage
from keras_pcs.stages.trials import Finalist
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class CoolDown(Stage):
    """Trains on with the user's loss and optimizer, on the training data and validation labels.

    Several copies each take their share of the steps and of the validation data, and are then
    averaged. Without validation labels, one copy takes all the steps.

    Attributes:
        epochs: Passes over the training data, in all.
        repeats: How often a copy sees each of its validation samples. They are new to the network,
            so they teach more than a training sample does. After a rate that has decayed, nearly
            all the gain comes from them.
        most_held_out: The most steps on validation samples, for each on training samples.
        least_rate: As a share of a schedule's peak. It starts there, or where training ended if
            that is higher. Higher rates harm networks for images.
        warmup_steps: A fresh optimizer's first steps are its wildest.
        overfitted: By what share early stopping must beat the last epoch, for an earlier start.
    """

    kind = "cool-down"
    builds_on = (EarlyStopping.kind, Finalist.kind)
    epochs: float
    repeats: int = 6
    most_held_out: float = 0.5
    least_rate: float = 0.3
    warmup_steps: int = 10
    overfitted: float = 0.02
    cross_fitting: CrossFitting = dataclasses.field(default_factory=CrossFitting)

    def run(self, study: Study) -> None:
        if study.records(self.kind):
            return
        assert study.fine_tuner
        (start, tried), crossing = self._start(study), self.cross_fitting
        seeds = itertools.count(study.settings.seed)  # Each copy gets other training samples.

        def cool(part: Samples | None = None) -> None:
            self._cool(study, part, next(seeds))

        if self.repeats:
            crossed = crossing.apart(study, [start] * crossing.copies, cool)
            study.record(*crossing.finish(study, crossed, mean(study, crossed.copies)), tried=tried)
        else:
            cooled = study.train(start, cool)
            study.record(study.refresh(cooled, crossing.refresh_samples), tried=tried)
        study.fine_tuner.release()

    def _start(self, study: Study) -> tuple[Candidate, int]:
        """Returns the weights to start from, and of how many they were the pick.

        Only early stopping shows that a run has overfitted. An average also beats the last epoch of
        a run that merely jitters, and has learned less than that epoch, so it is a worse start.
        """
        last, earlier = study.run.reader.epochs[-1], study.leaders(*self.builds_on)
        score = study.score_epoch(last)
        stops = (record.standing for record in earlier if record.kind == EarlyStopping.kind)
        if not any(stop + self.overfitted * abs(stop) < score for stop in stops):
            return study.whole(self.kind, last), 1
        best = min(earlier, key=lambda record: record.standing)
        return dataclasses.replace(study.candidate(best), kind=self.kind), best.tried

    def _cool(self, study: Study, part: Samples | None, seed: int) -> None:
        assert study.fine_tuner
        data = study.data
        steps = self.epochs * data.training_samples / data.training.batch_size
        count = math.ceil(steps if part is None else steps / self.cross_fitting.copies)
        wanted = 0 if part is None else self.repeats * len(part) / part.table.batch_size
        total = count + min(math.ceil(wanted), int(self.most_held_out * count))
        held_out = iter(()) if part is None else _batches(study, part, seed)

        def batches() -> Batches:
            passes = (data.training.source.epoch(seed + number) for number in itertools.count())
            training = study.working.replicas.even(itertools.chain.from_iterable(passes))
            for step in range(total):
                is_training = (step + 1) * count // total > step * count // total
                yield next(training if is_training else held_out)

        last, peak = study.fine_tuner.rates()
        rates = falling_rates(max(last, self.least_rate * peak), total, self.warmup_steps)
        study.fine_tuner.trainer.train(batches(), rates)


def _batches(study: Study, samples: Samples, seed: int) -> Iterator[Batch]:
    """Yields held-out samples for ever, each about as often as its weight says."""
    task = study.working.task
    rng, shares = np.random.default_rng(seed), task.frequencies(samples)
    while True:
        counts = np.floor(shares + rng.random(len(shares))).astype(int)
        drawn = samples.take(np.repeat(np.arange(len(samples)), counts))
        table = study.working.evened(drawn.table)
        for _, rows in table.full_batches(rng.permutation(len(table))):
            yield task.training_batch(drawn, rows, study.data.training.first)
