"""Which further training comes next, given how the cycles so far have ended.

There are two roads. One trains the user's model on. The other trains a student of siblings, or of
the other models that the user gave. Each is probed, and the budget goes where the forecast is best.
Like `plan`, this reads no data and no clock, so that every process comes to the same answer.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from keras_pcs.predecessors.combination import OWN_RUN
from keras_pcs.stages.further.cycle import Cycle, Role, Team, pace_of


class Standings:
    """The cycles that have ended, by run, beside the user's model.

    Attributes:
        nll: Each run's, the user's own first.
        team: The teachers, if the user gave several models.
    """

    def __init__(self, own_nll: float, cycles: Sequence[Cycle]) -> None:
        self.team: Team | None = None
        self.cycles = {run: cycle for run, cycle in enumerate(cycles, 1) if cycle.ending}
        self.nll = {OWN_RUN: own_nll} | {
            r: c.ending.nll for r, c in self.cycles.items() if c.ending
        }

    def runs(self, *roles: Role) -> list[int]:
        """Returns the runs that have some roles, in order."""
        return [run for run, cycle in self.cycles.items() if cycle.role in roles]

    def best(self, *roles: Role) -> int:
        """Returns the best among the user's own run and those of some roles, or of any."""
        return min(
            [OWN_RUN, *(self.runs(*roles) if roles else self.cycles)], key=self.nll.__getitem__
        )

    @property
    def partner(self) -> int:
        """The best run that continues the user's."""
        return self.best("probe", "training on")

    @property
    def given(self) -> int:
        """How many of the user's other models are among the teachers."""
        return sum(run < OWN_RUN for run in self.team.runs) if self.team else 0

    def paired(self, run: int) -> float:
        """Returns a run's NLL together with its partner."""
        ending = self.cycles[run].ending
        assert ending
        return ending.paired

    def since_start(self, run: int | None) -> float:
        """Returns the epochs of further training that have gone into a run's weights."""
        return self.cycles[run].epochs + self.since_start(self.cycles[run].start) if run else 0

    def gain(self, nll: float, reference: int) -> float:
        """Returns by what share an NLL is below that of a run."""
        return 1 - nll / max(self.nll[reference], 1e-12)


