"""The results on well-trained runs, as Markdown."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.tasks import WELL_TRAINED

Result = dict[str, Any]

_OURS, _LAST, _ENSEMBLE = "our default", "last epoch, temperature", "ensemble of four"
_NOT_FREE = "training on for as long"
_STAGES = ("greedy average", "trials", "cool-down")


def best_free(result: Result) -> str:
    """Returns the free alternative that validates best."""
    rows = {n: row for n, row in result["rows"].items() if not n.startswith(_NOT_FREE)}
    return min(rows, key=lambda name: rows[name].get("validation_nll", np.inf))


def change(result: Result, row: str, reference: str) -> float:
    """Returns one row's test NLL against another's, in percent."""
    return 100 * (result["rows"][row]["nll"] / result["rows"][reference]["nll"] - 1)


def render(results: list[Result]) -> str:
    """Returns our figures, every row's NLL, and what each stage gains."""
    tasks = {t: runs for t in WELL_TRAINED if (runs := [r for r in results if r["task"] == t])}

    def table(corner: str, rows: dict[str, Callable[[list[Result]], str]]) -> str:
        lines = [[corner, *tasks, "all"], ["---"] * (len(tasks) + 2)]
        lines += [[name, *map(cell, [*tasks.values(), results])] for name, cell in rows.items()]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def over(figure: Callable[[Result], float], form: str, reduce: Any = np.mean) -> Any:
        return lambda runs: format(reduce([figure(run) for run in runs]), form)

    def against_free(run: Result) -> float:
        return change(run, _OURS, best_free(run))

    def percent(row: str, key: str) -> Any:
        return over(lambda run: 100 * run["rows"][row][key], ".2f")

    def share_of_ensemble(runs: list[Result]) -> str:
        ours, most = (sum(change(run, row, _LAST) for run in runs) for row in (_OURS, _ENSEMBLE))
        return f"{ours / most:.0%}"

    overview = {
        "NLL against the best free alternative, %": over(against_free, "+.2f"),
        "its standard deviation over runs": over(against_free, ".2f", lambda x: np.std(x, ddof=1)),
        "its worst run": over(against_free, "+.2f", max),
        "share of the ensemble's gain": share_of_ensemble,
        "error %, last epoch": percent(_LAST, "error"),
        "error %, ours": percent(_OURS, "error"),
        "ECE %, last epoch": percent(_LAST, "ece"),
        "ECE %, ours": percent(_OURS, "ece"),
        "ECE %, top of the noise floor": percent(_OURS, "ece_floor"),
        'runs that said "better"': over(lambda run: run["outcome"] == "better", "d", sum),
    }
    rows = {
        row: over(lambda run, row=row: change(run, row, _LAST), "+.2f")
        for row in (results[0]["rows"] if results else [])
        if row != _LAST and not row.startswith("without")
    }
    stages = {
        f"without the {stage}: NLL, %": over(
            lambda run, stage=stage: change(run, f"without the {stage}", _OURS), "+.2f"
        )
        for stage in _STAGES
    }
    return "\n\n".join(
        [
            table("our default", overview),
            table("NLL against the last epoch with a temperature, %", rows),
            table("stage", stages),
        ]
    )
