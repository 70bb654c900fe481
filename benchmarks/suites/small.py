"""Our default beside what is free, on five runs that overfit a few thousand samples."""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import keras
import numpy as np

import keras_pcs
from benchmarks.alternatives.weights import Alternatives
from benchmarks.figures import figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.study_access import uncalibrated_weights
from benchmarks.tables import spread, table
from benchmarks.tasks import registry
from benchmarks.tasks.run import trained, verdict
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import rescale
from keras_pcs.engine import training
from keras_pcs.scoring import scores
from keras_pcs.scoring.tasks.samples import Samples

_FEW = 500  # Validation samples, in the rows that have few.
_OURS, _LAST, _PUBLISHED = "our default", "last epoch", "published PCS"
_FEW_OURS, _FEW_LAST = (f"{row}, {_FEW} samples" for row in (_OURS, _LAST))
# Two hundred epochs of fine-tuning are affordable for these only.
_PUBLISHED_RUNS = {("convnet", 3), ("loans", 3), ("toy", 3)}
_COLUMNS = {"error": (100, 2), "nll": (1, 4), "brier": (1, 4), "ece": (100, 2)}

# Each row leaves its uncalibrated weights in the working model. A search returns its result, and
# any other row the samples that calibrate it, or None for all the validation data.
_Outcome = keras_pcs.SearchResult | Samples | None


def _few_last(others: Alternatives) -> Samples:
    others.last()
    return others.samples([part[:_FEW] for part in others.run.data.validation])


def _default(others: Alternatives, size: int | None = None, trials: bool = True) -> _Outcome:
    validation = [part[:size] for part in others.run.data.validation]
    return _search(
        others, others.run.options.num_trials if trials else 0, None, validation_data=validation
    )


def _published(others: Alternatives) -> None:
    """The paper returns its best trial, even where a free baseline beat it."""
    settings, weights = keras_pcs.paper.search_settings("cifar10"), others.run.class_weight
    settings["fine_tune"] = dataclasses.replace(settings["fine_tune"], class_weight=weights)
    _search(others, others.run.options.num_trials or 200, "best trial", **settings)


def _search(others: Alternatives, trials: int | None, row: str | None, **settings: Any) -> _Outcome:
    with others.run.searching(**settings) as search:
        result = search.search(trials, verbose=0)
        print(result.summary(), flush=True)
        others.working.load(uncalibrated_weights(search, row or verdict(result)["winner"]))
    return result


_ROWS: dict[str, Callable[[Alternatives], _Outcome]] = {
    _LAST: Alternatives.last,
    "early stopping on loss": Alternatives.early_stopping,
    "early stopping on error": functools.partial(Alternatives.early_stopping, score=scores.error),
    "early stopping on ECE": functools.partial(Alternatives.early_stopping, score=scores.ece),
    "uniform average": Alternatives.uniform_average,
    "greedy average": Alternatives.greedy_average,
    "fine-tune on validation": Alternatives.validation_tuning,
    _PUBLISHED: _published,
    _OURS: _default,
    f"{_OURS} without trials": functools.partial(_default, trials=False),
    _FEW_LAST: _few_last,
    _FEW_OURS: functools.partial(_default, size=_FEW),
}


def cases(options: Options) -> list[Case]:
    grid = options.grid(task=["toy"] if options.rehearse else registry.SMALL, row=_ROWS)
    return [c for c in grid if c["row"] != _PUBLISHED or (c["task"], c["seed"]) in _PUBLISHED_RUNS]


def measure(options: Options, task: str, row: str, seed: int) -> dict[str, Any]:
    run = trained(options, task, seed)
    others, told = Alternatives(run), {}
    with _counting() as counts:
        outcome = _ROWS[row](others)
        if isinstance(outcome, keras_pcs.SearchResult):
            calibration = outcome.calibration
        else:
            calibration = fit_scaling(others.working.predict(outcome or others.validation), "auto")
    if isinstance(outcome, keras_pcs.SearchResult):
        own = predictions_of(outcome.candidate("your model"), run.data.test)
        told = {"calibrate_nll": round(scores.nll(own), 5)} | verdict(outcome)
    cost = (counts["train_on_batch"] + counts["predict_on_batch"] / 3) / len(run.data.train[1])
    raw = others.working.predict(others.samples(run.data.test))
    before, after = figures_of(raw), figures_of(rescale(raw, calibration))
    figures = {name: before[name] for name in _COLUMNS}
    figures |= {f"calibrated_{name}": after[name] for name in _COLUMNS}
    return {"cost": round(cost, 5), **figures, "ece_floor": after["ece_floor"], **told}


