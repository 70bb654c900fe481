"""The default search of a KerasTuner sweep, beside its best trial."""

import tempfile
from typing import Any

import keras
import keras_tuner
import numpy as np

import keras_pcs
from benchmarks.alternatives.ensembles import CALIBRATED
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import against, crossed
from benchmarks.tasks.registry import TASKS
from benchmarks.tasks.run import verdict
from benchmarks.tasks.sweeps import HYPERMODELS

_OURS, _ENSEMBLE = "our default", "the trials' ensemble"


def cases(options: Options) -> list[Case]:
    return options.grid(task=[t for t in HYPERMODELS if (t == "toy") == options.rehearse])


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    recipe, folder = TASKS[task], options.runs / f"sweep-{task}-{seed}"
    data, trials = recipe.data(seed), 2 if options.rehearse else 8
    keras.utils.set_random_seed(seed)
    tuner = keras_tuner.RandomSearch(
        HYPERMODELS[task], "val_loss", trials, seed=1000 * seed, directory=folder
    )
    tuner.search(
        **recipe.fit_arguments(data),
        epochs=recipe.epochs,
        validation_data=data.validation,
        callbacks=[keras_pcs.PredecessorCheckpoint(folder / "stores")],
        verbose=0,
    )
    with tempfile.TemporaryDirectory() as journal:
        result = keras_pcs.PredecessorCombinationSearch(
            tuner,
            folder / "stores",
            train_data=data.train,
            validation_data=data.validation,
            journal_directory=journal,
            seed=seed,
            **options.search_settings,
        ).search(options.num_trials)
    print(result.summary(), flush=True)
    made = {
        CALIBRATED: result.candidate("your model"),
        _ENSEMBLE: result.candidate("ensemble"),
        _OURS: result.model,
    }
    rows = {name: figures_of(predictions_of(m, data.test)) for name, m in made.items()}
    cost = result.to_dict()["budget"]["spent"] / (trials * recipe.epochs)
    return verdict(result) | {"budget": result.to_dict()["budget"], "cost": cost, "rows": rows}


def tables(records: list[Record]) -> list[str]:
    """Returns the gains over the best trial after `calibrate`."""
    lines = {
        **{f"NLL %, {row}": against(row, CALIBRATED) for row in (_ENSEMBLE, _OURS)},
        "its worst run": lambda runs: f"{max(change(r, _OURS, CALIBRATED) for r in runs):+.1f}",
        "its epochs, as a share of the sweep's": lambda runs: (
            f"{np.mean([run['cost'] for run in runs]):.0%}"
        ),
    }
    return [crossed("a sweep of eight trials", grouped(records, "task"), lines)]
