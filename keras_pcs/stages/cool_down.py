"""The cool-down: a little more training, at a rate that falls to zero."""

import dataclasses
import itertools
import math

import numpy as np

from keras_pcs.engine.training import Batches, falling_rates
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.stages.baselines import EarlyStopping
from keras_pcs.stages.cross_fit import CrossFitting, mean
from keras_pcs.stages.lessons import Lesson
from keras_pcs.stages.pairing import paired_nll
from keras_pcs.stages.rates import RateProbe
from keras_pcs.stages.stage import Stage
from keras_pcs.stages.trials import Finalist
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class Cooling(Stage):
    """Trains on with a lesson's training data and the validation labels.

    Several copies each take their share of the steps and of the validation data, and are then
    averaged. Without validation labels, one copy takes all the steps.

    Attributes:
        epochs: Passes over the training data, in all.
        repeats: How often a copy sees each of its validation samples. They are new to the network,
            so they teach more than a training sample does. After a rate that has decayed, nearly
            all the gain comes from them.
        most_held_out: The most steps on validation samples, for each on training samples.
        least_rate: As a share of the run's peak. Higher rates harm networks for images.
        warmup_steps: A fresh optimizer's first steps are its wildest.
    """

    epochs: float
    repeats: int = 6
    most_held_out: float = 0.5
    least_rate: float = 0.3
    warmup_steps: int = 10
    cross_fitting: CrossFitting = dataclasses.field(default_factory=CrossFitting)
    rate_probe: RateProbe = dataclasses.field(default_factory=RateProbe)

    def cool(self, study: Study, start: Candidate, lesson: Lesson, top: float, tried: int) -> None:
        """Records what becomes of `start`, the pick of `tried`, at a rate that falls from `top`."""
        assert study.fine_tuner
        crossing = self.cross_fitting
        seeds = itertools.count(study.settings.seed)  # Each copy gets other training samples.

        def train(part: Samples | None = None) -> None:
            self._train(study, lesson, top, part, next(seeds))

        if self.repeats:
            crossed = crossing.apart(study, [start] * crossing.copies, train)
            study.record(*crossing.finish(study, crossed, mean(study, crossed.copies)), tried=tried)
        else:
            cooled = study.train(start, train)
            study.record(study.refresh(cooled, crossing.refresh_samples), tried=tried)
        study.fine_tuner.release()

    def _train(
        self, study: Study, lesson: Lesson, top: float, part: Samples | None, seed: int
    ) -> None:
        steps = self.epochs * study.data.steps
        count = math.ceil(steps if part is None else steps / self.cross_fitting.copies)
        wanted = 0 if part is None else self.repeats * len(part) / part.table.batch_size
        total = count + min(math.ceil(wanted), int(self.most_held_out * count))
        held_out = iter(()) if part is None else lesson.held_out(part, seed)

        def batches() -> Batches:
            training = lesson.training(seed)
            for step in range(total):
                is_training = (step + 1) * count // total > step * count // total
                yield next(training if is_training else held_out)

        rates = falling_rates(top, total, self.warmup_steps)
        lesson.trainer.train(batches(), rates, perturb=lesson.perturber(seed))


@dataclasses.dataclass(frozen=True)
class CoolDown(Cooling):
    """Cools the user's run down, from the rate at which it ended if that is the higher one.

    Attributes:
        perturbation: The stamp of the mildest, if it is to be probed.
        probe_steps: Of each of two probes, one with it and one without.
        margin: By what share the first must be better.
        shared: The share of the epochs that then comes before the copies part. A perturbation
            pays only in a long stretch of training, so this one begins at the peak rate.
        overfitted: By what share early stopping must beat the last epoch, for an earlier start.
    """

    kind = "cool-down"
    version = 2
    builds_on = (EarlyStopping.kind, Finalist.kind)
    perturbation: str | None = None
    probe_steps: int = 0
    margin: float = 0.004
    shared: float = 2 / 3
    overfitted: float = 0.02

    def run(self, study: Study) -> None:
        if study.records(self.kind):
            return
        (start, tried), (last, peak, _) = self._start(study), self.rate_probe.rates(study)
        least, plain = self.least_rate * peak, Lesson(study)
        if not self.perturbation:
            return self.cool(study, start, plain, max(last, least), tried)
        perturbed = Lesson(study, study.data.menu.for_labels[0])
        without, with_it = self._probe(study, start, [plain, perturbed], least)
        if not with_it < (1 - self.margin) * without:
            return self.cool(study, start, plain, max(last, least), tried)

        count = math.ceil(self.shared * self.epochs * study.data.steps)
        warmup = np.minimum(np.arange(1, count + 1) / self.warmup_steps, 1)
        start = self._trained(study, start, perturbed, warmup * np.linspace(peak, least, count))
        rest = dataclasses.replace(
            self,
            epochs=(1 - self.shared) * self.epochs,
            most_held_out=self.most_held_out / (1 - self.shared),
        )
        return rest.cool(study, start, perturbed, least, tried + 1)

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

    def _probe(
        self, study: Study, start: Candidate, lessons: list[Lesson], top: float
    ) -> list[float]:
        """Returns the NLL that a few steps of each lesson give, paired with the user's model."""
        own, found = study.evidence(study.own), []
        for lesson in lessons:
            rates = falling_rates(top, self.probe_steps, self.warmup_steps)
            probe = self._trained(study, start, lesson, rates)
            raw = study.predict(study.refresh(probe, self.cross_fitting.judging_samples))
            found.append(paired_nll(study, own, raw))
        return found

    def _trained(
        self, study: Study, start: Candidate, lesson: Lesson, rates: np.ndarray
    ) -> Candidate:
        seed = study.settings.seed + self.cross_fitting.copies  # The copies have the ones before.
        batches, perturb = (batch for batch in lesson.training(seed)), lesson.perturber(seed)
        return study.train(start, lambda: lesson.trainer.train(batches, rates, perturb=perturb))
