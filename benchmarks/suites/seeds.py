"""Four runs of one recipe, and a budget of three more: one network beside their ensemble."""

from typing import Any

import keras_pcs
from benchmarks.alternatives.ensembles import CALIBRATED, calibrated, siblings
from benchmarks.figures import figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import against, crossed, share_of_gain
from benchmarks.tasks.run import search_of, trained, verdict

_OURS, _JOINED, _PLAIN = "our search", "`calibrate` on the four", "mean of their logits"


def cases(options: Options) -> list[Case]:
    tasks = ["toy"] if options.rehearse else ["banking77", "images-plain"]
    return options.grid(task=tasks)


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    runs = [run, *siblings(run, 3)]
    models = [own.model for own in runs]
    with search_of(runs) as search:
        result = search.search(options.num_trials, budget=3 * run.task.epochs)
    print(result.summary(), flush=True)
    made = {
        CALIBRATED: result.candidate("your model"),
        _JOINED: keras_pcs.calibrate(models, run.data.validation),
        _OURS: result.model,
    }
    rows = {name: figures_of(predictions_of(m, run.data.test)) for name, m in made.items()}
    rows[_PLAIN] = calibrated(run, models)
    return verdict(result) | {"budget": result.to_dict()["budget"], "rows": rows}


def tables(records: list[Record]) -> list[str]:
    """Returns the gains over the first run after `calibrate`."""

    def students(runs: list[Record]) -> str:
        return str(sum(any(c["teachers"] for c in run["budget"]["cycles"]) for run in runs))

    lines = {
        **{f"NLL %, {row}": against(row, CALIBRATED) for row in (_PLAIN, _JOINED, _OURS)},
        "our share of the first ensemble's gain": share_of_gain(_OURS, _PLAIN, CALIBRATED),
        "and of the second's": share_of_gain(_OURS, _JOINED, CALIBRATED),
        "searches that trained a student": students,
    }
    return [crossed("four runs", grouped(records, "task"), lines)]
