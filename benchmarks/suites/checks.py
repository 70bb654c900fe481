"""The checks of validation data on every task's sound data: any alarm, and their cost."""

import dataclasses
from typing import Any

import keras
import numpy as np

from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import registry
from benchmarks.timing import Stopwatch
from keras_pcs.data.reading import open_held_out, open_training
from keras_pcs.engine.working import WorkingModel
from keras_pcs.study.label_check import check_labels
from keras_pcs.study.splits import Arguments, split_validation

_TASKS = [
    *registry.SMALL,
    *(name for name in registry.WELL_TRAINED if name.endswith("constant")),
    *registry.KINDS,
    *("digits", "movies", "banking77"),
    *registry.LONG_TABLES,
]


def cases(options: Options) -> list[Case]:
    return options.grid(task=["toy"] if options.rehearse else _TASKS)


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    """Returns what the checks noticed, and the CPU seconds of them and of a second epoch."""
    recipe = dataclasses.replace(registry.TASKS[task], optimizer=lambda _: keras.optimizers.Adam())
    data, size = recipe.data(seed), recipe.batch_size
    model, train = recipe.new_model(data, seed), recipe.train_data(data)
    for _ in range(2):
        with Stopwatch() as epoch:
            model.fit(*([train] if recipe.stream else [*train, size]), verbose=0)
    training = open_training(train, size, None, None)
    working = WorkingModel(model, training.first.x, labels=training.first.y)
    validation = open_held_out(data.validation, "validation_data", size)

    with Stopwatch() as checks:
        told = Arguments("auto", None, False, None, None)
        split = split_validation(validation, training, working.task, told, seed)
    predictions = working.predict(split.validation)  # A search needs these anyway.
    with checks:
        check_labels(predictions, working, training, split.validation, "validation_data")
    return {"note": split.note, "seconds": checks.cpu_seconds, "epoch": epoch.cpu_seconds}


def tables(records: list[Record]) -> list[str]:
    """Returns a line for each task. A refusal would have ended the suite."""

    def line(name: str, runs: list[Record]) -> list[str]:
        noted = sum(bool(run["note"]) for run in runs)
        seconds = np.median([run["seconds"] for run in runs])
        low, middle, high = np.quantile(
            [run["seconds"] / run["epoch"] for run in runs], [0, 0.5, 1]
        )
        cost = f"{middle:.2f} ({low:.2f} to {high:.2f})"
        return [name, f"{noted} of {len(runs)}", f"{seconds:.2f}", cost]

    heading = ["task", "runs with groups found", "checks, s", "in epochs (range)"]
    return [table(heading, (line(*group) for group in grouped(records, "task").items()))]
