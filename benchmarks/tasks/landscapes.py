"""Scores that cost nothing to look up, and whose optimum is known."""

import dataclasses
import json
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.options import Options
from benchmarks.study_access import screen_everything
from benchmarks.tasks.run import trained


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


def score_table(options: Options) -> Landscape:
    """Every screened score of a trained network. They are kept beside the suite's records."""
    if not (path := options.results.with_name("score_table.json")).exists():
        task, blocks, epochs = ("toy", 2, 4) if options.rehearse else ("convnet", 4, 8)
        with trained(options, task, 0).searching(blocks=blocks, holdout=0.2) as search:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(screen_everything(search, epochs)) + "\n")
    scores = np.array(json.loads(path.read_text())["scores"])
    return Landscape(
        scores.shape,
        lambda indices: float(scores[tuple(indices)] - scores.min()),
        lambda indices: float(scores[tuple(indices)]),
    )
