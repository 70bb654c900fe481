"""Our default beside what is free, on eight runs that were trained well."""

import shutil
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.alternatives.calibrations import free_calibrations
from benchmarks.alternatives.ensembles import CALIBRATED, LAST
from benchmarks.alternatives.weights import Alternatives, best_free, calibrated_rows
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import Cell, crossed
from benchmarks.tasks.registry import WELL_TRAINED_SEEDS
from benchmarks.tasks.run import Run, trained, verdict
from benchmarks.timing import Stopwatch
from keras_pcs.scoring.predictions import Predictions

DEFAULT_MODEL = "default.keras"  # Kept beside the journal, for the suite `budget`.
_STAGES = ("greedy average", "best trial", "cool-down")
_OURS = "our default"


def cases(options: Options) -> list[Case]:
    tasks = {"toy": (3,)} if options.rehearse else WELL_TRAINED_SEEDS
    return [case for task, seeds in tasks.items() for case in options.grid(seeds, task=[task])]


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    found, others, fits = _ours(run), Alternatives(run), free_calibrations(options)
    both = others.validation, others.samples(run.data.test)

    def predict() -> list[Predictions]:
        return [others.working.predict(samples) for samples in both]

    for name in others.each_free():
        found["rows"] |= calibrated_rows(name, *predict(), fits, figures_of)
    found["seconds"]["epoch"] = others.epoch_seconds
    return found


def _ours(run: Run) -> dict[str, Any]:
    shutil.rmtree(run.journals, ignore_errors=True)
    with Stopwatch() as watch:
        result = run.search(journal_directory=run.journals)
    result.model.save(run.journals / DEFAULT_MODEL)
    models = {_OURS: result.model, CALIBRATED: result.candidate("your model")}
    models |= {f"our {name}": result.candidate(name) for name in _STAGES}
    rows = {name: figures_of(predictions_of(m, run.data.test)) for name, m in models.items()}
    return verdict(result) | {"seconds": {"all": watch.cpu_seconds}, "rows": rows}


def tables(records: list[Record]) -> list[str]:
    """Returns our figures, and the NLL of every alternative and of our stages."""

    def over(figure: Callable[[Record], float], form: str, reduce: Any = np.mean) -> Cell:
        return lambda runs: format(reduce([figure(run) for run in runs]), form)

    def against(row: str, reference: str) -> Cell:
        return over(lambda run: change(run, row, reference), "+.2f")

    def against_free(run: Record) -> float:
        return change(run, _OURS, best_free(run))

    def deviation(runs: list[Record]) -> str:
        return f"{np.std(list(map(against_free, runs)), ddof=1):.2f}" if runs[1:] else ""

    def percent(row: str, key: str) -> Cell:
        return over(lambda run: 100 * run["rows"][row][key], ".2f")

    overview = {
        "NLL against the best free alternative, %": over(against_free, "+.2f"),
        "its standard deviation over runs": deviation,
        "its worst run": over(against_free, "+.2f", max),
        "error %, last epoch": percent(LAST, "error"),
        "error %, ours": percent(_OURS, "error"),
        "ECE %, last epoch": percent(LAST, "ece"),
        "ECE %, ours": percent(_OURS, "ece"),
        "ECE %, top of the noise floor": percent(_OURS, "ece_floor"),
        'runs that said "better"': over(lambda run: run["outcome"] == "better", "d", sum),
        "cost in epochs": over(lambda run: run["seconds"]["all"] / run["seconds"]["epoch"], ".1f"),
    }
    names = [row for row in records[0]["rows"] if row != LAST]
    columns = grouped(records, "task") | {"all": records}
    return [
        crossed(_OURS, columns, overview),
        crossed(
            "NLL against the last epoch with a temperature, %",
            columns,
            {row: against(row, LAST) for row in names},
        ),
    ]
