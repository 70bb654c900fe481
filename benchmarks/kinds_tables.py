"""The results for several labels, tokens and pixels, as Markdown."""

from collections.abc import Callable

import numpy as np

from benchmarks.kind_tasks import TASKS
from benchmarks.well_trained_tables import Result, best_free, change

_OURS, _LAST = "our default", "last epoch, temperature"
_FIGURES = {
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "accuracy": "accuracy",
    "mean_iou": "mean IoU",
    "ece": "ECE",
    "classwise_ece": "ECE by label",
    "class_ece": "ECE by class",
}

Cell = Callable[[list[Result]], str]


def render(results: list[Result]) -> str:
    """Returns our figures, and every row's NLL."""
    tasks = {t: runs for t in TASKS if (runs := [r for r in results if r["task"] == t])}

    def table(corner: str, rows: dict[str, Cell]) -> str:
        lines = [[corner, *tasks], ["---"] * (len(tasks) + 1)]
        lines += [[name, *map(cell, tasks.values())] for name, cell in rows.items()]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def against(reference: Callable[[Result], str], row: str = _OURS) -> Cell:
        return lambda runs: _spread([change(run, row, reference(run)) for run in runs], "+.2f")

    def figure(key: str) -> Cell:
        def cell(runs: list[Result]) -> str:
            if key not in runs[0]["rows"][_OURS]:
                return ""
            sides = ([100 * run["rows"][row][key] for run in runs] for row in (_LAST, _OURS))
            return " → ".join(_spread(side, ".2f") for side in sides)

        return cell

    def cost(runs: list[Result]) -> str:
        return f"{np.mean([run['seconds']['all'] / run['seconds']['epoch'] for run in runs]):.0f}"

    ours: dict[str, Cell] = {
        "NLL against the last epoch with a temperature, %": against(lambda _: _LAST),
        "NLL against `calibrate`, %": against(lambda _: "`calibrate`"),
        "NLL against the best free alternative, %": against(best_free),
        "its worst run": lambda runs: f"{max(change(r, _OURS, best_free(r)) for r in runs):+.2f}",
        **{f"{name} %, last epoch → ours": figure(key) for key, name in _FIGURES.items()},
        "winners": lambda runs: ", ".join(run["winner"] for run in runs),
        'runs that said "better"': lambda runs: str(sum(r["outcome"] == "better" for r in runs)),
        "cost in epochs": cost,
    }
    others = [row for row in results[0]["rows"] if row not in (_OURS, _LAST)]
    return "\n\n".join(
        [
            table("our default", ours),
            table(
                "NLL against the last epoch with a temperature, %",
                {row: against(lambda _: _LAST, row) for row in others},
            ),
        ]
    )


def _spread(values: list[float], form: str) -> str:
    deviation = f" ± {np.std(values, ddof=1):.2f}" if len(values) > 1 else ""
    return f"{np.mean(values):{form}}{deviation}"
