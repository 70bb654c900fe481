"""Five folds' networks: `calibrate` and the search, beside `CalibratedClassifierCV`."""

import dataclasses
import warnings
from typing import Any, Self

import keras
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold

import keras_pcs
from benchmarks.alternatives.ensembles import CALIBRATED
from benchmarks.figures import change, figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import against, crossed
from benchmarks.tasks.registry import FOLDED, TASKS
from benchmarks.tasks.run import LAST, save_last, verdict
from benchmarks.tasks.splits import Pair
from keras_pcs.scoring.arrays import read_predictions

_OURS, _SEARCH, _ALONE = "`calibrate` on the folds", "our search", "our search of the first alone"
_THEIRS = {f"scikit-learn, {method}": method for method in ("sigmoid", "isotonic", "temperature")}


def cases(options: Options) -> list[Case]:
    return options.grid(task=["toy"] if options.rehearse else FOLDED)


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    data = TASKS[task].data(seed)
    x, y = (np.concatenate(parts) for parts in zip(data.train, data.validation, strict=True))
    folding = StratifiedKFold(2 if options.rehearse else 5, shuffle=True, random_state=seed)
    parts = list(folding.split(x, y))
    models = [_trained(options, task, seed, n, (x[p], y[p])) for n, (p, _) in enumerate(parts)]
    folds = [(x[held], y[held]) for _, held in parts]

    def search(model: Any, **given: Any) -> keras_pcs.SearchResult:
        settings = {"batch_size": TASKS[task].batch_size, "seed": seed}
        return keras_pcs.PredecessorCombinationSearch(model, **given, **settings).search()

    result = search(models, train_data=(x, y), validation_data=folds)
    print(result.summary(), flush=True)
    alone = search(models[0], train_data=(x[parts[0][0]], y[parts[0][0]]), validation_data=folds[0])
    made = {
        CALIBRATED: result.candidate("your model"),
        _ALONE: alone.model,
        _SEARCH: result.model,
        _OURS: keras_pcs.calibrate(models, folds),
    }
    rows = {name: figures_of(predictions_of(m, data.test)) for name, m in made.items()}
    networks = {x[rest].tobytes(): m for (rest, _), m in zip(parts, models, strict=True)}
    for name, method in _THEIRS.items():
        theirs = CalibratedClassifierCV(_Trained(lambda: networks), method=method, cv=parts)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            probabilities = theirs.fit(x, y).predict_proba(data.test[0])
        rows[name] = figures_of(read_predictions(data.test[1], probabilities, False))
    return verdict(result) | {"budget": result.to_dict()["budget"], "rows": rows}


def _trained(options: Options, name: str, seed: int, fold: int, train: Pair) -> keras.Model:
    task, folder = TASKS[name], options.runs / f"{name}-{seed}-fold-{fold}"
    if not (folder / LAST).exists():
        data = dataclasses.replace(task.data(seed), train=train)
        model = task.new_model(data, 10 * seed + fold)
        model.fit(**task.fit_arguments(data), epochs=task.epochs, verbose=0)
        folder.mkdir(parents=True, exist_ok=True)
        save_last(model, folder)
    return keras.saving.load_model(folder / LAST)


class _Trained(ClassifierMixin, BaseEstimator):
    """Is fitted by finding the network that was trained on those very samples."""

    def __init__(self, networks: Any) -> None:
        self.networks = networks

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        self.network_, self.classes_ = self.networks()[x.tobytes()], np.unique(y)
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        found = self.network_.predict_on_batch(x).astype(float)
        return np.hstack([1 - found, found]) if found.shape[1] == 1 else found

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.predict_proba(x).argmax(axis=1)


def tables(records: list[Record]) -> list[str]:
    """Returns the gains over the first fold's network after `calibrate`."""

    def worst(row: str, *references: str) -> Any:
        return lambda runs: f"{max(change(r, row, one) for r in runs for one in references):+.1f}"

    lines = {
        **{row: against(row, CALIBRATED) for row in (*_THEIRS, _OURS)},
        "that against scikit-learn's best, worst run": worst(_OURS, *_THEIRS),
        **{row: against(row, CALIBRATED) for row in (_ALONE, _SEARCH)},
        "its worst run": worst(_SEARCH, CALIBRATED),
    }
    return [crossed("NLL % and five folds", grouped(records, "task"), lines)]
