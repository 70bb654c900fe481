"""What the suites need of a search beyond its public API. No other benchmark opens a study."""

import dataclasses
import itertools
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import numpy as np

from keras_pcs import PredecessorCombinationSearch
from keras_pcs.search import runner
from keras_pcs.search.search import study_of
from keras_pcs.stages.plan import Plan, plan


def without_stages(kinds: Collection[str]) -> AbstractContextManager:
    """Takes some stages out of every plan. A journal keeps the others' records where they hold."""

    def shorter(*arguments: Any) -> Plan:
        whole = plan(*arguments)
        return whole._replace(steps=[step for step in whole.steps if step.stage.kind not in kinds])

    return mock.patch.object(runner, "plan", shorter)


def uncalibrated_weights(search: PredecessorCombinationSearch, row: str) -> Any:
    """Returns the weights of a row of a finished search's summary, by their positions."""
    study = study_of(search)
    with study.opened(runner.plan_of(study).recipes):
        leaders = {study.recipes[record.kind].title: record for record in study.leaders()}
        candidate = study.candidate(leaders[row])
    return study.loader.weights(candidate)


def screen_everything(search: PredecessorCombinationSearch, count: int) -> dict[str, Any]:
    """Returns `count` evenly spaced epochs of each block, and each combination's screened score."""
    study = study_of(search)
    trials = dataclasses.replace(runner.plan_of(study).trials, width=0)  # As in the paper.
    epochs = {
        block: [own[len(own) * (step + 1) // count - 1] for step in range(count)]
        for block, own in study.choices.items()
    }
    scores = [
        trials.attempt(study, dict(zip(epochs, chosen, strict=True)))[1].trial.score
        for chosen in itertools.product(*epochs.values())
    ]
    return {"epochs": epochs, "scores": np.round(scores, 6).reshape([count] * len(epochs)).tolist()}
