"""Our default beside what is free, for several labels, tokens and pixels.

python -m benchmarks.kinds            # Measures what is missing, then prints the table.
python -m benchmarks.kinds --tables   # Prints it only.
"""

import argparse
import dataclasses
import json
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np

import keras_pcs
from benchmarks import free, kinds_tables
from benchmarks.kind_tasks import TASKS, Run, trained
from benchmarks.methods import Methods
from benchmarks.quality import read
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import rescale
from keras_pcs.data.checks.groups import given_groups
from keras_pcs.data.reading import open_held_out
from keras_pcs.report.compare.outputs import measures_of
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks import positions
from keras_pcs.scoring.tasks.samples import Samples

RESULTS = Path(__file__).parent / "results" / "kinds.jsonl"
SEEDS = (3, 4, 5)
_MOST_PIXELS = 60_000  # To which a free calibration is fitted. probmetrics takes no weights.


def figures(p: Predictions) -> dict[str, float]:
    """Returns the scores of every position or label."""
    found = {"nll": scores.nll(p), "ece": scores.ece(p), **measures_of(p).figures(p)}
    return {name: round(value, 6) for name, value in found.items()}


def temperature(known: Predictions) -> free.Map:
    """As for one label. Several labels share one temperature, and get no bias."""
    calibration = fit_scaling(known, "temperature" if known.is_multi_label else "auto")
    return lambda p: rescale(p, calibration)


def probmetrics(known: Predictions) -> free.Map:
    """That library's default, for each label on its own where there are several."""
    if not known.is_multi_label:
        calibrate = free.probmetrics(known)
        return lambda p: p.with_logits(calibrate(p).logits)
    maps = [free.probmetrics(label) for label in known.by_label()]

    def apply(p: Predictions) -> Predictions:
        logits = np.empty_like(p.logits)
        for column, (calibrate, label) in enumerate(zip(maps, p.by_label(), strict=True)):
            logits[p.origin.columns == column] = calibrate(label).logits
        return p.with_logits(logits)

    return apply


def ours(run: Run) -> dict[str, Any]:
    """Runs the default search, and scores its models as their user would."""
    with tempfile.TemporaryDirectory() as journal:
        start = time.process_time()
        result = keras_pcs.PredecessorCombinationSearch(
            run.model,
            run.store,
            train_data=run.train_data,
            validation_data=run.data.validation,
            groups=run.data.groups,
            journal_directory=journal,
            seed=run.seed,
        ).search(verbose=0)
        seconds = time.process_time() - start
    print(result.summary(), flush=True)

    def scored(model: keras.Model) -> dict[str, float]:
        x, y = run.data.test
        parts = [model.predict_on_batch(x[start : start + 64]) for start in range(0, len(x), 64)]
        ignored = run.task.ignore_label
        return figures(read_predictions(y, np.concatenate(parts), False, ignore_label=ignored))

    told = result.to_dict()
    rows = {"our default": result.model, "`calibrate`": result.candidate("your model")}
    return {
        "winner": told["result"],
        "outcome": told["outcome"],
        "seconds": {"all": seconds},
        "rows": {name: scored(model) for name, model in rows.items()},
    }


def measure(name: str, seed: int, runs: Path) -> dict[str, Any]:
    """Returns every row of one run."""
    run = trained(name, seed, runs)
    found, methods = ours(run), Methods(run)

    def whole(data: Any, groups: Any = None) -> Samples:
        opened = open_held_out(data, "data", 4 * run.task.batch_size)
        with mock.patch.object(positions, "MOST_LOGITS", 10**9):
            samples = methods.working.task.samples(opened.table, "data")
        units = None if groups is None else given_groups(groups, opened, data).units
        return dataclasses.replace(samples, units=units)

    both = whole(run.data.validation, run.data.groups), whole(run.data.test)

    def add(row: str) -> None:
        known, test = (methods.working.predict(samples) for samples in both)
        if not known.is_multi_label:
            known = known.take(np.random.default_rng(0).permutation(len(known))[:_MOST_PIXELS])
        for fit in (temperature, probmetrics):
            choosing = {"validation_nll": free.cross_validated(fit, known)}
            found["rows"][f"{row}, {fit.__name__}"] = figures(fit(known)(test)) | choosing

    for row, load in {
        "last epoch": methods.last,
        "early stopping": lambda: methods.early_stopping(scores.nll),
        "uniform average": methods.uniform_average,
        "greedy average": methods.greedy_average,
    }.items():
        load()
        add(row)
    found["seconds"]["epoch"] = free.train_on(methods, 1)
    add("one more epoch")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS, help="tune on 100 and above")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--tables", action="store_true", help="measure nothing")
    options = parser.parse_args()

    for task in [] if options.tables else options.tasks:
        for seed in options.seeds:
            key = {"task": task, "seed": seed}
            if not any(key.items() <= result.items() for result in read(options.results)):
                line = json.dumps(key | measure(task, seed, options.runs))
                with options.results.open("a") as file:
                    print(line, file=file)
                keras.backend.clear_session()
    print(kinds_tables.render(read(options.results)))


if __name__ == "__main__":
    main()
