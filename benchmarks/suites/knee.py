"""What the small tasks lose with less work than the default search's, and gain with more."""

from typing import Any

import numpy as np

from benchmarks.alternatives.ensembles import CALIBRATED
from benchmarks.figures import figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.suites.budget import OURS
from benchmarks.suites.cost import epoch_seconds
from benchmarks.tables import against, table
from benchmarks.tasks.run import trained, verdict
from benchmarks.timing import Stopwatch


def cases(options: Options) -> list[Case]:
    if options.rehearse:
        return options.grid(task=["toy"], budget=[3])
    return options.grid(task=["resnet", "convnet"], budget=[3, 7, 10, None, 32])


def measure(options: Options, task: str, budget: int | None, seed: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    before = epoch_seconds(run, spare := run.reloaded())
    with Stopwatch() as watch, run.searching() as search:
        result = search.search(options.num_trials, budget=budget, verbose=0)
    epoch = (before + epoch_seconds(run, spare)) / 2
    models = {OURS: result.model, CALIBRATED: result.candidate("your model")}
    return verdict(result) | {
        "spent": result.to_dict()["budget"]["spent"],
        "time": watch.cpu_seconds / epoch,
        "rows": {name: figures_of(predictions_of(m, run.data.test)) for name, m in models.items()},
    }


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
