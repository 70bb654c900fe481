"""Running a study's stages, and turning their records into a result."""

import contextlib
import dataclasses
import importlib.metadata
import math

import keras

from keras_pcs.calibration.fit.scaling import warn_if_at_bound
from keras_pcs.search.outcome import SearchOutcome
from keras_pcs.search.page_facts import identified
from keras_pcs.search.progress import Reporter
from keras_pcs.search.result import SearchResult
from keras_pcs.search.verdict import decide
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.study.identity import as_json
from keras_pcs.study.journal import Journal
from keras_pcs.study.stage import Stage
from keras_pcs.study.study import Study

_VERDICT = "result"


def conclude(study: Study, journal: Journal, trials: Trials, verbose: int) -> SearchResult:
    """Runs whatever the open journal lacks, with as many trials as `trials` says."""
    stages = [trials if stage == trials else stage for stage in study.stages]
    work = {stage.kind: _work(stage, study) for stage in stages} | {_VERDICT: len(study.samples)}
    notes = [study.split.note] if study.split.note else []
    progress, idle = Reporter(work, trials.deadline, verbose), study.working.meter
    study.working.meter = progress.advance
    try:
        for stage in stages:
            with progress.stage(stage.kind) as words:
                words.append(_run(stage, study, notes))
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
    tried = [record.trial for record in study.records(Trials.kind, Finalist.kind)]
    versions = {"keras": keras.version(), "backend": keras.backend.backend()}
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # Run from a checkout.
        versions["keras_pcs"] = importlib.metadata.version("keras-pcs")
    settings = as_json(study.identity.settings | {"holdout": study.split.kind})
    settings |= {"frames": study.frames} if study.frames else {}
    blueprint, objective = study.working.detached_blueprint(), study.objective.spec
    seen = study.split.seen
    outcome = SearchOutcome(verdict, blueprint, tried, objective, settings, versions, seen)
    verdict = dataclasses.replace(verdict, comparison=identified(verdict.comparison, outcome))
    return SearchResult(dataclasses.replace(outcome, verdict=verdict))


def _work(stage: Stage, study: Study) -> float:
    finished = not isinstance(stage, Trials) and study.records(stage.kind)
    return 0 if finished or stage.skip(study) or stage.obstacle(study) else stage.work(study)


def _run(stage: Stage, study: Study, notes: list[str]) -> str:
    """Runs a stage, and says how it went. What the summary must say too is added to `notes`."""
    if not study.records(stage.kind):
        if obstacle := stage.obstacle(study):
            notes.append(f"There was no {stage.title}: {obstacle}.")
        if reason := obstacle or stage.skip(study):
            return f"skipped, because {reason}"
    stage.run(study)
    study.loader.cache.clear()  # The next stage may fill the same room.
    scores = [record.trial.score for record in study.records(stage.kind)]
    if not scores:
        return "no candidate"
    if not math.isfinite(min(scores)):
        notes.append(f"There was no {stage.title}: its predictions were not finite.")
        return "its predictions were not finite"
    return f"{study.objective.name} {min(scores):.4f}" + f", the best of {len(scores)}" * (
        len(scores) > 1
    )
