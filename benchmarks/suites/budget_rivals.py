"""Four times the user's training, spent by hand. The suite `budget` has what we make of it."""

from typing import Any

import numpy as np

from benchmarks.alternatives import by_hand
from benchmarks.alternatives.ensembles import CALIBRATED, calibrated
from benchmarks.options import Options
from benchmarks.records import Case, Record
from benchmarks.tasks.registry import WELL_TRAINED_SEEDS
from benchmarks.tasks.run import trained
from benchmarks.timing import Stopwatch


def cases(options: Options) -> list[Case]:
    # On the table, not even an ensemble gains much.
    tasks = {name: seeds for name, seeds in WELL_TRAINED_SEEDS.items() if "table" not in name}
    return [
        case
        for task, seeds in ({"toy": (3,)} if options.rehearse else tasks).items()
        for case in options.grid(seeds[:1], task=[task], way=by_hand.WAYS)
    ]


def measure(options: Options, task: str, way: str, seed: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    with Stopwatch() as watch:
        model = by_hand.WAYS[way](run, 4 * run.task.epochs)
    rows = {way: calibrated(run, [model]), CALIBRATED: calibrated(run, [run.model])}
    return {"cpu_seconds": watch.cpu_seconds, "rows": rows}


def tables(records: list[Record]) -> list[str]:
    return [str(np.size(records))]
