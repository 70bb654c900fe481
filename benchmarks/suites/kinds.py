"""Our default beside what is free, for several labels, tokens and pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.alternatives.calibrations import free_calibrations
from benchmarks.alternatives.weights import Alternatives, best_free, calibrated_rows
from benchmarks.figures import change, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import Cell, crossed, spread
from benchmarks.tasks import registry
from benchmarks.tasks.run import trained, verdict
from benchmarks.timing import Stopwatch
from keras_pcs.report.compare.outputs import measures_of
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

_MOST_PIXELS = 60_000  # To which a free calibration is fitted. probmetrics takes no weights.
_OURS, _LAST = "our default", "last epoch, temperature"
_FIGURES = {
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "accuracy": "accuracy",
    "mean_iou": "mean IoU",
    "ece": "ECE",
    "classwise_ece": "ECE by label",
    "class_ece": "ECE by class",
}


def cases(options: Options) -> list[Case]:
    return options.grid(task=["toy-labels"] if options.rehearse else registry.KINDS)


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    with Stopwatch() as watch:
        result = run.search()
    models = {_OURS: result.model, "`calibrate`": result.candidate("your model")}
    rows = {
        name: _figures(predictions_of(model, run.data.test, 64, run.task.ignore_label))
        for name, model in models.items()
    }
    others = Alternatives(run)
    both = (
        others.every_position(run.data.validation, run.data.groups),
        others.every_position(run.data.test),
    )
    for name in others.each_free():
        known, test = (others.working.predict(samples) for samples in both)
        if not known.is_multi_label:
            known = known.take(np.random.default_rng(0).permutation(len(known))[:_MOST_PIXELS])
        rows |= calibrated_rows(name, known, test, free_calibrations(options), _figures)
    seconds = {"all": watch.cpu_seconds, "epoch": others.epoch_seconds}
    return verdict(result) | {"seconds": seconds, "rows": rows}


def _figures(p: Predictions) -> dict[str, float]:
    """Returns the scores of every position or label."""
    found = {"nll": scores.nll(p), "ece": scores.ece(p), **measures_of(p).figures(p)}
    return {name: round(value, 6) for name, value in found.items()}


def tables(records: list[Record]) -> list[str]:
    """Returns our figures, and every alternative's NLL."""

    def against(reference: Callable[[Record], str], row: str = _OURS) -> Cell:
        return lambda runs: spread([change(run, row, reference(run)) for run in runs], sign="+")

    def figure(key: str) -> Cell:
        def cell(runs: list[Record]) -> str:
            if key not in runs[0]["rows"][_OURS]:
                return ""
            sides = ([100 * run["rows"][row][key] for run in runs] for row in (_LAST, _OURS))
            return " → ".join(map(spread, sides))

        return cell

    def cost(runs: list[Record]) -> str:
        return f"{np.mean([run['seconds']['all'] / run['seconds']['epoch'] for run in runs]):.0f}"

    against_last = "NLL against the last epoch with a temperature, %"
    ours: dict[str, Cell] = {
        against_last: against(lambda _: _LAST),
        "NLL against `calibrate`, %": against(lambda _: "`calibrate`"),
        "NLL against the best free alternative, %": against(best_free),
        "its worst run": lambda runs: f"{max(change(r, _OURS, best_free(r)) for r in runs):+.2f}",
        **{f"{name} %, last epoch → ours": figure(key) for key, name in _FIGURES.items()},
        "winners": lambda runs: ", ".join(run["winner"] for run in runs),
        'runs that said "better"': lambda runs: str(sum(r["outcome"] == "better" for r in runs)),
        "cost in epochs": cost,
    }
    names = [row for row in records[0]["rows"] if row not in (_OURS, _LAST)]
    others, columns = (
        {row: against(lambda _: _LAST, row) for row in names},
        grouped(records, "task"),
    )
    return [crossed(_OURS, columns, ours), crossed(against_last, columns, others)]
