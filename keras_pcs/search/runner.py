"""Carrying out a plan, and turning the records into a result."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import math
from collections.abc import Iterator

import keras

from keras_pcs.calibration.fit.scaling import warn_if_at_bound
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.report.text.changes import than
from keras_pcs.search import given_models, spending, training_notes
from keras_pcs.search.clock import Clock
from keras_pcs.search.leaders import Leaders
from keras_pcs.search.outcome import SearchOutcome, Verdict
from keras_pcs.search.page_facts import identified
from keras_pcs.search.progress import Reporter
from keras_pcs.search.result import SearchResult
from keras_pcs.search.verdict import decide
from keras_pcs.stages.baselines import OwnModel
from keras_pcs.stages.cool_down import CoolDown
from keras_pcs.stages.facts import facts_of
from keras_pcs.stages.further.stage import FurtherTraining
from keras_pcs.stages.plan import Budget, Plan, Planned, plan
from keras_pcs.stages.stage import Stage
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.study.identity import as_json
from keras_pcs.study.study import Study

_VERDICT = "result"


def plan_of(study: Study, budget: Budget | None = None) -> Plan:
    """Returns a study's plan, by default without a budget. Its recipes are those of any other."""
    return plan(facts_of(study), budget or Budget())


def conclude(study: Study, budget: Budget, clock: Clock, verbose: int) -> SearchResult:
    """Runs whatever the study's open journal lacks, as far as the budget and the clock allow."""
    facts = facts_of(study)
    budget = budget._replace(trials_done=len(study.records(Trials.kind)), timed=clock.is_set)
    planned = plan(facts, budget)
    further = planned.further
    if further:
        further.ledger(study).read()  # The records of an earlier call may refer to its runs.
    steps = [*planned.steps, *planned.bought * planned.buys]
    steps = [step for step in steps if not (step.skipped and isinstance(step.stage, Finalist))]
    work = {_name(step.stage): _work_left(step, study, facts.epoch) for step in steps}
    notes = [study.data.split.note] if study.data.split.note else []
    progress = Reporter(work | {_VERDICT: facts.samples}, clock.deadline, verbose)
    with _reporting(study, progress):
        unwanted, leaders = None, Leaders(study)
        for number, step in enumerate(steps):
            with progress.stage(_name(step.stage)) as words:
                later = sum(list(work.values())[number + 1 :])
                step = step._replace(skipped=step.skipped or unwanted)
                # The steps before it may have outdated its records.
                step = clock.fitted(step, study, _work_left(step, study, facts.epoch), later)
                if not step.skipped:
                    step.stage.run(study)
                    study.loader.cache.clear()  # The next stage may fill the same room.
                with progress.calibrating():
                    words.append(_outcome(step, study, leaders, notes))
                if isinstance(step.stage, FurtherTraining):
                    further, unwanted = step.stage, step.skipped or step.stage.close(study)
        with progress.stage(_VERDICT) as words:
            spent = spending.account(study, further, planned.epochs, budget.epochs)
            told = spending.describe(study, further, spent, planned, clock.is_set)
            has_trained = bool(spent.cycles or study.records(CoolDown.kind))
            notes += training_notes.describe(study, has_trained)
            may_probe = has_trained and not planned.lack
            sections = [*notes, *given_models.describe(study, facts, may_probe), *told]
            remarks = [] if spent.cycles else training_notes.still_learning(study)
            members = study.others.ensemble() or (further.members(study) if further else [])
            blueprint = functools.cache(study.working.detached_blueprint)
            student = further.unjudged(study) if further else None
            verdict = decide(study, leaders, blueprint, remarks, sections, members, student)
            words.append(verdict.winner)
    warn_if_at_bound(verdict.contenders[verdict.winner].calibration)
    return _result(study, verdict, blueprint(), spent)


@contextlib.contextmanager
def _reporting(study: Study, progress: Reporter) -> Iterator[None]:
    idle = study.working.meter, study.tell
    study.working.meter, study.tell = progress.advance, progress.say
    try:
        yield
    except KeyboardInterrupt:
        where = f"What was finished is in {study.journal_folder}; the same call resumes."
        if study.scratch:
            where = (
                "The same call on this object resumes. To resume in another process too, pass a "
                "`journal_directory`."
            )
        progress.say(f"Interrupted. {where}")
        raise
    finally:
        study.working.meter, study.tell = idle
        progress.close()


def _work_left(step: Planned, study: Study, epoch: float) -> float:
    if isinstance(stage := step.stage, FurtherTraining):
        return max(step.work - epoch * stage.spent(stage.ledger(study).read()), 0)
    if stage.kind == Trials.kind:  # The plan has allowed for those that are done.
        return step.work
    wanted = max(stage.count, 1) if isinstance(stage, Trials) else 1
    return step.work * max(1 - len(study.records(stage.kind)) / wanted, 0)


def _name(stage: Stage) -> str:
    """Returns that of its row. Screened trials have none."""
    return f"{stage.kind}s" if isinstance(stage, Trials) and stage.screening else stage.title


def _outcome(step: Planned, study: Study, leaders: Leaders, notes: list[str]) -> str:
    """Says how a step went. What the summary must say too is added to `notes`."""
    stage = step.stage
    scores = [record.trial.score for record in study.records(stage.kind)]
    if step.note and not (step.skipped and scores):
        notes.append(step.note)
    elif step.note and isinstance(stage, Trials) and len(scores) < stage.count:
        notes.append(f"There were no further trials: {step.skipped}.")
    if not scores:
        return f"skipped, because {step.skipped}" if step.skipped else stage.unrecorded
    if not math.isfinite(min(scores)):
        notes.append(f"There was no {stage.title}: its predictions were not finite.")
        return "its predictions were not finite"
    if not (best := study.leaders(stage.kind)):
        return f"{len(scores)} screened"  # On so few samples, a score compares with no other.
    objective = study.settings.objective
    rows = (leaders.of(record).shown for record in (*study.leaders(study.own.kind), *best))
    own, score = (objective(row.raw, row.calibrated) for row in rows)
    text = f"{objective.name} {score:.4f}"
    if isinstance(stage, OwnModel):
        return text + " after calibration" * bool(study.settings.method)
    text += " with only a temperature" * leaders.of(best[0]).is_rough
    among = f", and the best of {len(scores)}" * isinstance(stage, Trials)
    return f"{text}, " + than(score - own, own, "your model's") + among


def _result(
    study: Study, verdict: Verdict, blueprint: Blueprint, spent: spending.Spending
) -> SearchResult:
    tried = [record.trial for record in study.records(Trials.kind, Finalist.kind)]
    versions = {"keras": keras.version(), "backend": keras.backend.backend()}
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # Run from a checkout.
        versions["keras_pcs"] = importlib.metadata.version("keras-pcs")
    settings, frames = as_json(study.identity.settings), study.data.coding.frames
    settings |= {"frames": frames} if frames else {}
    if share := study.data.validation_split:
        settings["validation_split"] = float(share)
    objective, seen = study.settings.objective.spec, study.data.split.seen
    outcome = SearchOutcome(verdict, blueprint, tried, objective, settings, versions, seen, spent)
    verdict = dataclasses.replace(verdict, comparison=identified(verdict.comparison, outcome))
    return SearchResult(dataclasses.replace(outcome, verdict=verdict))
