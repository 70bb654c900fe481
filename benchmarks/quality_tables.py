"""The quality benchmark's results, as Markdown."""

from typing import Any

import numpy as np

from benchmarks.methods import FEW, ROWS
from benchmarks.tasks import TASKS

Results = list[dict[str, Any]]

_OURS, _LAST = "our default", "last epoch"
_COLUMNS = {"error": (100, 2), "nll": (1, 4), "brier": (1, 4), "ece": (100, 2)}


def render(results: Results) -> str:
    """Returns the overview, then a table for each task."""
    by_task = {
        task: {
            row: found
            for row in ROWS
            if (found := [r for r in results if (r["task"], r["row"]) == (task, row)])
        }
        for task in TASKS
    }
    tables = [f"### {TASKS[task].title}\n\n{_task(rows)}" for task, rows in by_task.items() if rows]
    return "\n\n".join([_overview(by_task), *tables])


def _mean(results: Results, column: str) -> float:
    return float(np.mean([result[column] for result in results]))


def _change(ours: Results, other: Results) -> float:
    """Returns the relative change in calibrated NLL, over the seeds that both have."""
    seeds = {r["seed"] for r in ours} & {r["seed"] for r in other}
    new, old = (
        _mean([r for r in part if r["seed"] in seeds], "calibrated_nll") for part in (ours, other)
    )
    return new / old - 1


def _overview(by_task: dict[str, dict[str, Results]]) -> str:
    lines = [
        "| task | NLL against last | best baseline | NLL against it | error %, last → ours "
        f"| ECE %, last → ours (floor) | {FEW} samples: NLL | {FEW} samples: ECE % |",
        "|---" * 8 + "|",
    ]
    for task, rows in by_task.items():
        few = [f"{row}, {FEW} samples" for row in (_LAST, _OURS)]
        if not {_LAST, _OURS, *few} <= rows.keys():
            continue
        others = [row for row in rows if row not in few and not row.startswith(_OURS)]
        changes = {row: _change(rows[_OURS], rows[row]) for row in others}
        best = max(changes, key=changes.__getitem__)

        def step(column: str, names: list[str], rows: dict[str, Results] = rows) -> str:
            return " → ".join(f"{100 * _mean(rows[name], column):.2f}" for name in names)

        lines.append(
            f"| {task} | {changes[_LAST]:+.1%} | {best} | {changes[best]:+.1%} "
            f"| {step('calibrated_error', [_LAST, _OURS])} "
            f"| {step('calibrated_ece', [_LAST, _OURS])} ({step('ece_floor', [_OURS])}) "
            f"| {_change(rows[few[1]], rows[few[0]]):+.1%} | {step('calibrated_ece', few)} |"
        )
    return "\n".join(lines)


def _task(rows: dict[str, Results]) -> str:
    lines = ["| method | seeds | error % | NLL | Brier | ECE % | cost |", "|---" * 7 + "|"]
    for row, results in rows.items():
        cells = []
        for column, (scale, digits) in _COLUMNS.items():
            after = scale * np.array([result[f"calibrated_{column}"] for result in results])
            spread = f" ± {after.std(ddof=1):.{digits}f}" if len(after) > 1 else ""
            before = scale * _mean(results, column)
            cells.append(f"{before:.{digits}f} → {after.mean():.{digits}f}{spread}")
        cost = _mean(results, "cost")
        lines.append(f"| {row} | {len(results)} | {' | '.join(cells)} | {cost:.1f} |")
    return "\n".join(lines)
