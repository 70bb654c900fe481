"""Our default beside what is free, on six runs that were trained well."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.alternatives.calibrations import free_calibrations
from benchmarks.alternatives.weights import LONG_TRAINING, Alternatives, best_free, calibrated_rows
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.study_access import without_stages
from benchmarks.tables import Cell, crossed
from benchmarks.tasks import registry
from benchmarks.tasks.run import Run, trained, verdict
from benchmarks.timing import Stopwatch
from keras_pcs.calibration.calibrators import calibrator_for
from keras_pcs.calibration.maps import rescale
from keras_pcs.scoring.predictions import Predictions

# Test figures of images-constant at seeds 3 and 4 shaped the method, so it is reported on others.
SEEDS = dict.fromkeys(registry.WELL_TRAINED, (3, 4, 5)) | {"images-constant": (6, 7, 8)}
_MEMBERS = (3, 4, 5, 100)  # The seeds of the ensemble.
# The trials come last, since the stages after them are then redone.
_STAGES = {
    "greedy average": ["greedy average"],
    "cool-down": ["cool-down"],
    "trials": ["trial", "finalist"],
}
_OURS, _LAST, _ENSEMBLE = "our default", "last epoch, temperature", "ensemble of four"


def cases(options: Options) -> list[Case]:
    tasks = {"toy": (3,)} if options.rehearse else SEEDS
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
    # A toy's search is mostly tracing, and takes as long as hundreds of its epochs.
    others.train_on(2 if options.rehearse else found["seconds"]["all"] / others.epoch_seconds)
    found["rows"] |= calibrated_rows(LONG_TRAINING, *predict(), fits, figures_of)

    members = []
    for member in _MEMBERS:
        others.load(trained(options, task, member).model)
        members.append(predict())
    known, test = (
        parts[0].with_logits(np.mean([p.logits for p in parts], axis=0))
        for parts in zip(*members, strict=True)
    )
    found["rows"][_ENSEMBLE] = figures_of(rescale(test, calibrator_for("matrix").fit(known)))
    return found


def _ours(run: Run) -> dict[str, Any]:
    """Runs the default search, and then again without each of its stages."""
    with contextlib.ExitStack() as stack:
        with Stopwatch() as watch:
            search = stack.enter_context(run.searching())
            result = search.search(run.options.num_trials, verbose=0)
            print(result.summary(), flush=True)
        models = {_OURS: result.model, "`calibrate`": result.candidate("your model")}
        for name, kinds in _STAGES.items():
            with without_stages(kinds):
                models[f"without the {name}"] = search.search(
                    run.options.num_trials, verbose=0
                ).model
    rows = {name: figures_of(predictions_of(m, run.data.test)) for name, m in models.items()}
    return verdict(result) | {"seconds": {"all": watch.cpu_seconds}, "rows": rows}


def tables(records: list[Record]) -> list[str]:
    """Returns our figures, every alternative's NLL, and what each stage gains."""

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

    def share_of_ensemble(runs: list[Record]) -> str:
        ours, most = (sum(change(run, row, _LAST) for run in runs) for row in (_OURS, _ENSEMBLE))
        return f"{ours / most:.0%}"

    overview = {
        "NLL against the best free alternative, %": over(against_free, "+.2f"),
        "its standard deviation over runs": deviation,
        "its worst run": over(against_free, "+.2f", max),
        "share of the ensemble's gain": share_of_ensemble,
        "error %, last epoch": percent(_LAST, "error"),
        "error %, ours": percent(_OURS, "error"),
        "ECE %, last epoch": percent(_LAST, "ece"),
        "ECE %, ours": percent(_OURS, "ece"),
        "ECE %, top of the noise floor": percent(_OURS, "ece_floor"),
        'runs that said "better"': over(lambda run: run["outcome"] == "better", "d", sum),
    }
    names = [row for row in records[0]["rows"] if row != _LAST and not row.startswith("without")]
    stages = {f"without the {s}: NLL, %": against(f"without the {s}", _OURS) for s in _STAGES}
    columns = grouped(records, "task") | {"all": records}
    return [
        crossed(_OURS, columns, overview),
        crossed(
            "NLL against the last epoch with a temperature, %",
            columns,
            {row: against(row, _LAST) for row in names},
        ),
        crossed("stage", columns, stages),
    ]
