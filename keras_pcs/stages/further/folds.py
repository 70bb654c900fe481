"""The student of a cross-validation's models, which no validation sample can judge."""

import dataclasses
import math

from keras_pcs.predecessors.combination import OWN_RUN
from keras_pcs.scoring import scores
from keras_pcs.stages.further.cycle import Cycle, Ending, Team
from keras_pcs.stages.further.cycling import Cycling, end_of
from keras_pcs.stages.further.ledger import Account
from keras_pcs.stages.further.race import Race, Standings
from keras_pcs.stages.further.stage import FurtherTraining
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.store_check import some_training_samples
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True, kw_only=True)
class FoldsRace(Race):
    """With nothing to steer by, all that there is goes to one student."""

    def next_cycles(self, so_far: Standings, left: float) -> list[Cycle]:
        last = max(so_far.cycles, default=OWN_RUN)
        ending = so_far.cycles[last].ending if last else None
        return [] if ending and not ending.temperatures else self._student(so_far, left, last)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FoldsCycling(Cycling):
    """Scores no cycle. A student's logits keep the first model's scale, and so its temperatures."""

    def ending(self, study: Study, cycle: Cycle, trained: Candidate) -> Ending:
        own = study.others.members[OWN_RUN].temperatures
        return Ending(math.inf, math.inf, own if _has_learned(study, trained) else ())


@dataclasses.dataclass(frozen=True)
class FoldsStudent(FurtherTraining):
    """Trains the student, and records nothing."""

    title = "student"
    unrecorded = "no validation sample can score it"

    def team(self, study: Study, so_far: Standings) -> Team:
        members = study.others.members
        runs = list(members)[: self.race.most_given]
        sizes = tuple(members[run].size / members[OWN_RUN].size for run in runs)
        return Team(tuple(runs), (1 / len(runs),) * len(runs), sizes, 0)

    def is_exhausted(self, study: Study, account: Account) -> bool:
        return False

    def unjudged(self, study: Study) -> Candidate | None:
        cycles = enumerate(self.ledger(study).read().cycles, 1)
        sound = [run for run, cycle in cycles if cycle.ending and cycle.ending.temperatures]
        return end_of(study, sound[-1], self.title) if sound else None


def _has_learned(study: Study, student: Candidate) -> bool:
    """A failed student errs more on what it trained on than a fold's model does on new samples."""
    try:
        known = some_training_samples(study.working, study.data.training, study.samples)
    except ValueError:  # Training labels may have a form that only the user's loss reads.
        return bool(study.predict(student).finite.all())
    raw, usual = study.predict(student, known), scores.error(study.evidence(study.own))
    noise = 3 * math.sqrt(usual * (1 - usual) * (1 / len(known) + 1 / len(study.samples)))
    return bool(raw.finite.all()) and scores.error(raw) <= usual + noise + 0.01
