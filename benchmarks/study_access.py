"""What the suites need of a search beyond its public API. No other benchmark opens a study."""

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from keras_pcs import PredecessorCombinationSearch
from keras_pcs.search.search import study_of


@contextlib.contextmanager
def without_stages(search: PredecessorCombinationSearch, kinds: Collection[str]) -> Iterator[None]:
    """Makes the search leave out some stages. It keeps the others' records where they hold."""
    study, _ = study_of(search)
    stages = study.stages
    study.stages = tuple(stage for stage in stages if stage.kind not in kinds)
    try:
        yield
    finally:
        study.stages = stages


def uncalibrated_weights(search: PredecessorCombinationSearch, row: str) -> Any:
    """Returns the weights of a row of a finished search's summary, by their positions."""
    study, _ = study_of(search)
    with study.opened():
        leaders = {study.stage(record.kind).title: record for record in study.leaders()}
        candidate = study.candidate(leaders[row])
    return study.loader.weights(candidate)


def screen_everything(search: PredecessorCombinationSearch, count: int) -> dict[str, Any]:
    """Returns `count` evenly spaced epochs of each block, and each combination's screened score."""
    study, trials = study_of(search)
    trials = dataclasses.replace(trials, width=0)  # Single epochs, as in the paper.
    epochs = {
        block: [own[len(own) * (step + 1) // count - 1] for step in range(count)]
        for block, own in study.choices.items()
    }
    scores = [
        trials.attempt(study, dict(zip(epochs, chosen, strict=True)))[1].trial.score
        for chosen in itertools.product(*epochs.values())
    ]
    return {"epochs": epochs, "scores": np.round(scores, 6).reshape([count] * len(epochs)).tolist()}