class _Offer(NamedTuple):
    """Some cycles, and the NLL that their road is expected to end at."""

    forecast: float
    cycles: list[Cycle]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Race:
    """The rules. Lengths are shares of the user's training, and gains are shares of the NLL.

    Attributes:
        length: The user's training, in epochs.
        perturbations: The stamps of those for labels.
        most_teachers: The user's model and its siblings, in all. With none, there is no student.
        most_given: The same where the user gave several models.
        is_noisy: Whether a student learns from unlabelled data what its teachers do not know. It
            then needs no sibling, and a share of the budget is kept for it.
        favours_training_on: Whether siblings go untried while training on pays. On images, a
            student keeps little of its teachers' gain.
        overfitted: Whether the user's model is. Its siblings then keep to its rate, and get the
            perturbation. Otherwise a sibling is short of time, and a perturbation would slow it.
        haste: The multiple of the run's peak rate for a student, and for a sibling short of time.
        scoring: The epochs' work that it takes to score a cycle.
        shortest: The fewest epochs that are worth a cycle.
        probe: The length of one with each perturbation, and of one without.
        first_stretch: That of the first training on, which shows whether the model still learns.
        sibling: That of each, at least. With room to spare, it also gets as much again as the
            user's model has been trained on.
        longest_student: That of one cycle of a student.
        for_noisy: The share of the budget that is kept for a noisy student.
        growth: Training on is at most so many times as long as all of it before.
        slowing: The share of its gain for each doubling of time that training on will keep.
        kept: The share of an ensemble's gain that a student will keep.
        margin: By how much a probe with a perturbation must beat the one without.
        worthwhile: The smallest gain that a cycle must promise.
        worth_a_student: The same for the road of siblings, which takes several cycles.
    """

    length: float
    perturbations: tuple[str, ...]
    most_teachers: int = dataclasses.field(compare=False)
    is_noisy: bool
    favours_training_on: bool
    overfitted: bool = dataclasses.field(compare=False)
    haste: float = dataclasses.field(compare=False)
    scoring: float
    shortest: float
    most_given: int = dataclasses.field(default=0, compare=False)
    probe: float = 0.1
    first_stretch: float = 1 / 3
    sibling: float = 2 / 3
    longest_student: float = 4
    for_noisy: float = 0.5
    growth: float = 8
    slowing: float = 0.6
    kept: float = 0.75
    margin: float = 0.003
    worthwhile: float = 0.005
    worth_a_student: float = 0.01

    def work(self, cycles: Sequence[Cycle]) -> float:
        """Returns what some cycles take, in epochs."""
        return sum(cycle.training + self.scoring for cycle in cycles)

    def next_cycles(self, so_far: Standings, left: float) -> list[Cycle]:
        """Returns cycles that can run side by side in `left` epochs, or none if none will pay."""
        whole = left + self.work(list(so_far.cycles.values()))
        if probes := self._probes(so_far, left, whole):
            return probes
        if not so_far.runs("probe"):
            return []
        if first := self._first_stretch(so_far, left, whole):
            return first

        awaits_student = self.is_noisy and self.most_teachers and not so_far.runs("student")
        kept = min(self.for_noisy * whole, left) if awaits_student else 0
        going_on = self._training_on(so_far, left - kept)
        if going_on and so_far.gain(going_on.forecast, so_far.best()) < self.worthwhile:
            going_on = None
        has_teachers = so_far.runs("sibling") or so_far.given
        is_settled = has_teachers or (self.favours_training_on and (going_on or kept))
        if not is_settled and (first := self._siblings(so_far, left, most=1)):
            return first
        offers = [offer for offer in (going_on, self._teaching(so_far, left)) if offer]
        if offers:
            return min(offers, key=lambda offer: offer.forecast).cycles
        return self._student(so_far, left) if awaits_student else []

    def has_paid(self, so_far: Standings) -> bool:
        """Tells whether some cycle has gained more than merely letting the rate fall does."""
        plain = [r for r in so_far.runs("probe") if so_far.cycles[r].perturbation is None]
        settled = min([OWN_RUN, *plain], key=so_far.nll.__getitem__)
        return so_far.gain(so_far.nll[so_far.best()], settled) >= self.worthwhile

    def teachers(self, so_far: Standings) -> tuple[int, ...]:
        """Returns the best run that continues the user's, and the best siblings."""
        sound = (run for run in so_far.runs("sibling") if math.isfinite(so_far.nll[run]))
        siblings = sorted(sound, key=so_far.nll.__getitem__)[: max(self.most_teachers - 1, 0)]
        return so_far.partner, *siblings

    def _probes(self, so_far: Standings, left: float, whole: float) -> list[Cycle]:
        """Returns them if there were none, or only those of a much smaller budget."""
        choices = [None, *range(len(self.perturbations))]
        epochs = min(self.probe * self.length, whole / len(choices) / 3)
        epochs = max(epochs, self.shortest)
        probes = [Cycle("probe", epochs, OWN_RUN, choice) for choice in choices]
        is_known = self._has(so_far, "probe", epochs)
        return [] if is_known or self.work(probes) > left else probes

    def _chosen_probe(self, so_far: Standings) -> int:
        plain, *others = so_far.runs("probe")[-1 - len(self.perturbations) :]
        best = min(others, key=so_far.paired, default=plain)
        return best if so_far.paired(best) < (1 - self.margin) * so_far.paired(plain) else plain

    def _first_stretch(self, so_far: Standings, left: float, whole: float) -> list[Cycle]:
        probe, room = self._chosen_probe(so_far), left - self.scoring
        epochs = max(min(self.first_stretch * self.length, whole / 2), self.shortest)
        if self._has(so_far, "training on", epochs) or not math.isfinite(so_far.nll[probe]):
            return []
        epochs = room if room < 2 * epochs else epochs
        cycle = Cycle("training on", epochs, probe, so_far.cycles[probe].perturbation)
        return [cycle] if epochs >= self.shortest else []

    def _training_on(self, so_far: Standings, left: float) -> _Offer | None:
        """Expects each doubling of the time to gain a share of what the last one did."""
        if not (runs := so_far.runs("training on")):
            return None
        last, room = so_far.cycles[runs[-1]], left - self.scoring
        assert last.start
        total, before = so_far.since_start(runs[-1]), so_far.since_start(last.start)
        slope = (so_far.nll[last.start] - so_far.nll[runs[-1]]) / math.log2(total / before)
        epochs = room if room < 2 * self.growth * total else self.growth * total
        # A new cycle first undoes what the last one's falling rate had gained.
        if epochs < max(total / 2, self.shortest) or not slope > 0:
            return None
        forecast = so_far.nll[runs[-1]] - self.slowing * slope * math.log2(1 + epochs / total)
        return _Offer(forecast, [Cycle("training on", epochs, runs[-1], last.perturbation)])

    def _siblings(self, so_far: Standings, left: float, most: int) -> list[Cycle]:
        """Returns as many as leave half of the rest for a student."""
        wanted = self.most_teachers - 1 - len(so_far.runs("sibling")) - so_far.given
        partner = so_far.partner
        if wanted < 1:
            return []
        least = max(self.sibling * self.length, self.shortest)
        room = left / 2 / wanted - self.scoring
        epochs = max(min(room * (1 - 1e-9), least + so_far.since_start(partner)), least)
        sibling = Cycle("sibling", epochs, None, rate=self.haste, partner=partner)
        if self.overfitted:
            # A model that has learned its data by heart shows a perturbation's worth only slowly.
            chosen = so_far.cycles[self._chosen_probe(so_far)].perturbation
            mildest = 0 if self.perturbations else None
            sibling = dataclasses.replace(sibling, rate=1, perturbation=chosen or mildest)
        return [sibling] * min(most, wanted, int(left / 2 / self.work([sibling])))

    def _teaching(self, so_far: Standings, left: float) -> _Offer | None:
        """Expects what the first pair shows of an ensemble, or half of the last student's gain."""
        siblings = self.teachers(so_far)[1:]
        if students := so_far.runs("student"):
            start, nll = so_far.cycles[students[-1]].start or OWN_RUN, so_far.nll[students[-1]]
            forecast = nll - (so_far.nll[start] - nll) / 2
            pays = so_far.gain(forecast, so_far.best()) >= self.worthwhile
        elif so_far.team and so_far.given:
            # On images a student keeps less, so training on comes first while that pays well.
            kept = self.kept / (1 + self.favours_training_on)
            forecast = so_far.nll[so_far.partner] * (1 - kept * so_far.team.gain)
            pays = so_far.gain(forecast, so_far.partner) >= self.worthwhile
        elif siblings:
            partner = so_far.cycles[min(siblings)].partner
            # An ensemble of n removes 1 - 1/n of what sets its members apart.
            gain = 2 * (so_far.nll[partner] - so_far.paired(min(siblings)))
            forecast = so_far.nll[partner] - self.kept * (1 - 1 / self.most_teachers) * gain
            pays = so_far.gain(forecast, so_far.partner) >= self.worth_a_student
        else:
            return None
        more = self._siblings(so_far, left, self.most_teachers) if siblings or so_far.given else []
        cycles = more or self._student(so_far, left)
        return _Offer(forecast, cycles) if pays and cycles else None

    def _student(self, so_far: Standings, left: float, start: int | None = None) -> list[Cycle]:
        teachers, shares, sizes, _ = so_far.team or Team(self.teachers(so_far))
        longest = self.longest_student * self.length
        room = (left - self.scoring) / pace_of(sum(sizes) or len(teachers))
        epochs = room if room < 2 * longest else longest
        if not self.most_teachers or epochs < max(self.probe * self.length, self.shortest):
            return []
        student = Cycle(
            "student", epochs, so_far.best() if start is None else start, rate=self.haste
        )
        return [dataclasses.replace(student, teachers=teachers, shares=shares, sizes=sizes)]

    def _has(self, so_far: Standings, role: Role, epochs: float) -> bool:
        return any(2 * so_far.cycles[run].epochs >= epochs for run in so_far.runs(role))
