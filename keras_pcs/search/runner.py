"""Carrying out a plan, and turning the records into a result."""

import contextlib
import dataclasses
import importlib.metadata
import math
import time

import keras

from keras_pcs.calibration.fit.scaling import warn_if_at_bound
from keras_pcs.search.outcome import SearchOutcome, Verdict
from keras_pcs.search.page_facts import identified
from keras_pcs.search.progress import Reporter
from keras_pcs.search.result import SearchResult
from keras_pcs.search.verdict import decide
from keras_pcs.stages.facts import facts_of
from keras_pcs.stages.plan import Budget, Plan, Planned, plan
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.study.identity import as_json
from keras_pcs.study.journal import Journal
from keras_pcs.study.study import Study

_VERDICT = "result"


def plan_of(study: Study) -> Plan:
    """Returns a study's default plan. Its recipes are those of any other."""
    return plan(facts_of(study), Budget())


def conclude(
    study: Study, journal: Journal, num_trials: int | None, deadline: float | None, verbose: int
) -> SearchResult:
    """Runs whatever the open journal lacks. No trial starts after `deadline`, a monotonic time."""
    facts = facts_of(study)

    def steps() -> list[Planned]:
        seconds = None if deadline is None else deadline - time.monotonic()
        return plan(facts, Budget(num_trials, seconds, len(study.records(Trials.kind)))).steps

    work = {step.stage.kind: 0 if _is_finished(step, study) else step.work for step in steps()}
    notes = [study.data.split.note] if study.data.split.note else []
    ends = math.inf if deadline is None else deadline
    progress = Reporter(work | {_VERDICT: facts.samples}, ends, verbose)
    idle, study.working.meter = study.working.meter, progress.advance
    try:
        for number, kind in enumerate(work):
            with progress.stage(kind) as words:
                words.append(_take(steps()[number], study, notes))
        with progress.stage(_VERDICT) as words:
            verdict = decide(study, notes)
            words.append(verdict.winner)
    except KeyboardInterrupt:
        progress.say(
            f"Interrupted. What was finished is in {journal.folder}; the same call resumes."
        )
        raise
    finally:
        study.working.meter = idle
        progress.close()
    warn_if_at_bound(verdict.contenders[verdict.winner].calibration)
    return _result(study, verdict)


def _is_finished(step: Planned, study: Study) -> bool:
    return not isinstance(step.stage, Trials) and bool(study.records(step.stage.kind))


def _take(step: Planned, study: Study, notes: list[str]) -> str:
    """Takes a step, and says how it went. What the summary must say too is added to `notes`."""
    stage = step.stage
    notes += [step.note] if step.note else []
    if not step.skipped:
        stage.run(study)
        study.loader.cache.clear()  # The next stage may fill the same room.
    scores = [record.trial.score for record in study.records(stage.kind)]
    if not scores:
        return f"skipped, because {step.skipped}" if step.skipped else "no candidate"
    if not math.isfinite(min(scores)):
        notes.append(f"There was no {stage.title}: its predictions were not finite.")
        return "its predictions were not finite"
    among = f", the best of {len(scores)}" if scores[1:] else ""
    return f"{study.settings.objective.name} {min(scores):.4f}{among}"


def _result(study: Study, verdict: Verdict) -> SearchResult:
    tried = [record.trial for record in study.records(Trials.kind, Finalist.kind)]
    versions = {"keras": keras.version(), "backend": keras.backend.backend()}
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # Run from a checkout.
        versions["keras_pcs"] = importlib.metadata.version("keras-pcs")
    settings, frames = as_json(study.identity.settings), study.data.coding.frames
    settings |= {"frames": frames} if frames else {}
    blueprint, objective = study.working.detached_blueprint(), study.settings.objective.spec
    seen = study.data.split.seen
    outcome = SearchOutcome(verdict, blueprint, tried, objective, settings, versions, seen)
    verdict = dataclasses.replace(verdict, comparison=identified(verdict.comparison, outcome))
    return SearchResult(dataclasses.replace(outcome, verdict=verdict))
