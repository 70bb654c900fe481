"""The default search's time and memory on runs that are each large in one way."""

import tempfile
from pathlib import Path
from typing import Any

import keras_pcs
from benchmarks.options import Options
from benchmarks.records import Case, Record
from benchmarks.tables import table
from benchmarks.tasks import registry
from benchmarks.tasks.run import Run
from benchmarks.timing import StepTimer, alone, metered

_ALSO_UNTRAINED = "150 million trainable"


def cases(options: Options) -> list[Case]:
    return [
        {"task": task, "fine_tune": fine_tune}
        for task in (["toy"] if options.rehearse else registry.LARGE)
        for fine_tune in (["auto", None] if task == _ALSO_UNTRAINED else ["auto"])
    ]


def measure(options: Options, task: str, fine_tune: str | None) -> dict[str, Any]:
    return alone(_train_and_search, options, task, fine_tune)


def _train_and_search(options: Options, name: str, fine_tune: str | None) -> dict[str, Any]:
    """Does both in one process, as a user does. `fit`'s peak is without the callback."""
    task = registry.TASKS[name]
    model, timer = task.new_model(data := task.data(0), 0), StepTimer()
    with metered() as fit:
        model.fit(**task.fit_arguments(data), epochs=3, callbacks=[timer], verbose=0)
    fit["epoch_seconds"] = timer.cpu_seconds(timer.params["steps"], cold=timer.params["steps"])
    with tempfile.TemporaryDirectory() as store:
        callback = keras_pcs.PredecessorCheckpoint(store, save_freq="epoch")
        model.fit(**task.fit_arguments(data), epochs=task.epochs, callbacks=[callback], verbose=0)
        with metered() as search:
            run = Run(name, task, 0, data, model, Path(store), options)
            result = run.search(fine_tune=fine_tune)
    search["blended"] = "blend" in result.to_dict()["rows"]
    return {"weight_bytes": 4 * model.count_params(), "fit": fit, "search": search}


def tables(records: list[Record]) -> list[str]:
    def line(run: Record) -> list[str]:
        name = run["task"] + ("" if run["fine_tune"] else ", `fine_tune=None`")
        epoch, seconds = run["fit"]["epoch_seconds"], run["search"]["cpu_seconds"]
        sizes = run["fit"]["peak_bytes"], run["search"]["peak_bytes"], run["weight_bytes"]
        times = f"{epoch:.2f}", f"{seconds:.0f}", f"{seconds / epoch:.1f}"
        return [name, *times, *(f"{size / 1e6:,.0f}" for size in sizes)]

    heading = "task", "epoch, s", "search, s", "in epochs", "`fit`, MB", "search, MB", "weights, MB"
    return [table(heading, map(line, records))]
