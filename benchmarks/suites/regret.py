"""How close our strategies, KerasTuner's oracles and Optuna's TPE get to a known optimum.

Regret is how far the true score of the trial that a search scored best lies above the optimum. A
repeated combination counts as a trial.
"""

from collections.abc import Sequence
from typing import Any

import keras_tuner
import numpy as np

from benchmarks.alternatives import searchers
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import landscapes
from keras_pcs.strategies import GumbelSearch, RandomSearch

_SEARCHERS = {
    "gumbel": ("`GumbelSearch()`", searchers.ours(GumbelSearch())),
    "gumbel-16-pending": ("the same, with 16 trials pending", searchers.ours(GumbelSearch(), 16)),
    "keras-tuner-bayesian": (
        "KerasTuner's Bayesian oracle",
        searchers.keras_tuners(keras_tuner.BayesianOptimization),
    ),
    "optuna-tpe": ("Optuna's TPE", searchers.optuna_tpe),
    "keras-tuner-random": (
        "KerasTuner's random oracle",
        searchers.keras_tuners(keras_tuner.RandomSearch),
    ),
    "random": ("`RandomSearch()`", searchers.ours(RandomSearch())),
    "published": ("the published settings", searchers.ours(GumbelSearch(preset="published"))),
}
_LANDSCAPES = {"function": "test function", "table": "score table"}


def cases(options: Options) -> list[Case]:
    if options.rehearse:
        names = ["gumbel", "keras-tuner-random"]
        return options.grid(searcher=names, landscape=_LANDSCAPES, trials=[3])
    *usual, published = _SEARCHERS
    # The published search is still in its random warm-up at 60 trials.
    longer = options.grid(range(8), searcher=[published], landscape=["function"], trials=[200])
    return options.grid(range(20), searcher=usual, landscape=_LANDSCAPES, trials=[60]) + longer


def measure(
    options: Options, searcher: str, landscape: str, trials: int, seed: int
) -> dict[str, Any]:
    place = landscapes.bowl(seed) if landscape == "function" else landscapes.score_table(options)
    tried: list[tuple[float, float]] = []

    def score(indices: Sequence[int]) -> float:
        tried.append((place.observe(indices), place.regret(indices)))
        return tried[-1][0]

    _SEARCHERS[searcher][1](place.sizes, score, trials, seed)
    if len(tried) != trials:
        raise RuntimeError(f"{searcher} ran {len(tried)} of {trials} trials.")
    return {"regret": round(min(tried)[1], 6)}


def tables(records: list[Record]) -> list[str]:
    def cell(runs: list[Record], landscape: str) -> str:
        if not (regrets := [run["regret"] for run in runs if run["landscape"] == landscape]):
            return ""
        low, median, high = np.percentile(regrets, [25, 50, 75])
        return f"{median:.4f} ({low:.4f} to {high:.4f}), {np.mean(regrets):.4f}"

    lines = (
        [_SEARCHERS[name][0], runs[0]["trials"], *(cell(runs, place) for place in _LANDSCAPES)]
        for name, runs in grouped(records, "searcher").items()
    )
    return [table(["strategy", "trials", *_LANDSCAPES.values()], lines)]
