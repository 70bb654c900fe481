"""What follows a search: prediction sets through MAPIE, and a move to another prevalence."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from mapie.classification import SplitConformalClassifier

import keras_pcs
from benchmarks.options import Options
from benchmarks.records import Case, Record
from benchmarks.tables import table
from benchmarks.tasks.run import Run, trained, verdict
from benchmarks.tasks.splits import thinned

_LEVEL, _NEW_SHARE = 0.9, 0.4


def sets(model: keras.Model, run: Run) -> dict[str, float]:
    """A third of the test samples set MAPIE's threshold, and the others are scored."""
    x, y = run.data.test
    spare, scored = np.split(np.random.default_rng(run.seed).permutation(len(y)), [len(y) // 3])
    conformal = SplitConformalClassifier(keras_pcs.as_sklearn(model), _LEVEL, prefit=True)
    members = conformal.conformalize(x[spare], y[spare]).predict_set(x[scored])[1][:, :, 0]
    return {
        "coverage": members[np.arange(len(scored)), y[scored]].mean(),
        "margin": 1.96 * np.sqrt(_LEVEL * (1 - _LEVEL) * (1 / len(spare) + 1 / len(scored))),
        "size": members.sum(axis=1).mean(),
    }


def prevalence(model: keras.Model, run: Run) -> dict[str, float]:
    """The late flights, or every tenth intent, are made 40% of the test samples."""
    old = np.bincount(run.data.validation[1])
    marked = np.arange(len(old))[1::10]
    x, y = thinned(run.data.test, marked, _NEW_SHARE, run.seed)
    models = {
        "unshifted": model,
        "estimated": keras_pcs.shift_prior(model, old, inputs=x),
        "told": keras_pcs.shift_prior(model, old, np.bincount(y, minlength=len(old))),
    }
    figures = {"samples": len(y), "old": old[marked].sum() / old.sum()}
    for name, each in models.items():
        predicted = keras_pcs.as_sklearn(each).predict_proba(x)
        figures[name] = predicted[:, marked].sum(axis=1).mean()
        figures[f"{name}_nll"] = keras_pcs.metrics.negative_log_likelihood(y, predicted)
    return figures | {"truth": np.isin(y, marked).mean()}


_MEASURES = {
    "banking77": [sets, prevalence],
    "table-constant": [sets],
    "table-thinned": [prevalence],
}
_REHEARSED = {"toy-logits": [sets, prevalence]}


def cases(options: Options) -> list[Case]:
    return options.grid(task=_REHEARSED if options.rehearse else _MEASURES)


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    """Measures the default search's result, and the calibrated last epoch."""
    run = trained(options, task, seed)
    result = run.search()
    models = {"result": result.model, "last": keras_pcs.calibrate(run.model, run.data.validation)}
    return {"winner": verdict(result)["winner"]} | {
        each.__name__: {name: each(model, run) for name, model in models.items()}
        for each in (_MEASURES | _REHEARSED)[task]
    }


def tables(records: list[Record]) -> list[str]:
    def covering(last: dict[str, float], result: dict[str, float]) -> list[str]:
        return [
            f"{100 * last['coverage']:.1f} → {100 * result['coverage']:.1f}",
            f"±{100 * result['margin']:.1f}",
            f"{last['size']:.3f} → {result['size']:.3f}",
        ]

    def shifting(last: dict[str, float], result: dict[str, float]) -> list[str]:
        return [
            f"{100 * result['unshifted']:.1f} → {100 * result['estimated']:.1f}",
            f"{100 * last['estimated']:.1f}",
            ", ".join(
                f"{result[f'{name}_nll']:.3f}" for name in ("unshifted", "estimated", "told")
            ),
        ]

    def of(key: str, cells: Callable[..., list[str]], *heading: str) -> str:
        lines = ([r["task"], r["seed"], *cells(**r[key])] for r in records if key in r)
        return table(["task", "seed", *heading], lines)

    return [
        of("sets", covering, "coverage %, last → ours", "margin", "mean size, last → ours"),
        of(
            "prevalence",
            shifting,
            "mean prediction %, unshifted → shifted",
            "last epoch, shifted",
            "NLL: unshifted, estimated, told",
        ),
    ]
