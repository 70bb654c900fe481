"""What a budget buys for a model without its store, beside the figures of the suite `budget`."""

from typing import Any

import keras

from benchmarks import records as recorded
from benchmarks.alternatives.ensembles import CALIBRATED
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.suites import budget, well_trained
from benchmarks.tables import against, crossed, share_of_gain
from benchmarks.tasks.run import trained, verdict
from keras_pcs import PredecessorCombinationSearch

_WITH, _WITHOUT = "with its store", "without"
_UNCOMPILED = ("text-cosine", "banking77", "toy")


def cases(options: Options) -> list[Case]:
    """Leaves out the tables, where a budget gains little. Some runs also lose their optimizer."""
    gaining = [case for case in well_trained.cases(options) if "table" not in case["task"]]
    firsts = [runs[0] for task, runs in grouped(gaining, "task").items() if task in _UNCOMPILED]
    return [
        *(case | {"form": "compiled"} for case in gaining),
        *(case | {"form": "uncompiled"} for case in firsts),
    ]


def measure(options: Options, task: str, seed: int, form: str) -> dict[str, Any]:
    run = trained(options, task, seed)
    known = recorded.read(options.results.with_name("budget.jsonl"))
    found = recorded.of_cases(known, [{"task": task, "seed": seed}])
    stored = (found[0] if found else budget.measure(options, task, seed))["rows"]
    model = run.model
    if form == "uncompiled":
        model = keras.Model(model.inputs[0], model.outputs[0])
    search = PredecessorCombinationSearch(
        model,
        train_data=run.task.train_data(run.data),
        validation_data=run.data.validation,
        seed=seed,
    )
    result = search.search(budget=4 * run.task.epochs)
    print(result.summary(), flush=True)
    ours = figures_of(predictions_of(result.model, run.data.test))
    rows = {CALIBRATED: stored[CALIBRATED], _WITH: stored[budget.OURS], _WITHOUT: ours}
    return verdict(result) | {"budget": result.to_dict()["budget"], "rows": rows}


def tables(records: list[Record]) -> list[str]:
    """Returns a table for each form of the model."""

    def worst(runs: list[Record]) -> str:
        gains = [[change(run, row, CALIBRATED) for row in (_WITHOUT, _WITH)] for run in runs]
        shares = [ours / most for ours, most in gains if most]
        return f"{min(shares):.0%}" if shares else ""

    lines = {
        "NLL %, with its store": against(_WITH, CALIBRATED),
        "NLL %, without": against(_WITHOUT, CALIBRATED),
        "share of the gain": share_of_gain(_WITHOUT, _WITH, CALIBRATED),
    }
    forms = {"compiled": lines | {"its worst run": worst}, "uncompiled": lines}
    by_form = grouped(records, "form").items()
    return [crossed(form, grouped(runs, "task"), forms[form]) for form, runs in by_form]
