"""The checks of validation data on every task's sound data: any alarm, and their cost.

python -m benchmarks.checks   # Measures what is missing, then prints the table.
"""

import argparse
import dataclasses
import functools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from benchmarks import choice, decisions, full_datasets, kind_tasks, misleading, networks, tasks
from benchmarks.datasets import Splits
from benchmarks.quality import read
from keras_pcs.data.reading import open_held_out, open_training
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.heads.detect import Hints
from keras_pcs.study.label_check import check_labels
from keras_pcs.study.splits import Arguments, split_validation

RESULTS = Path(__file__).parent / "results" / "checks.jsonl"
SEEDS = (3, 4, 5)


@dataclasses.dataclass(frozen=True)
class Job:
    """A task's data and network. `stream` augments its training data."""

    data: Callable[[int], Any]
    network: Callable[[], keras.Model]
    batch_size: int
    size: int | None = None
    stream: Callable[..., Any] | None = None
    ignore_label: int | None = None


def simulated(size: int, seed: int) -> Splits:
    """Independent rows, of which a tenth as many validate."""
    rng = np.random.default_rng(seed)
    return Splits(*(misleading.draw(count, rng, rare=True) for count in (size, size // 10, 1)))


def _job(task: Any, stream: Any) -> Job:
    ignored, stream = getattr(task, "ignore_label", None), stream if task.augmented else None
    return Job(task.data, task.network, task.batch_size, stream=stream, ignore_label=ignored)


JOBS = {
    **{name: _job(task, None) for name, task in tasks.TASKS.items()},
    **{
        name: _job(tasks.WELL_TRAINED[f"{name}-constant"], full_datasets.Augmented)
        for name in ("images", "text", "table")
    },
    **{name: _job(task, kind_tasks.Mirrored) for name, task in kind_tasks.TASKS.items()},
    **{
        name: Job(task.data, task.network, task.batch_size, task.size)
        for name, task in choice.TASKS.items()
        if name in ("digits", "movies")
    },
    "Banking77": Job(decisions.banking77, decisions.bag_of_words, 128),
    **{
        f"{size:,} simulated rows": Job(
            functools.partial(simulated, size), lambda: networks.table_mlp(20), 128
        )
        for size in (50_000, 500_000)
    },
}


def measure(job: Job, seed: int) -> dict[str, Any]:
    """Returns what the checks noticed, and the CPU seconds of them and of a second epoch."""
    data, model = job.data(seed), job.network()
    arrays = tuple(part[: job.size] for part in data.train)
    train = job.stream(arrays, job.batch_size) if job.stream else arrays
    training = open_training(train, job.batch_size, None, None)
    hints = Hints(ignore_label=job.ignore_label)
    task = WorkingModel(model, training.first.x, hints=hints, labels=training.first.y).task
    model.compile("adam", task.loss(training.first))
    for _ in range(2):
        start = time.process_time()
        model.fit(*([train] if job.stream else [*train, job.batch_size]), verbose=0)
    epoch = time.process_time() - start
    working = WorkingModel(model, training.first.x, hints=hints, labels=training.first.y)
    validation = open_held_out(data.validation, "validation_data", job.batch_size)

    start, told = time.process_time(), Arguments("auto", None, False, None, None)
    split = split_validation(validation, training, task, told, seed)
    seconds = time.process_time() - start
    predictions = working.predict(split.validation)  # A search needs these anyway.
    start = time.process_time()
    check_labels(predictions, working, training, split.validation, "validation_data")
    return {"note": split.note, "seconds": seconds + time.process_time() - start, "epoch": epoch}


def table(results: list[dict[str, Any]]) -> str:
    """Returns a row for each task, as Markdown. A refusal would have ended the benchmark."""
    lines = ["| task | runs with groups found | checks, s | in epochs (range) |", "|---" * 4 + "|"]
    for name in JOBS:
        if runs := [result for result in results if result["task"] == name]:
            noted = sum(bool(run["note"]) for run in runs)
            seconds = np.median([run["seconds"] for run in runs])
            low, middle, high = np.quantile([r["seconds"] / r["epoch"] for r in runs], [0, 0.5, 1])
            cost = f"{seconds:.2f} | {middle:.2f} ({low:.2f} to {high:.2f})"
            lines.append(f"| {name} | {noted} of {len(runs)} | {cost} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    for name in options.tasks:
        for seed in SEEDS:
            key = {"task": name, "seed": seed}
            if not any(key.items() <= result.items() for result in read(options.results)):
                line = json.dumps(key | measure(JOBS[name], seed))
                with options.results.open("a") as file:
                    print(line, file=file)
    print(table(read(options.results)))


if __name__ == "__main__":
    main()
