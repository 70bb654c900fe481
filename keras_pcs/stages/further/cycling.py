"""Training one cycle, so that its predecessors are stored and a kill loses little of it."""

import dataclasses
import itertools
import math
import time
from collections.abc import Iterator, Sequence

import keras
import numpy as np

from keras_pcs.engine.members import tempered
from keras_pcs.engine.student import Teacher
from keras_pcs.engine.training import falling_rates
from keras_pcs.engine.working import REFRESH_SAMPLES
from keras_pcs.models.weights import copy_weights
from keras_pcs.perturbations.base import Perturbation
from keras_pcs.predecessors.combination import OWN_RUN, predecessor_of
from keras_pcs.stages.further.cycle import Cycle, Ending
from keras_pcs.stages.further.ledger import Ledger
from keras_pcs.stages.further.starts import sibling_start
from keras_pcs.stages.lessons import Lesson, TaughtLesson, Teaching
from keras_pcs.stages.pairing import paired_nll, steady_nll
from keras_pcs.stages.rates import RateProbe
from keras_pcs.storage.tensor_files import park_tensors, write_tensors
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cycling:
    """How cycles are trained.

    Attributes:
        inputs: The stamps of the student's perturbation and of the unlabelled data.
        teaching: How a student is taught.
        warmup: The share of the steps in which the rate rises, and the fewest.
        stored: How many predecessors of a cycle's second half are kept. A probe keeps only its end.
        saving_seconds: How often an unfinished cycle is saved.
    """

    inputs: tuple[str | None, str | None]
    teaching: Teaching
    warmup: tuple[float, int] = (0.05, 10)
    stored: int = 6
    refresh_samples: int = REFRESH_SAMPLES
    rate_probe: RateProbe = dataclasses.field(default_factory=RateProbe)
    saving_seconds: float = dataclasses.field(default=120, compare=False)

    def perturbation(self, study: Study, cycle: Cycle) -> Perturbation | None:
        """Returns what changes a cycle's inputs."""
        if cycle.teachers:
            return self.teaching.perturbation(study)
        choice = cycle.perturbation
        return None if choice is None else study.data.menu.for_labels[choice]

    def lesson(self, study: Study, cycles: Sequence[Cycle], run: int, start: int) -> Lesson:
        """Returns what a run learns from, for a network that starts at the end of another."""
        if not (cycle := cycles[run - 1]).teachers:
            return Lesson(study, self.perturbation(study, cycle))
        pairs = itertools.zip_longest(cycle.teachers, cycle.shares, fillvalue=1)
        teachers = [teacher_of(study, cycles, int(own), share) for own, share in pairs]
        return TaughtLesson(study, teachers, self.teaching, _temperatures_of(study, cycles, start))

    def train(
        self, study: Study, ledger: Ledger, cycles: Sequence[Cycle], run: int, deadline: float
    ) -> Ending | None:
        """Trains and scores a run, from wherever it was saved. At the deadline it returns None."""
        cycle, seed = cycles[run - 1], study.settings.seed + (run << 20)
        if cycle.start is None:
            start, is_new = sibling_start(study, seed)
            rate = cycle.rate if is_new else 1  # A higher one would wipe out the pretraining.
        else:
            start, rate = _as_start(study, cycle.start), cycle.rate
        count = math.ceil(cycle.epochs * study.data.steps)
        warmup = max(round(self.warmup[0] * count), min(self.warmup[1], count // 2), 1)
        rates = falling_rates(self.rate_probe.rates(study).peak * rate, count, warmup)
        marks = np.linspace(count, count / 2, 1 if cycle.role == "probe" else self.stored)
        lesson = self.lesson(study, cycles, run, cycle.start or OWN_RUN)
        course = _Course(study, ledger, run, lesson, seed, self.saving_seconds, deadline)

        def steps() -> None:
            for step in course.steps(rates, sorted(set(np.ceil(marks).astype(int).tolist()))):
                if step == count:
                    study.working.refresh(study.data.training, seed, self.refresh_samples)
                at = predecessor_of((run, step / study.data.steps))
                ledger.store(copy_weights(study.working.network), at)

        trained = study.train(start, steps)
        return None if course.done < count else self.ending(study, cycle, trained)

    def ending(self, study: Study, cycle: Cycle, trained: Candidate) -> Ending:
        """Scores the network that a cycle has made."""
        raw, partner = study.predict(trained), study.evidence(end_of(study, cycle.partner))
        nll = steady_nll(study, raw)
        temperatures = tempered(raw)[0] if math.isfinite(nll) else ()
        return Ending(nll, paired_nll(study, partner, raw), temperatures)


def end_of(study: Study, run: int, kind: str = "") -> Candidate:
    """Returns the network with which a run ended."""
    if run == OWN_RUN:
        return study.own
    return study.whole(kind, (run, study.run.reader.epochs_of(run)[-1]))


def teacher_of(study: Study, cycles: Sequence[Cycle], run: int, share: float = 1) -> Teacher:
    """Returns a run's last weights and its temperatures.

    A fuller calibration would carry the validation labels into a student that they then judge.
    """
    if run < OWN_RUN:
        return study.others.members[run].teacher(share)
    weights = study.loader.weights(end_of(study, run))
    return Teacher(weights, _temperatures_of(study, cycles, run), share)


def _temperatures_of(study: Study, cycles: Sequence[Cycle], run: int) -> tuple[float, ...]:
    ending = None if run == OWN_RUN else cycles[run - 1].ending
    return ending.temperatures if ending else tempered(study.evidence(study.own))[0]


def _as_start(study: Study, run: int) -> Candidate:
    # A cycle's predecessors are mixed with the store's constants, so it must train with those.
    if run == OWN_RUN and study.run.reader.constants != set(study.working.fixed):
        return study.whole("", study.run.reader.epochs[-1])
    return end_of(study, run)


@dataclasses.dataclass
class _Course:
    """A cycle's steps. The clock decides when they are saved, and has no part in what they make.

    Attributes:
        done: How many have been taken, in this process or before.
    """

    study: Study
    ledger: Ledger
    run: int
    lesson: Lesson
    seed: int
    saving_seconds: float
    deadline: float
    done: int = 0

    def steps(self, rates: np.ndarray, marks: list[int]) -> Iterator[int]:
        """Trains the loaded weights, and pauses after each of the `marks` that is yet to come."""
        trainer, path = self.lesson.trainer, self.ledger.state_file(self.run)
        saved = park_tensors(path) if path.exists() else None
        self.done = 0 if saved is None else int(saved.pop(-1))
        batches = self.lesson.from_step(self.seed, self.done)
        perturb = self.lesson.perturber(self.seed, self.done)
        with trainer.session(batches, perturb=perturb) as take:
            weights = self.study.working.network.weights
            variables = [*(weights[i] for i in self.study.working.loose), *trainer.variables]
            for number, variable in enumerate(variables if saved else ()):
                variable.assign(saved[number])  # type: ignore[index]
            due = time.monotonic() + self.saving_seconds
            for mark in [mark for mark in marks if mark >= self.done]:
                while self.done < mark:
                    take(self._until(rates[:mark], min(due, self.deadline)))
                    if self.done < len(rates) and time.monotonic() >= min(due, self.deadline):
                        self._save(variables)
                        due = time.monotonic() + self.saving_seconds
                        if time.monotonic() >= self.deadline:
                            return
                yield mark

    def _until(self, rates: np.ndarray, moment: float) -> Iterator[float]:
        """Yields the next rate, and further ones until the clock has passed `moment`."""
        for rate in rates[self.done :]:
            self.done += 1
            yield rate
            if time.monotonic() >= moment:
                return

    def _save(self, variables: list[keras.Variable]) -> None:
        arrays = {str(n): np.asarray(v.numpy(), order="C") for n, v in enumerate(variables)}
        write_tensors(self.ledger.state_file(self.run), arrays | {"-1": np.array(self.done)})
