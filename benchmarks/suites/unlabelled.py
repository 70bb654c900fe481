"""What the rest of a data set adds, without its labels, to a thousand labelled samples."""

from typing import Any

from benchmarks.alternatives.ensembles import CALIBRATED
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import against, crossed
from benchmarks.tasks import registry
from benchmarks.tasks.run import trained

_WITHOUT, _WITH = "without", "with"
_BUDGET = 10  # Times the user's training, which is short on so few samples.


def cases(options: Options) -> list[Case]:
    return options.grid(task=["toy"] if options.rehearse else registry.FEW_LABELS)


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    run, rows, cycles = trained(options, task, seed), {}, {}
    assert run.data.spare
    for name, inputs in {_WITHOUT: None, _WITH: run.data.spare[0]}.items():
        with run.searching(unlabelled_data=inputs) as search:
            budget = run.task.epochs * (1 if options.rehearse else _BUDGET)
            result = search.search(options.num_trials, budget=budget)
        rows[name] = figures_of(predictions_of(result.model, run.data.test))
        cycles[name] = result.to_dict()["budget"]
    rows[CALIBRATED] = figures_of(predictions_of(result.candidate("your model"), run.data.test))
    return {"rows": rows, "budgets": cycles}


def tables(records: list[Record]) -> list[str]:
    """Returns the gain of the same budget without and with the unlabelled data."""
    lines = {
        "without them, against `calibrate`": against(_WITHOUT, CALIBRATED),
        "with them, against `calibrate`": against(_WITH, CALIBRATED),
        "with them, against without": against(_WITH, _WITHOUT),
        "its worst run": lambda runs: f"{max(change(r, _WITH, _WITHOUT) for r in runs):+.1f}",
    }
    return [crossed("NLL % and unlabelled data", grouped(records, "task"), lines)]
