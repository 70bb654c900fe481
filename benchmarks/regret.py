"""Measures how close each strategy gets to the optimum of a known, noisy function.

    python benchmarks/regret.py

Each finished search is saved at once, and a second call runs only those that are missing. Delete
the results file after changing a preset.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from keras_pcs.strategies import GumbelSearch, RandomSearch
from keras_pcs.strategies.base import Space, Strategy

NUM_BLOCKS = 5
NUM_PREDECESSORS = 50
NOISE = 0.02
BUDGETS = (60, 200)
STRATEGIES: dict[str, Strategy] = {
    "random": RandomSearch(),
    "gumbel": GumbelSearch(),
    "published": GumbelSearch.published(),
}
METHOD = f"""\
There are {NUM_BLOCKS} blocks of {NUM_PREDECESSORS} predecessors. With x[m] the position of \
block m's epoch in [0, 1],
c drawn uniformly from [0.1, 0.9] for each block and seed, and d = x - c:
    f = sum(d[m]^2) + 2 * sum((d[m] - d[m+1])^2)
A strategy sees f plus normal noise of deviation {NOISE}. Regret is the noiseless f of the trial
that it scored best. Each cell is the median over seeds, with the quartiles in brackets."""

# Regret by strategy, seed and number of trials. JSON's keys are strings.
Results = dict[str, dict[str, dict[str, float]]]


def noiseless_score(indices: Sequence[int], optimum: np.ndarray) -> float:
    """A bowl around `optimum`, in which neighbouring blocks prefer to be off in the same way."""
    offsets = np.array(indices) / (NUM_PREDECESSORS - 1) - optimum
    return float(np.sum(offsets**2) + 2 * np.sum(np.diff(offsets) ** 2))


def measure_regret(strategy: Strategy, seed: int) -> dict[str, float]:
    """Runs one search, and returns its regret at each budget."""
    # A stream apart from the strategy's, whose first draw would otherwise reveal the optimum.
    rng = np.random.default_rng([seed, 1])
    optimum = rng.uniform(0.1, 0.9, NUM_BLOCKS)
    proposer = strategy._start(Space((NUM_PREDECESSORS,) * NUM_BLOCKS, (1.0,)), seed)
    true_scores, seen_scores = [], []
    for _ in range(max(BUDGETS)):
        indices = proposer.ask()
        assert indices is not None, "The space is far larger than the budget."
        true_scores.append(noiseless_score(indices, optimum))
        seen_scores.append(true_scores[-1] + rng.normal(scale=NOISE))
        proposer.tell(indices, [seen_scores[-1]])
    return {str(budget): true_scores[np.argmin(seen_scores[:budget])] for budget in BUDGETS}


def format_table(results: Results, seeds: dict[str, range]) -> str:
    """Returns a Markdown table of each strategy's regret over its seeds."""
    rows = [["strategy", "seeds", *(f"after {budget} trials" for budget in BUDGETS)]]
    rows.append(["---"] * len(rows[0]))
    for name, own_seeds in seeds.items():
        if not own_seeds:
            continue
        row = [f"{STRATEGIES[name]}", f"{own_seeds[0]} to {own_seeds[-1]}"]
        for budget in BUDGETS:
            regrets = [results[name][str(seed)][str(budget)] for seed in own_seeds]
            low, median, high = np.percentile(regrets, [25, 50, 75])
            row.append(f"{median:.3f} ({low:.3f} to {high:.3f})")
        rows.append(row)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def save(results: Results, path: Path) -> None:
    """Writes beside the file and renames, so that an interruption loses no earlier search."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(path)


def main() -> None:
    """Runs the missing searches, then prints the table and the method."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20, help="how many seeds to run")
    parser.add_argument(
        "--published-seeds", type=int, default=8, help="how many for the slow published settings"
    )
    parser.add_argument("--first-seed", type=int, default=0, help="tune from 100, report from 0")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parent / "results" / f"regret_{keras.backend.backend()}.json",
        help="the file to resume from and save to",
    )
    arguments = parser.parse_args()

    counts = dict.fromkeys(STRATEGIES, arguments.seeds) | {"published": arguments.published_seeds}
    first = arguments.first_seed
    seeds = {name: range(first, first + count) for name, count in counts.items()}
    path = arguments.results
    results: Results = json.loads(path.read_text()) if path.exists() else {}
    for name, strategy in STRATEGIES.items():
        for seed in seeds[name]:
            if str(seed) not in results.setdefault(name, {}):
                results[name][str(seed)] = measure_regret(strategy, seed)
                save(results, path)
                print(f"Finished {name}, seed {seed}.", flush=True)

    print(f"{format_table(results, seeds)}\n\n{METHOD}\nBackend: {keras.backend.backend()}.")


if __name__ == "__main__":
    main()
