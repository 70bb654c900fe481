"""The share of `fit` that is spent in the callback."""

import tempfile
from typing import Any
from unittest import mock

import keras
import numpy as np

import keras_pcs
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import registry
from benchmarks.timing import StepTimer, Stopwatch
from keras_pcs.predecessors import callback

_LARGE, _EPOCH_SECONDS, _BATCH_SIZE = "ResNet-50", 30, 32


def cases(options: Options) -> list[Case]:
    if options.rehearse:
        return options.grid(task=["toy"])
    return options.grid([0, 1, 2], task=["convnet", "resnet"]) + options.grid([0], task=[_LARGE])


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    """Trains once with the default callback. Every hook is timed, the first and the last too."""
    recipe = registry.TASKS[task]
    model = recipe.new_model(data := recipe.data(seed), seed)
    arguments = _noise(model, seed) if task == _LARGE else recipe.fit_arguments(data)
    hooks, writing, start_write = Stopwatch(), Stopwatch(), callback.start_write
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = keras_pcs.PredecessorCheckpoint(folder)
        for name in vars(type(checkpoint)):
            if name.startswith("on_"):
                setattr(checkpoint, name, hooks(getattr(checkpoint, name)))
        timed = mock.patch.object(
            callback, "start_write", lambda to, work: start_write(to, writing(work))
        )
        with timed, Stopwatch() as fit:
            model.fit(**arguments, epochs=recipe.epochs, callbacks=[checkpoint], verbose=0)
        stored = len(keras_pcs.PredecessorStore(folder).epochs)
    return {
        "predecessors": stored,
        "epochs": recipe.epochs,
        "epoch_seconds": fit.cpu_seconds / recipe.epochs,
        "shares": [
            hooks.seconds / fit.seconds,
            hooks.thread_seconds / fit.cpu_seconds,
            writing.thread_seconds / fit.cpu_seconds,
        ],
    }


def _noise(model: keras.Model, seed: int) -> dict[str, Any]:
    """Traces the model, and returns as much noise as makes an epoch last `_EPOCH_SECONDS`."""
    rng, timer = np.random.default_rng(seed), StepTimer()

    def batches(count: int) -> dict[str, Any]:
        x = rng.normal(size=(count * _BATCH_SIZE, *model.input_shape[1:])).astype("float32")
        return {"x": x, "y": rng.integers(10, size=len(x)), "batch_size": _BATCH_SIZE}

    model.fit(**batches(8), callbacks=[timer], verbose=0)
    # On a shared core, CPU time tells what a step takes. On several cores, wall time does.
    return batches(max(1, round(_EPOCH_SECONDS / min(timer.warm()))))


def tables(records: list[Record]) -> list[str]:
    def line(name: str, runs: list[Record]) -> list[Any]:
        shares = 100 * np.array([run["shares"] for run in runs]).T
        ranges = (" to ".join(dict.fromkeys([f"{min(s):.2f}", f"{max(s):.2f}"])) for s in shares)
        epoch = f"{np.mean([run['epoch_seconds'] for run in runs]):.1f}"
        counts = len(runs), runs[0]["predecessors"], runs[0]["epochs"]
        return [name, *counts, epoch, *(f"{text}%" for text in ranges)]

    heading = [
        "task",
        "seeds",
        "predecessors",
        "epochs",
        "CPU seconds an epoch",
        "hooks, of `fit`'s wall time",
        "hooks, of its CPU time",
        "writing thread, of its CPU time",
    ]
    return [table(heading, (line(*group) for group in grouped(records, "task").items()))]
