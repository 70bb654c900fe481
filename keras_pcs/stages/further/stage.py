"""The stage that runs the race, alone or beside other processes."""

import dataclasses
import gc
import math
import time

from keras_pcs.engine.members import tempered
from keras_pcs.engine.selection import Likelihoods, mixed_nll, select
from keras_pcs.engine.student import Teacher
from keras_pcs.predecessors.combination import OWN_RUN
from keras_pcs.predecessors.fingerprints import fingerprint
from keras_pcs.report.text.changes import than
from keras_pcs.stages.further.cycle import Team
from keras_pcs.stages.further.cycling import Cycling, end_of, teacher_of
from keras_pcs.stages.further.ledger import Account, Ledger
from keras_pcs.stages.further.race import Race, Standings
from keras_pcs.stages.pairing import own_nll
from keras_pcs.stages.stage import Stage
from keras_pcs.storage.files import remove
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class FurtherTraining(Stage):
    """Trains cycles for as long as they pay and the budget lasts, and records the best network.

    Attributes:
        conclusion: The epochs that the stages after it take, each time that they run.
        epochs: How many it may spend in all, with those stages and counting earlier calls.
        deadline: By `time.monotonic`. A cycle is then saved, and left for the next call.
        polling_seconds: How often it looks whether other processes have ended their cycles.
    """

    kind = "further training"
    race: Race
    cycling: Cycling
    conclusion: float = dataclasses.field(default=0, compare=False)
    epochs: float = dataclasses.field(default=0, compare=False)
    deadline: float = dataclasses.field(default=math.inf, compare=False)
    polling_seconds: float = dataclasses.field(default=0.2, compare=False)

    def ledger(self, study: Study) -> Ledger:
        """Returns the folder of the cycles that were trained in this way, whatever chose them."""
        name = fingerprint([self.version, self.race.perturbations, self.recipe.settings["cycling"]])
        return Ledger(study.journal_folder / f"further-{name}", study.run.reader)

    def standings(self, study: Study, account: Account) -> Standings:
        """Returns how an account's cycles have ended."""
        so_far = Standings(own_nll(study), account.cycles)
        so_far.team = self.team(study, so_far) if study.others.members else None
        return so_far

    def team(self, study: Study, so_far: Standings) -> Team:
        """Selects among the user's run as trained on, its siblings and the other models."""
        members, folder = study.others.members, self.ledger(study).folder

        def likelihoods(run: int) -> Likelihoods:
            if run in members:
                return members[run].likelihoods
            end = end_of(study, run)
            return study.remembered((folder, run), lambda: tempered(study.predict(end))[1])

        runs = [*self.race.teachers(so_far), *list(members)[1:]]
        each = list(map(likelihoods, runs))
        shares = select(each, self.race.most_given)
        gain = 1 - mixed_nll(each, shares) / max(each[0].nll, 1e-12)
        kept = {run: float(share) for run, share in zip(runs, shares, strict=True) if share}
        sizes = (members[min(run, OWN_RUN)].size / members[OWN_RUN].size for run in kept)
        return Team(tuple(kept), tuple(kept.values()), tuple(sizes), gain)

    def unjudged(self, study: Study) -> Candidate | None:
        """Returns a network that it has trained, and that no validation sample can judge."""
        return None

    def spent(self, account: Account) -> float:
        """Returns the epochs of all that has ended."""
        ended = [cycle for cycle in account.cycles if cycle.ending]
        return self.race.work(ended) + self.conclusion * len(account.concluded)

    def is_exhausted(self, study: Study, account: Account) -> bool:
        """Tells whether not even a much larger budget would buy another cycle."""
        ample = self.race.growth * max(self.epochs, self.race.length)
        return not self.race.next_cycles(self.standings(study, account), ample)

    def members(self, study: Study) -> list[Teacher]:
        """Returns the networks of the ensemble, or none if there is no sibling."""
        account = self.ledger(study).read()
        runs = self.race.teachers(self.standings(study, account))
        return [teacher_of(study, account.cycles, run) for run in runs] if runs[1:] else []

    def run(self, study: Study) -> None:
        self.take_part(study)
        so_far = self.standings(study, self.ledger(study).read())
        sound = [run for run in so_far.cycles if math.isfinite(so_far.nll[run])]
        if sound:
            best = end_of(study, min(sound, key=so_far.nll.__getitem__), self.kind)
            if all(r.trial.combination != best.combination for r in study.records(self.kind)):
                study.record(best, tried=len(sound))

    def close(self, study: Study) -> str | None:
        """Charges for the stages after it, or returns why they are not to run."""
        ledger = self.ledger(study)
        with ledger.changing() as account:
            so_far = self.standings(study, account)
            if not (study.leaders(self.kind) and self.race.has_paid(so_far)):
                return "further training has not paid"
            if so_far.best() <= max(account.concluded, default=0):
                return None
            if not all(cycle.ending for cycle in account.cycles):
                return "further training is unfinished"
            if self.spent(account) + self.conclusion > self.epochs * (1 + 1e-9):
                return "the budget is spent"
            account.concluded.append(len(account.cycles))
        return None

    def take_part(self, study: Study) -> None:
        """Trains whichever cycles no other process has claimed, until the race is over."""
        ledger = self.ledger(study)
        while time.monotonic() < self.deadline and (due := self._due(study, ledger)):
            if not any(self._train(study, ledger, run) for run in due):
                time.sleep(self.polling_seconds)
        assert study.fine_tuner
        study.fine_tuner.release()

    def _due(self, study: Study, ledger: Ledger) -> list[int]:
        """Returns the runs that have not ended. If all have, it plans the next ones."""
        with ledger.changing() as account:
            cycles, left = account.cycles, self.epochs - self.spent(account)
            if all(cycle.ending for cycle in cycles):
                # The stages after it are not worth more than a third of a budget. But once they
                # have run, a better network outdates their rows, so they must be able to run again.
                is_worth = account.concluded or self.epochs >= 3 * self.conclusion
                kept = self.conclusion if is_worth else 0
                cycles += self.race.next_cycles(self.standings(study, account), left - kept)
        due = {run: cycle for run, cycle in enumerate(cycles, 1) if not cycle.ending}
        # Those of an interrupted call wait for a budget that covers them.
        return list(due) if self.race.work(list(due.values())) <= left * (1 + 1e-9) else []

    def _train(self, study: Study, ledger: Ledger, run: int) -> bool:
        with ledger.claiming(run) as is_ours:
            if not is_ours or (cycles := ledger.read().cycles)[run - 1].ending:
                return False
            cycle = cycles[run - 1]
            if ending := self.cycling.train(study, ledger, cycles, run, self.deadline):
                with ledger.changing() as account:
                    account.cycles[run - 1] = dataclasses.replace(cycle, ending=ending)
                remove(ledger.state_file(run))
                change = self.cycling.perturbation(study, cycle)
                what = f"{cycle.title}, {cycle.epochs:.3g} epochs"
                what += f" with {change.name}" if change else ""
                study.tell(f"      {what}" + _progress(study, ending.nll))
        if cycle.teachers:
            gc.collect()  # A student holds its teachers, in circles of references.
        return True


def _progress(study: Study, nll: float) -> str:
    """Gives no figure of its own, since only the rows get the summary's calibration."""
    if study.others.folds:
        return ""
    own = own_nll(study)
    return ": NLL " + than(nll - own, own, "your model's") if math.isfinite(nll) else ": diverged"
