"""Holding a search to `max_seconds`."""

import dataclasses
import itertools
import math
import time

from keras_pcs.stages.baselines import OwnModel
from keras_pcs.stages.further.stage import FurtherTraining
from keras_pcs.stages.lessons import Lesson
from keras_pcs.stages.plan import Planned, left_out
from keras_pcs.stages.trials import Trials
from keras_pcs.study.study import Study

_TIMED_SHARE, _LONGEST_TIMING = 0.01, 10  # Of `max_seconds`, and in seconds.
_TIMED_BATCHES = 4
# A cycle that the deadline cuts short gives nothing until the next call, so some time is kept back.
_PLANNED_SHARE = 0.85
_NO_TIME = "`max_seconds` left no time for it"


class Clock:
    """The time that one call has. Without `seconds`, it changes no step.

    Attributes:
        deadline: By `time.monotonic`.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self._seconds, self.is_set = seconds, seconds is not None
        self.deadline = math.inf if seconds is None else time.monotonic() + seconds
        self._pace: float | None = None

    def fitted(self, step: Planned, study: Study, work: float, later: float) -> Planned:
        """Returns a step that ends in time, or is skipped.

        Args:
            step: As it was planned.
            study: Its network is timed.
            work: What is left of the step, in samples.
            later: That of the steps after it.
        """
        stage = step.stage
        if not self.is_set or step.skipped or isinstance(stage, OwnModel):
            return step
        if isinstance(stage, FurtherTraining) and self._left <= 0:
            return left_out(step, _NO_TIME)
        if isinstance(stage, FurtherTraining):
            epochs = min(stage.epochs, self._as_epochs(stage, study))
            stage = dataclasses.replace(stage, epochs=epochs, deadline=self.deadline)
            return step._replace(stage=stage)
        if not work:
            return step
        if isinstance(stage, Trials) and self._left > 0:
            # The stages after it are spared, unless they would take most of the time.
            spared = later * self._seconds_per_sample(study) if math.isfinite(later) else math.inf
            deadline = self.deadline - min(spared, self._left / 2)
            return step._replace(stage=dataclasses.replace(stage, deadline=deadline))
        judging = len(study.leaders()) * len(study.samples)  # The verdict follows in any case.
        if self._left > 0 and (work + judging) * self._seconds_per_sample(study) < self._left:
            return step
        return left_out(step, _NO_TIME)

    @property
    def _left(self) -> float:
        return self.deadline - time.monotonic()

    def _seconds_per_sample(self, study: Study) -> float:
        if self._pace is None:
            some = study.samples.some(_TIMED_BATCHES * study.samples.table.batch_size)
            study.loader.load(study.own)
            began = time.monotonic()
            study.working.predict(some)
            self._pace = (time.monotonic() - began) / len(some)
        return self._pace

    def _as_epochs(self, stage: FurtherTraining, study: Study) -> float:
        """Turns the time into epochs. A call that resumes a cycle keeps those that planned it."""
        assert self._seconds is not None
        ledger = stage.ledger(study)
        account = ledger.read()
        unfinished = stage.race.work([cycle for cycle in account.cycles if not cycle.ending])
        if unfinished and account.clock and account.clock[0] == self._seconds:
            return account.clock[1]
        pace = self._seconds_per_epoch(study, min(_TIMED_SHARE * self._seconds, _LONGEST_TIMING))
        with ledger.changing() as account:
            epochs = stage.spent(account) + max(_PLANNED_SHARE * self._left / pace, unfinished)
            account.clock = self._seconds, epochs
        return epochs

    def _seconds_per_epoch(self, study: Study, timing: float) -> float:
        """Times some steps with the strongest perturbation, after a first one that traces."""
        lesson = Lesson(study, *study.data.menu.for_labels[-1:])
        batches, paces = (batch for batch in lesson.training(0)), []

        def steps() -> None:
            with lesson.trainer.session(batches, perturb=lesson.perturber(0)) as take:
                take([0.0] * 2)
                began = time.monotonic()
                for count in (2**power for power in itertools.count(1)):
                    since = time.monotonic()
                    take([0.0] * count)
                    lesson.trainer.variables[0].numpy()  # Waits for the device.
                    paces.append((time.monotonic() - since) / count)
                    if 2 * (time.monotonic() - began) >= timing:
                        return

        study.train(study.own, steps)
        return max(paces[-1], 1e-9) * study.data.steps
