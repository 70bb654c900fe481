"""A fine-tuned transformer: MiniLM on Banking77 through KerasHub, in full and with LoRA."""

import json
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks.options import Options
from benchmarks.records import Case, Record
from benchmarks.tables import table
from benchmarks.tasks import registry
from benchmarks.tasks.run import Run, verdict
from benchmarks.timing import StepTimer, Stopwatch

_OURS, _OWN = "our default", "`calibrate`"


def cases(options: Options) -> list[Case]:
    return options.grid([3], task=["toy-logits"] if options.rehearse else registry.TRANSFORMERS)


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    run, epoch = _trained(options, task, seed)
    data, size = run.data, run.task.batch_size
    with Stopwatch() as watch:
        result = run.search(batch_size=size)
    shares = np.bincount(np.concatenate([data.train[1], data.spare[1]])) / np.bincount(data.test[1])

    def scored(model: keras.Model) -> dict[str, Any]:
        inputs = (list(x) if x.dtype == object else x for x, _ in (data.test, data.spare))
        test, spare = (model.predict(x, batch_size=4 * size, verbose=0) for x in inputs)
        y = data.test[1]
        return {
            "spare": _figures(data.spare[1], spare),
            "test": _figures(y, test),
            "test, in the training file's shares": _figures(y, test, shares[y]),
        }

    rows = {_OWN: scored(result.candidate("your model")), _OURS: scored(result.model)}
    return verdict(result) | {"seconds": {"all": watch.cpu_seconds, "epoch": epoch}, "rows": rows}


def _trained(options: Options, name: str, seed: int) -> tuple[Run, float]:
    """Returns a run and the CPU seconds of a warm epoch. A finished run is read from its store."""
    task, store = registry.TASKS[name], options.runs / f"{name}-{seed}"
    data = task.data(seed)
    model, steps = task.new_model(data, seed, jit_compile=False), task.steps(data)
    if (timed := store / "epoch.json").exists():
        stored = keras_pcs.PredecessorStore(store)
        stored.load_into(model, dict.fromkeys(stored.blocks, task.epochs))
        model.optimizer.iterations.assign(task.epochs * steps)
    else:
        checkpoint = keras_pcs.PredecessorCheckpoint(store, num_predecessors=16, overwrite=True)
        callbacks = [checkpoint, timer := StepTimer()]
        model.fit(**task.fit_arguments(data), epochs=task.epochs, callbacks=callbacks, verbose=2)
        timed.write_text(json.dumps(timer.cpu_seconds(steps, cold=steps)))
    return Run(name, task, seed, data, model, store, options), json.loads(timed.read_text())


def _figures(y: np.ndarray, logits: np.ndarray, weights: Any = None) -> dict[str, float]:
    options = {"from_logits": True, "sample_weight": weights}
    return {
        "nll": keras_pcs.metrics.negative_log_likelihood(y, logits, **options),
        "ece": keras_pcs.metrics.expected_calibration_error(y, logits, **options),
        "error": float(np.average(logits.argmax(axis=1) != y, weights=weights)),
    }


def tables(records: list[Record]) -> list[str]:
    def line(record: Record) -> list[str]:
        def step(data: str, figure: str, scale: int, digits: int) -> str:
            values = (scale * record["rows"][row][data][figure] for row in (_OWN, _OURS))
            return " → ".join(f"{value:.{digits}f}" for value in values)

        return [
            *(record[field] for field in ("task", "winner", "outcome")),
            step("test", "nll", 1, 3),
            step("test", "error", 100, 1),
            step("test", "ece", 100, 1),
            step("spare", "nll", 1, 3),
            f"{record['seconds']['all'] / record['seconds']['epoch']:.0f}",
        ]

    heading = ["task", "winner", "outcome", "test NLL", "test error %", "test ECE %", "spare NLL"]
    return [table([*heading, "search, epochs"], map(line, records))]
