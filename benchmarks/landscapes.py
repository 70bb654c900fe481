"""Scores that cost nothing to look up, and whose optimum is known."""

import dataclasses
import itertools
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import keras_pcs
from benchmarks.tasks import trained
from keras_pcs.search.search import study_of

_TABLE_BLOCKS = 4
_TABLE_EPOCHS = 8


@dataclasses.dataclass(frozen=True)
class Landscape:
    """What one search explores.

    Attributes:
        sizes: How many predecessors each block has.
        regret: How far a combination's true score is above the optimum.
        observe: The score that the search is told.
    """

    sizes: tuple[int, ...]
    regret: Callable[[Sequence[int]], float]
    observe: Callable[[Sequence[int]], float]


def bowl(seed: int) -> Landscape:
    """The test function, in which neighbouring blocks prefer to be off in the same way."""
    sizes = (50,) * 5
    # A stream apart from the strategy's, whose first draw would otherwise reveal the optimum.
    rng = np.random.default_rng([seed, 1])
    optimum = rng.uniform(0.1, 0.9, len(sizes))

    def regret(indices: Sequence[int]) -> float:
        offsets = np.array(indices) / (np.array(sizes) - 1) - optimum
        return float(np.sum(offsets**2) + 2 * np.sum(np.diff(offsets) ** 2))

    return Landscape(sizes, regret, lambda indices: regret(indices) + rng.normal(scale=0.02))


def table(path: Path, runs: Path) -> Landscape:
    """Every screened score of a trained network, measured first if `path` does not hold them."""
    if not path.exists():
        path.write_text(json.dumps(_screen_everything(runs)) + "\n")
    scores = np.array(json.loads(path.read_text())["scores"])
    return Landscape(
        scores.shape,
        lambda indices: float(scores[tuple(indices)] - scores.min()),
        lambda indices: float(scores[tuple(indices)]),
    )


def _screen_everything(runs: Path) -> dict[str, object]:
    run = trained("convnet", 0, runs)
    with tempfile.TemporaryDirectory() as folder:
        search = keras_pcs.PredecessorCombinationSearch(
            run.model,
            run.store,
            train_data=run.data.train,
            validation_data=run.data.validation,
            blocks=_TABLE_BLOCKS,
            holdout=0.2,
            journal_directory=folder,
        )
    study, trials = study_of(search)
    trials = dataclasses.replace(trials, width=0)  # Single epochs, as in the paper.
    epochs = {
        block: [own[len(own) * (step + 1) // _TABLE_EPOCHS - 1] for step in range(_TABLE_EPOCHS)]
        for block, own in study.choices.items()
    }
    scores = [
        trials.attempt(study, dict(zip(epochs, chosen, strict=True)))[1].trial.score
        for chosen in itertools.product(*epochs.values())
    ]
    shape = [_TABLE_EPOCHS] * len(epochs)
    return {"epochs": epochs, "scores": np.round(scores, 6).reshape(shape).tolist()}
