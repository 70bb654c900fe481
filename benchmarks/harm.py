"""The default search where it can only lose: on the best possible network, and on misleading data.

python -m benchmarks.harm   # Measures what is missing, then prints the tables.

The data are simulated, so the true NLL is known. Some cases repeat each validation sample with its
label, as several scans of one patient would.
"""

import argparse
import functools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy import special

import keras_pcs
from benchmarks import misleading
from benchmarks.datasets import Pair
from benchmarks.quality import read

RESULTS = Path(__file__).parent / "results" / "harm.jsonl"
_FEATURES, _CLASSES, _TRAINING, _BATCH, _EPOCHS = 20, 4, 51_200, 256, 12


class Case(NamedTuple):
    """Validation data of `units` samples, each seen `copies` times with this much noise."""

    units: int
    copies: int = 1
    noise: float = 0
    told: bool = False  # Whether the search is given `groups`.
    seeds: int = 5
    passed: int | None = None  # How many training samples the search is given.


CASES = {
    "1,000 independent samples": Case(1000, seeds=20),
    "the same, with so few training samples that the blend runs": Case(1000, seeds=20, passed=8000),
    "200 samples, 10 near copies of each": Case(200, 10, 0.05),
    "400 samples, 5 exact copies of each": Case(400, 5),
    "500 samples, 4 loose copies of each": Case(500, 4, 0.3),
    "the same, with `groups`": Case(500, 4, 0.3, told=True),
}


def truth(x: np.ndarray) -> np.ndarray:
    """Returns each class's true probability."""
    return special.softmax(1.5 * x[:, :_CLASSES] + np.abs(x[:, _CLASSES : 2 * _CLASSES]), axis=1)


def draw(size: int, rng: np.random.Generator) -> Pair:
    """Returns new samples."""
    x = rng.normal(size=(size, _FEATURES)).astype("float32")
    return x, (np.log(truth(x)) + rng.gumbel(size=(size, _CLASSES))).argmax(axis=1)


def train(data: Pair, store: str) -> keras.Model:
    """Trains on plenty of data, at a rate that falls to zero."""
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(64, "relu") for _ in range(2)]
    layers = [keras.Input((_FEATURES,)), *hidden, keras.layers.Dense(_CLASSES, "softmax")]
    model = keras.Sequential(layers)
    rate = keras.optimizers.schedules.CosineDecay(5e-3, _EPOCHS * _TRAINING // _BATCH)
    model.compile(keras.optimizers.AdamW(rate, 0.3), "sparse_categorical_crossentropy")
    model.fit(*data, _BATCH, _EPOCHS, 0, [keras_pcs.PredecessorCheckpoint(store)])
    return model


def measure(model: keras.Model, store: str, data: Pair, case: Case, seed: int) -> dict[str, Any]:
    """Returns the true NLL of the search's result and of `calibrate`'s, and what was claimed."""
    rng = np.random.default_rng([seed, 1])
    (x, y), ids = draw(case.units, rng), rng.permutation(case.units * case.copies) % case.units
    validation = x[ids] + rng.normal(0, case.noise, x[ids].shape).astype("float32"), y[ids]
    result = keras_pcs.PredecessorCombinationSearch(
        model,
        store,
        train_data=tuple(part[: case.passed] for part in data),
        validation_data=validation,
        groups=ids if case.told else None,
        seed=seed,
    ).search(verbose=0)
    fresh, told = draw(50_000, np.random.default_rng([0, 2]))[0], result.to_dict()
    models = {"result": result.model, "calibrate": keras_pcs.calibrate(model, validation)}
    return {"winner": told["result"], "outcome": told["outcome"]} | {
        name: float(-special.xlogy(truth(fresh), m.predict_on_batch(fresh)).sum(axis=1).mean())
        for name, m in models.items()
    }


def table(results: list[dict[str, Any]]) -> str:
    """Returns a row for each case, as Markdown."""
    lines = [
        "| validation data | seeds | true NLL against `calibrate`: mean | worst "
        "| your model came back | a gain was claimed |",
        "|---" * 6 + "|",
    ]
    for name in CASES:
        if runs := [result for result in results if result["case"] == name]:
            change = [run["result"] / run["calibrate"] - 1 for run in runs]
            kept = sum(run["winner"] == "your model" for run in runs)
            claimed = sum(run["outcome"] == "better" for run in runs)
            lines.append(
                f"| {name} | {len(runs)} | {np.mean(change):+.3%} | {max(change):+.2%} | {kept} "
                f"| {claimed} |"
            )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first-seed", type=int, default=8, help="tune on 100 and above")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--seeds", type=int, help="how many of each case, in place of its own")
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    options = parser.parse_args()

    def run(name: str, seeds: int, measure_seed: Callable[[int], dict[str, Any]]) -> None:
        for seed in range(options.first_seed, options.first_seed + (options.seeds or seeds)):
            key = {"case": name, "seed": seed}
            done = any(key.items() <= result.items() for result in read(options.results))
            if options.only in name and not done:
                line = json.dumps(key | measure_seed(seed))
                with options.results.open("a") as file:
                    print(line, file=file)

    for name in misleading.CASES:
        run(name, 5, functools.partial(misleading.measure, name))
        keras.backend.clear_session()
    with tempfile.TemporaryDirectory() as store:
        model = train(data := draw(_TRAINING, np.random.default_rng([0, 0])), store)
        for name, case in CASES.items():
            run(name, case.seeds, functools.partial(measure, model, store, data, case))
    print(table(results := read(options.results)), misleading.table(results), sep="\n\n")


if __name__ == "__main__":
    main()
