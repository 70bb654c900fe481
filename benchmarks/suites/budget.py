"""What four times the user's training buys on the well-trained runs, beside an ensemble of four.

It goes on from the journal of the suite `well-trained`, as a user's second call would.
"""

from typing import Any

import keras
import numpy as np

from benchmarks.alternatives.ensembles import CALIBRATED, ENSEMBLE, LAST, references
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.suites import well_trained
from benchmarks.tables import against, crossed, share_of_gain
from benchmarks.tasks.run import Run, trained, verdict

OURS, _DEFAULT = "our budget", "our default"


def cases(options: Options) -> list[Case]:
    return well_trained.cases(options)


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    with run.searching(journal_directory=run.journals) as search:
        result = search.search(options.num_trials, budget=4 * run.task.epochs)
    models = {OURS: result.model, _DEFAULT: _default(run)}
    further = (row for row in result.to_dict()["rows"] if "further" in row)
    models |= {row: result.candidate(row) for row in further}
    rows = {name: figures_of(predictions_of(m, run.data.test)) for name, m in models.items()}
    return verdict(result) | {"budget": result.to_dict()["budget"], "rows": rows | references(run)}


def _default(run: Run) -> keras.Model:
    saved = run.journals / well_trained.DEFAULT_MODEL
    return keras.saving.load_model(saved) if saved.exists() else run.search().model


def tables(records: list[Record]) -> list[str]:
    """Returns the gains beside the ensemble's, and where the budget went."""

    def worst(runs: list[Record]) -> str:
        return f"{max(change(run, OURS, _DEFAULT) for run in runs):+.2f}"

    def spent(runs: list[Record]) -> str:
        shares = [run["budget"]["spent"] / run["budget"]["given"] for run in runs]
        return ", ".join(f"{share:.0%}" for share in shares)

    def road(runs: list[Record]) -> str:
        return ", ".join(dict.fromkeys(map(_road, runs)))

    def error(runs: list[Record]) -> str:
        means = (100 * np.mean([r["rows"][row]["error"] for r in runs]) for row in (LAST, OURS))
        return " → ".join(f"{mean:.2f}" for mean in means)

    columns = grouped(records, "task")
    lines = {
        **{f"NLL %, {row}": against(row, LAST) for row in (CALIBRATED, _DEFAULT, OURS, ENSEMBLE)},
        "share of the ensemble's gain": share_of_gain(OURS, ENSEMBLE, LAST),
        "the same, counted from `calibrate`": share_of_gain(OURS, ENSEMBLE, CALIBRATED),
        "NLL % against our default, worst run": worst,
        "error %, last epoch → ours": error,
        "budget spent": spent,
        "the result came from": road,
    }
    return [crossed("four times the training", columns, lines)]


def _road(run: Record) -> str:
    cycles = [cycle for cycle in run["budget"]["cycles"] if cycle["nll"] is not None]
    if "further" not in run["winner"]:
        return "the default"
    best = min(cycles, key=lambda cycle: cycle["nll"])
    perturbed = best["perturbation"] and not best["teachers"]
    return best["role"] + (f" with {best['perturbation']}" if perturbed else "")
