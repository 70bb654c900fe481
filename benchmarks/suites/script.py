"""The commonest Keras script, with our two statements: `validation_split` and two callbacks."""

import tempfile
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks.alternatives.ensembles import CALIBRATED
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import against, crossed
from benchmarks.tasks.registry import FOLDED, TASKS
from benchmarks.tasks.run import verdict

_DEFAULT, _BUDGET = "the default search", "a budget of the run's length"
# The arguments of `EarlyStopping` and of `ReduceLROnPlateau`.
_SCRIPTS = {"Keras's defaults": ({}, {}), "patient": ({"patience": 8}, {"patience": 2})}
_SPLIT = 0.2


def cases(options: Options) -> list[Case]:
    if options.rehearse:
        return options.grid(script=list(_SCRIPTS)[:1], task=["toy"])
    return options.grid(script=_SCRIPTS, task=FOLDED)


def measure(options: Options, script: str, task: str, seed: int) -> dict[str, Any]:
    recipe, (stopping, lowering) = TASKS[task], _SCRIPTS[script]
    data = recipe.data(seed)
    x, y = (np.concatenate(parts) for parts in zip(data.train, data.validation, strict=True))
    order = np.random.default_rng(seed).permutation(len(y))
    x, y, model = x[order], y[order], recipe.new_model(data, seed)
    with tempfile.TemporaryDirectory() as folder:
        history = model.fit(
            x,
            y,
            batch_size=recipe.batch_size,
            epochs=recipe.epochs if options.rehearse else 100,
            validation_split=_SPLIT,
            callbacks=[
                keras.callbacks.EarlyStopping(restore_best_weights=True, **stopping),
                keras.callbacks.ReduceLROnPlateau(**lowering),
                keras_pcs.PredecessorCheckpoint(folder),
            ],
            verbose=0,
        )
        epochs, results = len(history.epoch), {}
        for number, (name, budget) in enumerate({_DEFAULT: None, _BUDGET: epochs}.items()):
            results[name] = keras_pcs.PredecessorCombinationSearch(
                model,
                folder,
                train_data=(x, y),
                validation_split=_SPLIT,
                journal_directory=f"{folder}/journal-{number}",
                seed=seed,
                **options.search_settings,
            ).search(options.num_trials, budget=budget)
            print(results[name].summary(), flush=True)
    cut = int(len(y) * (1 - _SPLIT))
    made = {CALIBRATED: keras_pcs.calibrate(model, (x[cut:], y[cut:]))}
    made |= {name: result.model for name, result in results.items()}
    return verdict(results[_DEFAULT]) | {
        "epochs": epochs,
        "last_rate": history.history["learning_rate"][-1],
        "spent": results[_DEFAULT].to_dict()["budget"]["spent"],
        "rows": {name: figures_of(predictions_of(m, data.test)) for name, m in made.items()},
    }


def tables(records: list[Record]) -> list[str]:
    """Returns a table for each form of the script."""

    def mean(key: str) -> Any:
        return lambda runs: f"{np.mean([run[key] for run in runs]):.0f}"

    def worst(row: str) -> Any:
        return lambda runs: f"{max(change(run, row, CALIBRATED) for run in runs):+.1f}"

    lines = {
        "epochs of training": mean("epochs"),
        f"NLL %, {_DEFAULT}": against(_DEFAULT, CALIBRATED),
        "its worst run": worst(_DEFAULT),
        "its work, in epochs": mean("spent"),
        f"NLL %, {_BUDGET}": against(_BUDGET, CALIBRATED),
        "the worst run of that": worst(_BUDGET),
    }
    by_script = grouped(records, "script").items()
    return [crossed(name, grouped(runs, "task") | {"all": runs}, lines) for name, runs in by_script]
