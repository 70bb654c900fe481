"""Segmentation at size, and where nothing can be gained. Both use simulated images."""

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import registry, simulated
from benchmarks.tasks.run import LAST, Run, verdict
from benchmarks.timing import alone, metered

_OUTCOMES = ("better", "same", "undecided", "worse")


def cases(options: Options) -> list[Case]:
    return [{"part": "claims"}, {"part": "memory"}]


def measure(options: Options, part: str) -> dict[str, Any]:
    if part == "claims":
        outcomes = [_claim(options, seed) for seed in range(1 if options.rehearse else 20)]
        return {outcome: outcomes.count(outcome) for outcome in _OUTCOMES}
    with tempfile.TemporaryDirectory() as folder:
        jobs = {"fit": _fit, "search": _search}
        if options.rehearse:  # Two new processes would take most of its time.
            return {name: job(options, "toy-scenes", Path(folder)) for name, job in jobs.items()}
        return {name: alone(job, options, "scenes", Path(folder)) for name, job in jobs.items()}


def _claim(options: Options, seed: int) -> str:
    """Every epoch is as near to the true model as any other, and the last one is it."""
    rng, true = np.random.default_rng(seed), 1.5 * np.eye(4)
    model = keras.Sequential([keras.Input((32, 32, 4)), keras.layers.Dense(4, "softmax")])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    with tempfile.TemporaryDirectory() as folder:
        store = keras_pcs.PredecessorStore(folder)
        for epoch in range(1, 9):
            model.set_weights([true + rng.normal(0, 0.05 * (epoch < 8), true.shape), np.zeros(4)])
            store.add(model, epoch)
        train, validation = simulated.patches(64, rng), simulated.patches(60, rng)
        search = keras_pcs.PredecessorCombinationSearch(
            model,
            folder,
            train_data=train,
            validation_data=validation,
            seed=seed,
            **options.search_settings,
        )
        return verdict(search.search(options.num_trials, verbose=0))["outcome"]


def _fit(options: Options, name: str, store: Path) -> dict[str, Any]:
    """Holds the validation data too, so that its peak can be set against the search's."""
    task = registry.TASKS[name]
    model = task.new_model(data := task.data(0), 0)
    with metered() as figures:
        callback = keras_pcs.PredecessorCheckpoint(store, save_freq="epoch")
        model.fit(**task.fit_arguments(data), epochs=task.epochs, callbacks=[callback], verbose=2)
    model.save(store / LAST)
    return figures


def _search(options: Options, name: str, store: Path) -> dict[str, Any]:
    task = registry.TASKS[name]
    run = Run(name, task, 0, task.data(0), keras.saving.load_model(store / LAST), store, options)
    with metered() as figures:
        result = run.search()
        result.save_report(store / "report.html")
    return figures | {"rows": list(result.to_dict()["rows"])}


def tables(records: list[Record]) -> list[str]:
    parts = grouped(records, "part")
    claims = ([sum(r[o] for o in _OUTCOMES), r["better"]] for r in parts.get("claims", []))
    memory = (
        [job, f"{r[job]['cpu_seconds']:,.0f}", f"{r[job]['peak_bytes'] / 1e6:,.0f}"]
        for r in parts.get("memory", [])
        for job in ("fit", "search")
    )
    return [
        table(["searches", "a gain was claimed"], claims),
        table(["job", "CPU seconds", "peak memory, MB"], memory),
    ]
