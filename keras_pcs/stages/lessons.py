"""What a network is trained on after the user's run: labels, or what teachers predict."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from keras_pcs.data.batches import Batch
from keras_pcs.data.reading import TrainingData
from keras_pcs.engine.student import Student, Teacher
from keras_pcs.engine.training import Batches, Change
from keras_pcs.perturbations.base import Perturbation
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.study.study import Study


class Lesson:
    """The user's own data, loss and optimizer, with or without a perturbation.

    Attributes:
        trainer: Takes the steps.
    """

    def __init__(self, study: Study, perturbation: Perturbation | None = None) -> None:
        assert study.fine_tuner
        self._study, self._perturbation = study, perturbation
        self.trainer = study.fine_tuner.trainer

    def training(self, seed: int) -> Iterator[Batch]:
        """Yields batches for ever."""
        return self._passes(self._study.data.training, seed)

    def from_step(self, seed: int, first: int) -> Batches:
        """Yields the batches of a long training, without reading again all before the `first`."""
        period = self._period()
        passes = math.ceil(period / math.ceil(self._study.data.steps))
        for number in itertools.count(first // period):
            batches = self.training(seed + number * passes)
            yield from itertools.islice(batches, max(first - number * period, 0), period)
            del batches  # A stream holds the random state until its pass has ended.

    def held_out(self, samples: Samples, seed: int) -> Iterator[Batch]:
        """Yields held-out samples for ever, each about as often as its weight says."""
        working = self._study.working
        rng, shares = np.random.default_rng(seed), working.task.frequencies(samples)
        while True:
            counts = np.floor(shares + rng.random(len(shares))).astype(int)
            drawn = samples.take(np.repeat(np.arange(len(samples)), counts))
            table = working.evened(drawn.table)
            for _, rows in table.full_batches(rng.permutation(len(table))):
                yield working.task.training_batch(drawn, rows, self._study.data.training.first)

    def perturber(self, seed: int, first_step: int = 0) -> Change:
        """Returns what changes each batch in turn. A step's change depends on its number alone."""
        steps = itertools.count(first_step)
        return lambda batch: self._perturbed(batch, [seed, next(steps)])

    def _period(self) -> int:
        """Returns in how many steps all the data come up."""
        return math.ceil(self._study.data.steps)

    def _perturbed(self, batch: Batch, seed: list[int]) -> Batch:
        change = self._perturbation
        return change(batch, np.random.default_rng(seed)) if change else batch

    def _passes(self, data: TrainingData, seed: int) -> Iterator[Batch]:
        passes = (data.source.epoch(seed + number) for number in itertools.count())
        return self._study.working.replicas.even(itertools.chain.from_iterable(passes))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Teaching:
    """How a student is taught.

    Usually its teachers see the same perturbed input, and it can at best match them. A noisy
    student must give their answer to an unchanged input from a perturbed one. On inputs that they
    never trained on, that is news, and it can overtake them.

    Attributes:
        is_noisy: Whether it is such a student. It needs a perturbation that keeps a label true.
        sharpening: Multiplies the temperatures of a noisy student's teachers.
        softening: As for `Student`, if it is not noisy.
        most_unlabelled: The largest share of the batches that the unlabelled data may have.
    """

    is_noisy: bool = False
    sharpening: float = 0.5
    softening: float = 2
    most_unlabelled: float = 0.75

    def perturbation(self, study: Study) -> Perturbation | None:
        """Returns what changes the student's inputs."""
        menu = study.data.menu
        return menu.for_labels[-1] if self.is_noisy else menu.for_students


class TaughtLesson(Lesson):
    """The training inputs and any unlabelled ones, labelled by teachers.

    Args:
        study: The data and the network.
        teachers: As for `Student`.
        teaching: How.
        temperatures: As for `Student`.
    """

    def __init__(
        self,
        study: Study,
        teachers: Sequence[Teacher],
        teaching: Teaching,
        temperatures: Sequence[float],
    ) -> None:
        super().__init__(study, teaching.perturbation(study))
        assert study.fine_tuner
        self._teaching, softening = teaching, teaching.softening
        if teaching.is_noisy:
            sharpened = (np.multiply(t.temperatures, teaching.sharpening) for t in teachers)
            pairs = zip(teachers, sharpened, strict=True)
            teachers, softening = [t._replace(temperatures=own.tolist()) for t, own in pairs], 1
        with study.working.replicas.scope():
            optimizer, seed = study.fine_tuner.new_optimizer(), study.settings.seed
            self._student = Student(
                study.working, optimizer, teachers, temperatures, softening, seed
            )
        self.trainer = self._student.trainer

    def training(self, seed: int) -> Iterator[Batch]:
        data = self._study.data
        unlabelled = data.unlabelled
        own = self._passes(self._study.others.taught or data.training, seed)
        others, share = self._passes(unlabelled.data, seed) if unlabelled else own, self._share
        for step in itertools.count():
            batch = next(others if int((step + 1) * share) > int(step * share) else own)
            yield self._student.taught(batch.x, batch.weights)

    def held_out(self, samples: Samples, seed: int) -> Iterator[Batch]:
        rng, table = np.random.default_rng(seed), self._study.working.evened(samples.table)
        while True:
            for positions, filled in table.full_batches(rng.permutation(len(table))):
                yield self._student.labelled(samples, positions, filled)

    @property
    def _unlabelled(self) -> int:
        data = self._study.data
        return (data.unlabelled.count or data.training_samples) if data.unlabelled else 0

    @property
    def _share(self) -> float:
        share = self._unlabelled / (self._unlabelled + self._study.data.training_samples)
        return min(share, self._teaching.most_unlabelled)

    def _period(self) -> int:
        if not self._unlabelled:  # Folds together are at most twice one's training data.
            return super()._period() * (2 if self._study.others.taught else 1)
        return math.ceil(self._unlabelled / self._share / self._study.data.training.batch_size)

    def _perturbed(self, batch: Batch, seed: list[int]) -> Batch:
        # The perturbation for students may change what is true, and moves no label.
        has_labels, (x,) = any(shares.any() for shares in batch.y), batch.x
        if has_labels and not self._teaching.is_noisy:
            return batch
        changed = super()._perturbed(Batch(x, None, None), seed).x
        return batch._replace(x=(changed, x) if self._teaching.is_noisy else (changed,))
