"""How close our strategies, KerasTuner's oracles and Optuna's TPE get to a known optimum.

python -m benchmarks.regret   # Measures what is missing, then prints the table.

Each finished search is saved at once. Delete a strategy's lines from the results after changing
its preset. TPE needs `pip install optuna`. `docs/benchmarks-method.md` has the method.
"""

import argparse
import functools
import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import keras_tuner
import numpy as np

from benchmarks import landscapes, searchers
from keras_pcs.strategies import GumbelSearch, RandomSearch

RESULTS = Path(__file__).parent / "results"
BUDGET = 60
SEARCHERS = {
    "gumbel": searchers.ours(GumbelSearch()),
    "gumbel-16-pending": searchers.ours(GumbelSearch(), pending=16),
    "random": searchers.ours(RandomSearch()),
    "keras-tuner-random": searchers.keras_tuners(keras_tuner.RandomSearch),
    "keras-tuner-bayesian": searchers.keras_tuners(keras_tuner.BayesianOptimization),
    "optuna-tpe": searchers.optuna_tpe,
    "published": searchers.ours(GumbelSearch(preset="published")),
}
METHOD = """\
Regret is how far the true score of the trial that a search scored best lies above the optimum.
A repeated combination counts as a trial. Each cell is the median over seeds, the quartiles in
brackets, and the mean."""

# Regret by landscape, searcher, budget and seed.
Results = dict[tuple[str, str, int, int], float]
_KEY = ("landscape", "searcher", "trials", "seed")


def measure(name: str, landscape: landscapes.Landscape, budget: int, seed: int) -> float:
    """Runs one search, and returns its regret."""
    trials: list[tuple[float, float]] = []

    def score(indices: Sequence[int]) -> float:
        trials.append((landscape.observe(indices), landscape.regret(indices)))
        return trials[-1][0]

    SEARCHERS[name](landscape.sizes, score, budget, seed)
    assert len(trials) == budget, f"{name} ran {len(trials)} of {budget} trials."
    return min(trials)[1]


def read(path: Path) -> Results:
    """Returns what has been measured."""
    lines = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    return {tuple(line[field] for field in _KEY): line["regret"] for line in lines}


def describe(regrets: list[float]) -> str:
    """Returns one cell of the table."""
    low, median, high = np.percentile(regrets, [25, 50, 75])
    return f"{median:.4f} ({low:.4f} to {high:.4f}), {np.mean(regrets):.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    places = ["function", "table"]
    parser.add_argument("--landscapes", nargs="+", choices=places, default=places)
    # The published search is still in its random warm-up at the usual budget.
    usual = [name for name in SEARCHERS if name != "published"]
    parser.add_argument("--searchers", nargs="+", choices=SEARCHERS, default=usual)
    parser.add_argument("--trials", type=int, default=BUDGET)
    parser.add_argument("--seeds", type=int, default=20, help="how many seeds to run")
    parser.add_argument("--first-seed", type=int, default=0, help="tune from 100, report from 0")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    parser.add_argument("--results", type=Path, default=RESULTS / "regret.jsonl")
    options = parser.parse_args()

    table = functools.cache(lambda: landscapes.table(RESULTS / "score_table.json", options.runs))
    makers: dict[str, Callable[[int], landscapes.Landscape]] = {
        "function": landscapes.bowl,
        "table": lambda seed: table(),
    }
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    results = read(options.results)
    for seed, place, name in itertools.product(seeds, options.landscapes, options.searchers):
        if (key := (place, name, options.trials, seed)) not in results:
            results[key] = round(measure(name, makers[place](seed), options.trials, seed), 6)
            line = json.dumps(dict(zip(_KEY, key, strict=True)) | {"regret": results[key]})
            with options.results.open("a") as file:
                print(line, file=file)
            print(line, flush=True)

    rows = [["searcher", *options.landscapes], ["---"] * (1 + len(options.landscapes))]
    for name in options.searchers:
        cells = [[results[p, name, options.trials, s] for s in seeds] for p in options.landscapes]
        rows.append([name, *map(describe, cells)])
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")
    print(f"\n{options.trials} trials, seeds {seeds[0]} to {seeds[-1]}.\n{METHOD}")


if __name__ == "__main__":
    main()
