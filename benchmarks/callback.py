"""The share of `fit` that is spent in the callback. See `docs/benchmarks.md`.

python -m benchmarks.callback resnet convnet resnet50 [--seeds 0 1 2]
"""

import argparse
import dataclasses
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from time import perf_counter, process_time, thread_time
from typing import Any
from unittest import mock

import keras
import numpy as np

import keras_pcs
from benchmarks.tasks import TASKS
from keras_pcs.predecessors import callback

LOSS = "sparse_categorical_crossentropy"
EPOCH_SECONDS = 30
BATCH_SIZE = 32


@dataclasses.dataclass
class Clock:
    """Adds up the time of the calls that it wraps."""

    now: Callable[[], float]
    seconds: Counter = dataclasses.field(default_factory=Counter)

    def wrap(self, name: str, function: Callable) -> Callable:
        def timed(*arguments: Any, **options: Any) -> Any:
            start = self.now()
            result = function(*arguments, **options)
            self.seconds[name] += self.now() - start
            return result

        return timed


def task_run(name: str, seed: int) -> tuple[keras.Model, dict[str, Any]]:
    """A task of the quality benchmark, as it is trained there."""
    task = TASKS[name]
    x, y = task.data(seed).train
    model = task.network()
    model.compile(task.optimizer(), LOSS)
    return model, {"x": x, "y": y, "batch_size": task.batch_size, "epochs": task.epochs}


def resnet50_run(epochs: int, seed: int) -> tuple[keras.Model, dict[str, Any]]:
    """ResNet-50 on noise, which takes as long as images do. It is traced before it is timed."""
    model = keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3), classes=10)
    model.compile(keras.optimizers.SGD(1e-3, momentum=0.9), LOSS)
    rng = np.random.default_rng(seed)

    def batches(count: int) -> dict[str, Any]:
        x = rng.normal(size=(count * BATCH_SIZE, 32, 32, 3)).astype("float32")
        return {"x": x, "y": rng.integers(10, size=len(x)), "batch_size": BATCH_SIZE}

    ends = []
    note = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: ends.append([perf_counter(), process_time()])
    )
    model.fit(**batches(8), callbacks=[note], verbose=0)
    # On a shared core, CPU time tells what a step takes. On several cores, wall time does.
    step = np.median(np.diff(ends, axis=0), axis=0).min()
    steps = max(1, round(EPOCH_SECONDS / step))
    return model, {**batches(steps), "epochs": epochs}


def measure(model: keras.Model, options: dict[str, Any], folder: Path) -> dict[str, str]:
    """Trains once with the default callback, and returns a row of the table."""
    hooks, hooks_cpu, background = Clock(perf_counter), Clock(thread_time), Clock(thread_time)
    checkpoint, start_write = keras_pcs.PredecessorCheckpoint(folder), callback.start_write
    for name in vars(type(checkpoint)):
        if name.startswith("on_"):
            hook = hooks_cpu.wrap(name, getattr(checkpoint, name))
            setattr(checkpoint, name, hooks.wrap(name, hook))
    with mock.patch.object(
        callback, "start_write", lambda to, work: start_write(to, background.wrap("write", work))
    ):
        start, start_cpu = perf_counter(), process_time()
        model.fit(**options, callbacks=[checkpoint], verbose=0)
        seconds, cpu = perf_counter() - start, process_time() - start_cpu
    return {
        "stored": str(len(keras_pcs.PredecessorStore(folder).epochs)),
        "epochs": f"{options['epochs']} of {seconds / options['epochs']:.2f} s",
        "hooks, of fit's wall time": f"{hooks.seconds.total() / seconds:.2%}",
        "hooks, of its CPU time": f"{hooks_cpu.seconds.total() / cpu:.2%}",
        "background, of its CPU time": f"{background.seconds.total() / cpu:.2%}",
        "CPU time over wall time": f"{cpu / seconds:.2f}",
        "seconds by hook": ", ".join(f"{name[3:]} {s:.3f}" for name, s in hooks.seconds.items()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", choices=["resnet", "convnet", "resnet50"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--resnet50-epochs", type=int, default=10)
    arguments = parser.parse_args()
    print(
        f"Keras {keras.version()} on {keras.backend.backend()}. Every hook is timed, the first and "
        "the last too. Other work on the core stretches wall time, but not CPU time."
    )
    for name in arguments.runs:
        for seed in arguments.seeds:
            keras.utils.set_random_seed(seed)
            model, options = (
                task_run(name, seed)
                if name in TASKS
                else resnet50_run(arguments.resnet50_epochs, seed)
            )
            with tempfile.TemporaryDirectory() as folder:
                row = measure(model, options, Path(folder))
            print(f"\n{name}, seed {seed}")
            print(*(f"  {key}: {value}" for key, value in row.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
