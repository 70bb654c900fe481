"""What the small tasks lose with less work than the default search's, and gain with more."""

from typing import Any

import numpy as np

from benchmarks.alternatives.ensembles import CALIBRATED
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.suites.budget import OURS
from benchmarks.suites.budget_curve import timed_search
from benchmarks.suites.cost import epoch_seconds
from benchmarks.tables import against, table
from benchmarks.tasks.run import trained


def cases(options: Options) -> list[Case]:
    if options.rehearse:
        return options.grid(task=["toy"], budget=[3])
    return options.grid(task=["resnet", "convnet"], budget=[3, 7, 10, None, 32])


def measure(options: Options, task: str, budget: int | None, seed: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    spare = run.reloaded()
    found = timed_search(run, budget, lambda: epoch_seconds(run, spare))
    return {"time": found.pop("cpu_seconds") / found.pop("epoch_seconds")} | found


def tables(records: list[Record]) -> list[str]:
    def line(runs: list[Record]) -> list[str]:
        work = (f"{np.mean([run[key] for run in runs]):.1f}" for key in ("spent", "time"))
        return [
            runs[0]["task"],
            runs[0]["budget"] or "none",
            *work,
            against(OURS, CALIBRATED)(runs),
        ]

    lines = (
        line(runs)
        for own in grouped(records, "task").values()
        for runs in grouped(own, "budget").values()
    )
    heading = ["small task", "budget", "epochs counted", "CPU time in epochs", "NLL %"]
    return [table(heading, lines)]