@contextlib.contextmanager
def _counting() -> Iterator[Counter]:
    """Counts the samples that go through the tasks' networks, in training and in prediction."""
    counts: Counter = Counter()

    def counted(name: str) -> Any:
        step = getattr(keras.Model, name)

        def wrapper(model: keras.Model, x: Any, *arguments: Any, **options: Any) -> Any:
            if model.name not in ("estimator", "selection"):
                counts[name] += len(x)
            return step(model, x, *arguments, **options)

        return mock.patch.object(keras.Model, name, wrapper)

    def one_by_one(model: keras.Model, rest: Iterator[Any]) -> None:
        for step in rest:
            training._take_steps(model, [step])

    # After its first step, the search trains without `train_on_batch`.
    visible = mock.patch.object(training, "_go_on", one_by_one)
    with visible, counted("train_on_batch"), counted("predict_on_batch"):
        yield counts


def tables(records: list[Record]) -> list[str]:
    """Returns the overview, and then a table for each task."""
    tasks = {task: grouped(own, "row") for task, own in grouped(records, "task").items()}
    heading = [
        "task",
        "NLL against last",
        "best baseline",
        "NLL against it",
        "error %, last → ours",
        "ECE %, last → ours (floor)",
        f"{_FEW} samples: NLL",
        f"{_FEW} samples: ECE %",
    ]
    needed = {_LAST, _OURS, _FEW_LAST, _FEW_OURS}
    overview = [[task, *_overview(rows)] for task, rows in tasks.items() if needed <= rows.keys()]
    return [table(heading, overview), *(_methods(task, rows) for task, rows in tasks.items())]


def _mean(records: list[Record], column: str) -> float:
    return float(np.mean([record[column] for record in records]))


def _change(ours: list[Record], other: list[Record]) -> float:
    """Returns the relative change in calibrated NLL, over the seeds that both have."""
    seeds = {r["seed"] for r in ours} & {r["seed"] for r in other}
    new, old = (
        _mean([r for r in part if r["seed"] in seeds], "calibrated_nll") for part in (ours, other)
    )
    return new / old - 1


def _overview(rows: dict[str, list[Record]]) -> list[str]:
    def step(column: str, *names: str) -> str:
        return " → ".join(f"{100 * _mean(rows[name], column):.2f}" for name in names)

    others = [row for row in rows if row != _FEW_LAST and not row.startswith(_OURS)]
    changes = {row: _change(rows[_OURS], rows[row]) for row in others}
    best = max(changes, key=changes.__getitem__)
    return [
        f"{changes[_LAST]:+.1%}",
        best,
        f"{changes[best]:+.1%}",
        step("calibrated_error", _LAST, _OURS),
        f"{step('calibrated_ece', _LAST, _OURS)} ({step('ece_floor', _OURS)})",
        f"{_change(rows[_FEW_OURS], rows[_FEW_LAST]):+.1%}",
        step("calibrated_ece", _FEW_LAST, _FEW_OURS),
    ]


def _methods(task: str, rows: dict[str, list[Record]]) -> str:
    def step(runs: list[Record], column: str) -> str:
        scale, digits = _COLUMNS[column]
        after = spread([scale * run[f"calibrated_{column}"] for run in runs], digits)
        return f"{scale * _mean(runs, column):.{digits}f} → {after}"

    lines = (
        [row, len(runs), *(step(runs, column) for column in _COLUMNS), f"{_mean(runs, 'cost'):.1f}"]
        for row, runs in rows.items()
    )
    return table([f"method on {task}", "seeds", "error %", "NLL", "Brier", "ECE %", "cost"], lines)
