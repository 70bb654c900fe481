"""What a search spent, and how the summary says so."""

import dataclasses
import math
from collections.abc import Iterator

from keras_pcs.predecessors.combination import OWN_RUN
from keras_pcs.report.text.layout import Section, TextTable
from keras_pcs.report.text.tables import number
from keras_pcs.stages.further.stage import FurtherTraining
from keras_pcs.stages.pairing import own_nll
from keras_pcs.stages.plan import Plan
from keras_pcs.study.study import Study

_MOSTLY = 0.8  # Of a budget. Above that, what is left over needs no explanation.


@dataclasses.dataclass(frozen=True)
class SpentCycle:
    """One cycle that has ended. Its `nll` is None if it diverged, or no sample could score it."""

    role: str
    epochs: float
    perturbation: str | None
    teachers: int
    nll: float | None


@dataclasses.dataclass(frozen=True)
class Spending:
    """A result's `to_dict()["budget"]`: the epochs that were given and spent, and on what."""

    given: float | None
    spent: float
    cycles: list[SpentCycle]


def account(
    study: Study, further: FurtherTraining | None, before: float, given: float | None
) -> Spending:
    """Adds the further training to the epochs of the stages `before` it."""
    given = None if given is None else float(given)
    if further is None:
        return Spending(given, before, [])
    ledger = further.ledger(study).read()
    cycles = [
        SpentCycle(
            cycle.role,
            cycle.epochs,
            getattr(further.cycling.perturbation(study, cycle), "name", None),
            len(cycle.teachers),
            cycle.ending.nll if math.isfinite(cycle.ending.nll) else None,
        )
        for cycle in ledger.cycles
        if cycle.ending
    ]
    return Spending(given, before + further.spent(ledger), cycles)


def describe(
    study: Study, further: FurtherTraining | None, spent: Spending, plan: Plan, timed: bool
) -> Iterator[Section]:
    """Yields the cycles and why they ended or, without a budget, whether one is likely to pay."""
    if further is None:
        return
    ledger, advice = further.ledger(study).read(), plan.advice
    if spent.cycles and study.others.folds:
        yield _folds(spent, further.unjudged(study) is not None)
    elif spent.cycles:
        titles = [cycle.title for cycle in ledger.cycles if cycle.ending]
        yield _table(spent, titles, own_nll(study))
    if not all(cycle.ending for cycle in ledger.cycles):
        yield (
            "Some further training is unfinished, and has been saved. The call that began it goes "
            "on from there, and so does one with a larger `budget` or `max_seconds`."
        )
    elif spent.given is None and not timed:
        yield from (
            [advice]
            if advice and (study.others.shares.keys() - {OWN_RUN} or not spent.cycles)
            else []
        )
    elif plan.lack:
        pass  # The plan's own sentence says why.
    elif not spent.cycles:
        yield "No further training fitted into what was left after the other stages."
    elif further.spent(ledger) + further.conclusion < _MOSTLY * further.epochs:
        if not further.is_exhausted(study, ledger):
            yield "What was left was too little for another cycle. A larger budget may gain more."
        elif further.race.has_paid(further.standings(study, ledger)):
            yield "More training would gain little here, so the search stopped early."
        else:
            yield "No further training paid here, so the search stopped early."
    if study.data.unlabelled and not any(cycle.teachers for cycle in spent.cycles):
        yield "`unlabelled_data` went unused: they are for a student, and none was trained."


def _folds(spent: Spending, is_sound: bool) -> str:
    epochs, teachers = sum(cycle.epochs for cycle in spent.cycles), spent.cycles[0].teachers
    return (
        f"The search spent {spent.spent:.0f} epochs. A student learned from {teachers} folds' "
        f"models for {epochs:.1f} epochs" + ("." if is_sound else ", but its training failed.")
    )


def _table(spent: Spending, titles: list[str], own: float) -> TextTable:
    cycles = spent.cycles
    share = f"{spent.spent:.0f}" + ("" if spent.given is None else f" of its {spent.given:g}")
    return TextTable(
        f"The search spent {share} epochs. These are its cycles of further training. Their NLL is "
        f"after a quick calibration, with which your model has {own:.4f}.",
        titles,
        [
            ("epochs", [f"{c.epochs:.1f}" for c in cycles]),
            ("perturbation", [c.perturbation or "none" for c in cycles]),
            ("NLL", ["diverged" if c.nll is None else number(c.nll) for c in cycles]),
        ],
        None,
    )
