"""What follows the race: a search by block of the best run, and a cool-down of what that finds."""

import dataclasses
from typing import Any

from keras_pcs.predecessors.combination import predecessor_of
from keras_pcs.stages.cool_down import Cooling
from keras_pcs.stages.further.stage import FurtherTraining
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.study.proposals import Choices
from keras_pcs.study.study import Study


def best_run(study: Study) -> int:
    """Returns the run whose end is the best network of further training."""
    (leader,) = study.leaders(FurtherTraining.kind)
    reference: Any = next(iter(leader.trial.combination.values()))
    return predecessor_of(reference).run


@dataclasses.dataclass(frozen=True)
class FurtherTrials(Trials):
    """Trials among the predecessors of the best run. Their records name epochs of that run."""

    kind = "further trial"
    title = "best further trial"
    builds_on = (FurtherTraining.kind,)

    def choices(self, study: Study) -> Choices:
        return dict.fromkeys(study.choices, study.run.reader.epochs_of(best_run(study)))

    def source(self, study: Study) -> int:
        return best_run(study)

    def logged(self, study: Study) -> list[float]:
        return []


@dataclasses.dataclass(frozen=True)
class FurtherFinalist(Finalist):
    """Completes the best of those."""

    kind = "further finalist"
    title = FurtherTrials.title
    builds_on = (FurtherTrials.kind,)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FurtherCoolDown(Cooling):
    """Lets the best further network learn the validation labels, beside what it learned before."""

    kind = "further cool-down"
    builds_on = (FurtherTraining.kind, FurtherFinalist.kind)
    further: FurtherTraining

    def run(self, study: Study) -> None:
        if not study.records(self.kind):
            best = min(study.leaders(*self.builds_on), key=lambda record: record.standing)
            cycles = self.further.ledger(study).read().cycles
            lesson = self.further.cycling.lesson(study, cycles, run := best_run(study), run)
            start = dataclasses.replace(study.candidate(best), kind=self.kind)
            self.cool(
                study,
                start,
                lesson,
                self.least_rate * self.rate_probe.rates(study).peak,
                best.tried,
            )
