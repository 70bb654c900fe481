"""Test quality of our default beside what is free, on five tasks. See `docs/benchmarks.md`.

python -m benchmarks.quality            # Measures what is missing, then prints the tables.
python -m benchmarks.quality --tables   # Prints them only.
"""

import argparse
import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import keras

from benchmarks import quality_tables
from benchmarks.methods import ROWS, Methods, predictions_of
from benchmarks.tasks import TASKS, trained
from keras_pcs.calibration.maps import rescale
from keras_pcs.engine import steps
from keras_pcs.report.compare.reliability import noise_floor
from keras_pcs.scoring import scores

RESULTS = Path(__file__).parent / "results" / "quality.jsonl"
# Two hundred epochs of fine-tuning are affordable for these only. `speed.py` has the ResNet's.
PUBLISHED_RUNS = {("convnet", 3), ("loans", 3)}


@contextlib.contextmanager
def counting() -> Iterator[Counter]:
    """Counts the samples that go through the tasks' networks, in training and in prediction."""
    counts: Counter = Counter()

    def counted(name: str) -> Any:
        step = getattr(keras.Model, name)

        def wrapper(model: keras.Model, x: Any, *arguments: Any, **options: Any) -> Any:
            if model.name not in ("estimator", "selection"):
                counts[name] += len(x)
            return step(model, x, *arguments, **options)

        return mock.patch.object(keras.Model, name, wrapper)

    def one_by_one(model: keras.Model, rest: Iterator[steps.Step]) -> None:
        for step in rest:
            steps.take_steps(model, [step])

    visible = mock.patch.object(steps, "_go_on", one_by_one)
    with visible, counted("train_on_batch"), counted("predict_on_batch"):
        yield counts


def measure(methods: Methods, row: str) -> dict[str, Any]:
    """Runs one method, and scores its model on the test data."""
    methods.reused, methods.remarks = 0, {}
    with counting() as counts:
        calibration = ROWS[row](methods)
    forward = counts["predict_on_batch"] + methods.reused
    figures = {"cost": (counts["train_on_batch"] + forward / 3) / len(methods.run.data.train[1])}
    raw = methods.working.predict(methods.samples(methods.run.data.test))
    calibrated = rescale(raw, calibration)
    for score in (scores.error, scores.nll, scores.brier, scores.ece):
        figures[score.__name__] = score(raw)
        figures[f"calibrated_{score.__name__}"] = score(calibrated)
    figures["ece_floor"] = noise_floor(calibrated, seed=0)[2]
    if own := methods.remarks.pop("own", None):  # What a search's verdict is a claim about.
        figures["calibrate_nll"] = scores.nll(predictions_of(own, methods.run.data.test))
    return {name: round(value, 5) for name, value in figures.items()} | methods.remarks


def read(results: Path) -> list[dict[str, Any]]:
    """Returns what has been measured."""
    return list(map(json.loads, results.read_text().splitlines())) if results.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[3, 4, 5])
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--tables", action="store_true", help="measure nothing")
    options = parser.parse_args()

    for seed in [] if options.tables else options.seeds:
        for task in options.tasks:
            methods = None
            for row in options.rows:
                key = {"task": task, "seed": seed, "row": row}
                if any(key.items() <= result.items() for result in read(options.results)):
                    continue
                if row == "published PCS" and (task, seed) not in PUBLISHED_RUNS:
                    continue
                methods = methods or Methods(trained(task, seed, options.runs))
                line = json.dumps(key | measure(methods, row))
                with options.results.open("a") as file:
                    print(line, file=file)
                print(line, flush=True)
            keras.backend.clear_session()
    print(quality_tables.render(read(options.results)))


if __name__ == "__main__":
    main()
