"""How much sooner two workers end a search than one, with a core for each.

python -m benchmarks.workers   # A timing: run nothing beside it. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import keras_pcs
from benchmarks.meters import alone, watching
from benchmarks.tasks import TASKS, trained
from examples import launch


def take_part(options: argparse.Namespace) -> None:
    """What the chief and each worker run. They note when each of their trials began and ended."""
    spans: list[tuple[float, float]] = []

    def note(seconds: float, *_: Any) -> None:
        spans.append((time.time() - seconds, time.time()))

    search = trained(options.task, options.seed, options.runs).search(
        fine_tune=keras_pcs.FineTuning(), blend=False, journal_directory=options.shared
    )
    with watching(type(search), "_run_trial", note):
        keras_pcs.tuner.PredecessorTuner(search, max_trials=options.trials).search(verbose=0)
    (options.shared / f"{os.environ['KERASTUNER_TUNER_ID']}.json").write_text(json.dumps(spans))


def measure(workers: int) -> np.ndarray:
    """Returns the seconds of the whole search, of its trials, and of a median trial."""
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))[:workers]]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.workers", *sys.argv[1:], "--shared", folder]
        began = time.time()
        processes = [
            subprocess.Popen(["taskset", "-c", own, *command], env=environment)
            for own, environment in zip(
                [*cores, ",".join(cores)],  # The chief has no core of its own.
                launch.environments(workers, launch.free_port(), []),
                strict=True,
            )
        ]
        if launch.wait(processes):
            sys.exit("The search failed.")
        whole = time.time() - began
        files = Path(folder).glob("tuner*.json")
        spans = np.array([span for path in files for span in json.loads(path.read_bytes())])
    return np.array([whole, np.ptp(spans), np.median(np.diff(spans))])


def _train(options: argparse.Namespace) -> None:
    trained(options.task, options.seed, options.runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--task", choices=TASKS, default="resnet")
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    parser.add_argument("--shared", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.shared:
        return take_part(options)

    alone(_train, options)
    one, two = measure(1), measure(2)
    print("| seconds | one worker | two workers | ratio |\n|---|---|---|---|")
    rows = ["from launch to the result", "from the first trial to the last", "a median trial"]
    for name, first, second in zip(rows, one, two, strict=True):
        print(f"| {name} | {first:.2f} | {second:.2f} | {first / second:.2f} |")
    print(f"\n{options.trials} fine-tuned trials. {TASKS[options.task].title}.")


if __name__ == "__main__":
    main()
