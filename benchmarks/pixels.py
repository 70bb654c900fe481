"""Segmentation at size, and where nothing can be gained. Both use simulated images.

python -m benchmarks.pixels memory   # 600 validation images of 512×512, with 21 classes.
python -m benchmarks.pixels claims   # 20 searches of a model that cannot be improved.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

import keras_pcs
from benchmarks.datasets import Pair
from benchmarks.meters import alone, metered

RESULTS = Path(__file__).parent / "results" / "pixels.json"
_SIDE, _CLASSES, _BATCH = 512, 21, 4
_RUNS, _PATCH, _SMALL_CLASSES = 20, 16, 4


def _scenes(count: int, seed: int) -> Pair:
    """Squares of 64 pixels, whose colour hints at their class. Later classes are rarer."""
    rng, shares = np.random.default_rng(seed), 0.75 ** np.arange(_CLASSES)
    colours = np.random.default_rng(0).uniform(40, 215, (_CLASSES, 3))
    y = rng.choice(_CLASSES, (count, 8, 8), p=shares / shares.sum())
    x = (colours[y] + rng.normal(0, 20, (*y.shape, 3))).clip(0, 255)
    return tuple(a.astype("uint8").repeat(_SIDE // 8, 1).repeat(_SIDE // 8, 2) for a in (x, y))


def _at_size(folder: Path, searching: bool) -> dict[str, Any]:
    """Each process holds the same data."""
    train, validation = _scenes(24, 1), _scenes(600, 2)
    if searching:
        model = keras.saving.load_model(folder / "last.keras")
        with metered() as figures:
            data = {"train_data": train, "validation_data": validation}
            result = keras_pcs.PredecessorCombinationSearch(model, folder, **data).search()
            print(result.summary())
            result.save_report(folder / "report.html")
        return figures | {"rows": list(result.to_dict()["rows"])}
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((_SIDE, _SIDE, 3)),
            layers.Rescaling(1 / 64, -2),
            layers.Conv2D(16, 4, 8, activation="relu"),
            layers.Conv2D(_CLASSES, 1),
            layers.UpSampling2D(8),
            layers.Softmax(),
        ]
    )
    model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy")
    with metered() as figures:
        callback = keras_pcs.PredecessorCheckpoint(folder, save_freq="epoch")
        model.fit(*train, batch_size=_BATCH, epochs=6, callbacks=[callback], verbose=2)
    model.save(folder / "last.keras")
    return figures


def memory() -> dict[str, Any]:
    """Returns the peaks of `fit` and of the default search, each in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        return {job: alone(_at_size, Path(folder), job == "search") for job in ("fit", "search")}


def _patches(count: int, rng: np.random.Generator) -> Pair:
    """Images of four patches. A patch's pixels have nearly the same input, and the same label."""
    x = rng.normal(size=(count, 2, 2, _SMALL_CLASSES))
    y = (1.5 * x + rng.gumbel(size=x.shape)).argmax(axis=-1)
    x, y = (array.repeat(_PATCH, 1).repeat(_PATCH, 2) for array in (x, y))
    return (x + rng.normal(0, 0.01, x.shape)).astype("float32"), y


def _claim(seed: int) -> str:
    """Every epoch is as near to the true model as any other, and the last one is it."""
    rng, true = np.random.default_rng(seed), 1.5 * np.eye(_SMALL_CLASSES)
    shape = 2 * _PATCH, 2 * _PATCH, _SMALL_CLASSES
    model = keras.Sequential([keras.Input(shape), layers.Dense(_SMALL_CLASSES, "softmax")])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    with tempfile.TemporaryDirectory() as folder:
        store = keras_pcs.PredecessorStore(folder)
        for epoch in range(1, 9):
            noise = rng.normal(0, 0.05 * (epoch < 8), true.shape)
            model.set_weights([true + noise, np.zeros(_SMALL_CLASSES)])
            store.add(model, epoch)
        data = {"train_data": _patches(64, rng), "validation_data": _patches(60, rng)}
        search = keras_pcs.PredecessorCombinationSearch(model, folder, **data, seed=seed)
        return search.search(verbose=0).to_dict()["outcome"]


def claims() -> dict[str, Any]:
    """Counts the summaries' outcomes."""
    outcomes = [_claim(seed) for seed in range(_RUNS)]
    return {
        outcome: outcomes.count(outcome) for outcome in ("better", "same", "undecided", "worse")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["memory", "claims"])
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    found = {options.what: {"memory": memory, "claims": claims}[options.what]()}
    known = json.loads(options.results.read_bytes()) if options.results.exists() else {}
    options.results.write_text(json.dumps(known | found, indent=1) + "\n")
    print(found)


if __name__ == "__main__":
    main()
