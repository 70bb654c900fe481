"""Four times the user's training, spent by hand and by us.

Our search goes on from the journal of the suite `budget`, so after that suite it trains nothing.
"""

from typing import Any

import numpy as np

from benchmarks.alternatives import by_hand
from benchmarks.alternatives.ensembles import CALIBRATED, calibrated
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.suites.budget import OURS
from benchmarks.tables import table
from benchmarks.tasks.registry import WELL_TRAINED_SEEDS
from benchmarks.tasks.run import trained


def cases(options: Options) -> list[Case]:
    # On the table, not even an ensemble gains much.
    tasks = {name: seeds for name, seeds in WELL_TRAINED_SEEDS.items() if "table" not in name}
    return [
        case
        for task, seeds in ({"toy": (3,)} if options.rehearse else tasks).items()
        for case in options.grid(seeds[:1], task=[task], way=[OURS, *by_hand.WAYS])
    ]


def measure(options: Options, task: str, way: str, seed: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    budget = 4 * run.task.epochs
    if way == OURS:
        with run.searching(journal_directory=run.journals) as search:
            model = search.search(options.num_trials, budget=budget, verbose=0).model
        figures = figures_of(predictions_of(model, run.data.test))
    else:
        figures = calibrated(run, [by_hand.WAYS[way](run, budget)])
    return {"rows": {way: figures, CALIBRATED: calibrated(run, [run.model])}}


def tables(records: list[Record]) -> list[str]:
    """Returns each way's NLL against `calibrate`, and how far ours is from the best of the rest."""
    tasks = list(grouped(records, "task"))
    changes = {
        way: [np.mean([change(r, way, CALIBRATED) for r in runs if r["task"] == t]) for t in tasks]
        for way, runs in grouped(records, "way").items()
    }
    if OURS in changes and len(changes) > 1:
        best = np.min([own for way, own in changes.items() if way != OURS], axis=0)
        changes["ours less the best by hand"] = list(np.subtract(changes[OURS], best))
    lines = ([way, *(f"{c:+.1f}" for c in [*own, np.mean(own)])] for way, own in changes.items())
    return [table(["NLL against `calibrate`, %", *tasks, "mean"], lines)]
