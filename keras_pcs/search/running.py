"""Running a study's stages, and turning their records into a result."""

import contextlib
import dataclasses
import importlib.metadata

import keras

from keras_pcs.calibration.scaling import warn_if_at_bound
from keras_pcs.models.copying import copy_model
from keras_pcs.search.facts import identified
from keras_pcs.search.outcome import SearchOutcome
from keras_pcs.search.result import SearchResult
from keras_pcs.search.verdict import decide
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.study.description import as_json
from keras_pcs.study.journal import Journal
from keras_pcs.study.study import Study


def conclude(study: Study, journal: Journal, trials: Trials, verbose: int) -> SearchResult:
    """Runs whatever the open journal lacks, with as many trials as `trials` says."""
    say = print if verbose else lambda text: None
    notes = [study.split.note] if study.split.note else []
    try:
        for stage in study.stages:
            if obstacle := not study.records(stage.kind) and stage.obstacle(study):
                notes.append(f"There was no {stage.title}: {obstacle}.")
                say(notes[-1])
                continue
            say(f"Stage: {stage.kind}")
            (trials if stage == trials else stage).run(study)
            if (records := study.records(stage.kind)) and all(r.trial.failed for r in records):
                notes.append(f"There was no {stage.title}: its predictions were not finite.")
            study.loader.cache.clear()  # The next stage may fill the same room.
    except KeyboardInterrupt:
        say(f"Interrupted. What was finished is in {journal.folder}; the same call resumes.")
        raise
    verdict = decide(study, notes)
    warn_if_at_bound(verdict.contenders[verdict.winner].calibration)
    tried = [record.trial for record in study.records(Trials.kind, Finalist.kind)]
    versions = {"keras": keras.version(), "backend": keras.backend.backend()}
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # Run from a checkout.
        versions["keras_pcs"] = importlib.metadata.version("keras-pcs")
    settings = as_json(study.identity.settings | {"holdout": study.split.kind})
    blueprint, objective = study.working.blueprint, study.objective.spec
    # The user may go on to change their model, and the result must not follow.
    blueprint = dataclasses.replace(blueprint, model=copy_model(blueprint.model, blueprint.sample))
    seen = study.split.seen
    outcome = SearchOutcome(verdict, blueprint, tried, objective, settings, versions, seen)
    verdict = dataclasses.replace(verdict, comparison=identified(verdict.comparison, outcome))
    return SearchResult(dataclasses.replace(outcome, verdict=verdict))
