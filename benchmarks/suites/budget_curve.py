"""What budgets of several sizes gain, and whether their time is what they say."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.alternatives import by_hand
from benchmarks.alternatives.ensembles import CALIBRATED, ENSEMBLE, calibrated, references
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.study_access import step_seconds
from benchmarks.suites.budget import OURS
from benchmarks.tables import table
from benchmarks.tasks.run import Run, trained, verdict
from benchmarks.timing import StepTimer, Stopwatch

TRAINING_ON, PLOTTED = "training on", "banking77"
_TEACHERS, _TIMED_STEPS = 4, 300


def cases(options: Options) -> list[Case]:
    if options.rehearse:
        sizes = {"budget": [12], "seconds": [1], "teachers": [_TEACHERS]}
        return [c for k, v in sizes.items() for c in options.grid(task=["toy"], **{k: v})]
    tasks = [PLOTTED, "text-cosine"]
    return [
        *options.grid((3,), task=[PLOTTED], budget=[10, 30, 100]),
        *options.grid((3,), task=tasks[1:], budget=[10, 100]),
        *options.grid((3,), task=tasks, seconds=[30]),
        *options.grid((3,), task=[*tasks, "images-plain"], teachers=[_TEACHERS]),
    ]


def measure(options: Options, task: str, seed: int, **size: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    if "teachers" in size:
        with run.searching() as search:
            return step_seconds(search, size["teachers"], 2 if options.rehearse else 40)
    if "seconds" in size:
        with run.searching() as search, Stopwatch() as watch:
            result = search.search(options.num_trials, max_seconds=size["seconds"], verbose=0)
        return {"wall_seconds": watch.seconds, "spent": result.to_dict()["budget"]["spent"]}

    found = timed_search(run, size["budget"], lambda: _epoch_seconds(run))
    if task == PLOTTED or options.rehearse:
        found["rows"][TRAINING_ON] = calibrated(run, [by_hand.training_on(run, size["budget"])])
        found["rows"][ENSEMBLE] = references(run)[ENSEMBLE]
    return found


def timed_search(run: Run, budget: int | None, epoch: Callable[[], float]) -> dict[str, Any]:
    """Returns a new search's gain, work and CPU time. `epoch` times one before it and one after."""
    before = epoch()
    with Stopwatch() as watch, run.searching() as search:
        result = search.search(run.options.num_trials, budget=budget, verbose=0)
    seconds = {"cpu_seconds": watch.cpu_seconds, "epoch_seconds": (before + epoch()) / 2}
    models = {OURS: result.model, CALIBRATED: result.candidate("your model")}
    rows = {name: figures_of(predictions_of(m, run.data.test)) for name, m in models.items()}
    return verdict(result) | seconds | {"spent": result.to_dict()["budget"]["spent"], "rows": rows}


def _epoch_seconds(run: Run) -> float:
    """Returns the CPU time of a warm epoch of the user's `fit`, without its validation."""
    steps = run.task.steps(run.data)
    timer = StepTimer(stop_after=steps if run.options.rehearse else _TIMED_STEPS)
    arguments = run.task.fit_arguments(run.data)
    run.reloaded().fit(**arguments, epochs=_TIMED_STEPS, callbacks=[timer], verbose=0)
    return timer.cpu_seconds(steps, cold=2)


def tables(records: list[Record]) -> list[str]:
    """Returns the gain and the time of each budget, of `max_seconds`, and of a student's step."""
    budgets = [
        [
            *(run["task"], run["budget"], f"{run['spent']:.0f}"),
            f"{run['cpu_seconds'] / run['epoch_seconds']:.0f}",
            f"{run['cpu_seconds'] - run['spent'] * run['epoch_seconds']:+.0f}",
            f"{change(run, OURS, CALIBRATED):+.1f}",
        ]
        for run in records
        if "budget" in run
    ]
    timed = [
        [run["task"], run["seconds"], f"{run['wall_seconds']:.0f}", f"{run['spent']:.0f}"]
        for run in records
        if "seconds" in run
    ]
    steps = [
        [task, f"{np.mean([run['student'] / run['plain'] for run in runs]):.2f}"]
        for task, runs in grouped((run for run in records if "teachers" in run), "task").items()
    ]
    heading = ["task", "budget", "epochs counted", "CPU time in epochs", "seconds beyond the count"]
    return [
        table([*heading, "NLL against `calibrate`, %"], budgets),
        table(["task", "`max_seconds`", "seconds taken", "epochs counted"], timed),
        table(["task", "a student's step with four teachers, in training steps"], steps),
    ]
