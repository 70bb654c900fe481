"""Soups of four fine-tunes of one pretrained network, and the strategies' regret among them.

The space is too large to list. So regret is counted from the best screened score that any of these
searches found, or that changing one block at a time then led to.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.alternatives import searchers
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record
from benchmarks.study_access import soup_space
from benchmarks.tables import spread, table
from benchmarks.tasks.registry import FINE_TUNES, TOY_FINE_TUNES
from benchmarks.tasks.run import Run, search_of, trained, verdict
from keras_pcs import calibrate
from keras_pcs.strategies import GumbelSearch, RandomSearch

_BEST, _OURS = "the best run", "our default"
_ROWS = ("uniform soup", "greedy soup", "best soup trial", "learned soup", "ensemble")
_STRATEGIES = {"`GumbelSearch()`": GumbelSearch(), "`RandomSearch()`": RandomSearch()}


def cases(options: Options) -> list[Case]:
    return options.grid([3], part=["soups", "regret"])


def measure(options: Options, part: str, seed: int) -> dict[str, Any]:
    runs: list[Run] = []
    for number, name in enumerate(TOY_FINE_TUNES if options.rehearse else FINE_TUNES):
        runs.append(trained(options, name, seed + number, like=runs[0] if runs else None))
    data = runs[0].data
    singles = [calibrate(run.model, data.validation) for run in runs]
    known = [figures_of(predictions_of(model, data.validation))["nll"] for model in singles]
    ranked = [runs[number] for number in np.argsort(known)]
    with search_of(ranked, seed=seed, journal_directory=runs[0].journals, blend=True) as search:
        if part == "regret":
            with soup_space(search) as space:
                return _regrets(*space, *((3, 1) if options.rehearse else (30, 4)))
        result = search.search(options.num_trials)
    print(result.summary(), flush=True)
    made = {row: result.candidate(row) for row in _ROWS} | {_OURS: result.model}
    rows = {name: figures_of(predictions_of(model, data.test)) for name, model in made.items()}
    # In the runs' favour, this is the one that is best on the test data.
    each = (figures_of(predictions_of(model, data.test)) for model in singles)
    return verdict(result) | {"rows": {_BEST: min(each, key=lambda row: row["nll"])} | rows}


def _regrets(
    sizes: tuple[int, ...], score: Callable[[tuple[int, ...]], float], trials: int, seeds: int
) -> dict[str, Any]:
    def searched(strategy: Any, seed: int) -> tuple[int, ...]:
        tried = []

        def noted(picks: Sequence[int]) -> float:
            tried.append(tuple(picks))
            return score(tried[-1])

        searchers.ours(strategy)(sizes, noted, trials, seed)
        return min(tried, key=score)

    ends = {name: [searched(s, seed) for seed in range(seeds)] for name, s in _STRATEGIES.items()}
    best = min((picks for own in ends.values() for picks in own), key=score)
    for block, size in enumerate(sizes):
        best = min(((*best[:block], pick, *best[block + 1 :]) for pick in range(size)), key=score)
    regrets = {n: [round(score(p) / score(best) - 1, 6) for p in own] for n, own in ends.items()}
    return {"sizes": sizes, "trials": trials, "regrets": regrets}


def tables(records: list[Record]) -> list[str]:
    """Returns the soups' figures, and the regrets."""
    found = []
    for record in records:
        if record["part"] == "soups":
            lines = (
                [
                    name,
                    f"{row['nll']:.3f}",
                    f"{change(record, name, _BEST):+.1f}",
                    f"{100 * row['error']:.1f}",
                ]
                for name, row in record["rows"].items()
            )
            found.append(table(["", "test NLL", "against the best run, %", "error %"], lines))
        else:
            lines = (
                [name, record["trials"], spread(own := 100 * np.array(regrets)), f"{own.max():.2f}"]
                for name, regrets in record["regrets"].items()
            )
            found.append(table(["strategy", "trials", "regret, % of NLL", "its worst seed"], lines))
    return found
