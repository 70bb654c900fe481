"""Ordinary mistakes in the data that a user gives to the search, each at several strengths.

All are simulated, so fresh samples show how good a model truly is.
"""

import dataclasses
import functools
import tempfile
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd
from scipy import special

import keras_pcs
from benchmarks.datasets import Pair

_CLASSES, _FRESH, _BATCH, _EPOCHS = 3, 50_000, 64, 30
_RARE = 4.6  # The lead of the common class's logit, which leaves 5% to the other.
_ADVICE = ("`class_shares", "`allow_overlap", "`allow_shift", "another run")  # Of a refusal.


@dataclasses.dataclass(frozen=True)
class Setting:
    """What a user has, and `fresh` samples like those that the model will meet.

    Attributes:
        options: Further arguments of the search.
        other: The data and the seed of another run, whose store is passed by mistake.
    """

    train: Any
    validation: Any
    fresh: Pair
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    other: tuple[Pair, int] | None = None


def truth(x: np.ndarray, rare: bool = False) -> np.ndarray:
    """Returns each class's true probability."""
    return special.softmax(1.5 * x[:, :2] + [_RARE, 0] if rare else 1.5 * x[:, :_CLASSES], 1)


def draw(size: int, rng: np.random.Generator, columns: int = 20, rare: bool = False) -> Pair:
    """Returns independent samples."""
    x = rng.normal(size=(size, columns)).astype("float32")
    return x, rng.multinomial(1, truth(x.astype(float), rare)).argmax(axis=1)


def patients(count: int, rows: int, noise: float, rng: np.random.Generator) -> Pair:
    """Returns shuffled rows of 100 columns. A patient's rows share one label."""
    (x, y), ids = draw(count, rng, 100), rng.permutation(count * rows) % count
    return x[ids] + rng.normal(0, noise, x[ids].shape).astype("float32"), y[ids]


class Noisy(keras.utils.PyDataset):
    """Adds new noise to the inputs on each pass."""

    def __init__(self, data: Pair, noise: float) -> None:
        super().__init__()
        self._data, self._noise = data, noise

    def __len__(self) -> int:
        return -(-len(self._data[1]) // _BATCH)

    def __getitem__(self, index: int) -> Pair:
        x, y = (part[index * _BATCH :][:_BATCH] for part in self._data)
        # The global generator is the one that Keras and the search seed.
        return x + np.random.normal(0, self._noise, x.shape).astype("float32"), y  # noqa: NPY002


def loose_groups(rng: np.random.Generator, noise: float) -> Setting:
    """300 patients of six rows validate, and the search is not told."""
    sizes = (600, 6), (300, 6), (_FRESH, 1)
    return Setting(*(patients(*size, noise, rng) for size in sizes))


def oversampled(rng: np.random.Generator, times: float) -> Setting:
    """The rare class is oversampled, and then the rows are split."""
    x, y = draw(3000, rng, rare=True)
    extra = rng.choice(np.flatnonzero(y), round((times - 1) * y.sum()))
    rows = rng.permutation(np.r_[: len(y), extra])
    parts = ((x[part], y[part]) for part in np.split(rows, [len(rows) * 3 // 4]))
    return Setting(*parts, draw(_FRESH, rng, rare=True))


def augmented(rng: np.random.Generator, noise: float) -> Setting:
    """The training stream adds noise to all the rows, and the last 500 of them validate."""
    x, y = draw(2000, rng)
    return Setting(Noisy((x, y), noise), (x[-500:], y[-500:]), draw(_FRESH, rng))


def rounded(rng: np.random.Generator, decimals: int) -> Setting:
    """The validation rows are training rows that went through a text file."""
    x, y = draw(2000, rng)
    return Setting((x, y), (x[:500].astype(float).round(decimals), y[:500]), draw(_FRESH, rng))


def another_fold(rng: np.random.Generator, seed: int) -> Setting:
    """The store is of a fold that trained on these validation rows. Seed 0 is the model's own."""
    x, y = draw(2500, rng)
    other = (x[:-500], y[:-500]), seed
    return Setting((x[500:], y[500:]), (x[:500], y[:500]), draw(_FRESH, rng), other=other)


def balanced(rng: np.random.Generator, share: float, **options: Any) -> Setting:
    """The rare class has this share of the validation data."""
    (x, y), count = draw(20_000, rng, rare=True), round(1000 * share)
    rows = np.r_[np.flatnonzero(y)[:count], np.flatnonzero(y == 0)[: 1000 - count]]
    fresh = draw(_FRESH, rng, rare=True)
    return Setting(draw(3000, rng, rare=True), (x[rows], y[rows]), fresh, options)


def sorted_start(rng: np.random.Generator, share: float) -> Setting:
    """The validation rows are this much of a file that is sorted by class."""
    x, y = draw(1500, rng)
    rows = np.argsort(y, kind="stable")[: round(1500 * share)]
    return Setting(draw(2000, rng), (x[rows], y[rows]), draw(_FRESH, rng))


def relabelled(rng: np.random.Generator, numbers: list[int] | None) -> Setting:
    """The validation classes have other numbers, or else the labels are shuffled."""
    x, y = draw(1000, rng)
    labels = np.array(numbers)[y] if numbers else rng.permutation(y)
    return Setting(draw(2000, rng), (x, labels), draw(_FRESH, rng))


def reordered(rng: np.random.Generator, moved: int) -> Setting:
    """The first columns of the validation DataFrame are in reverse order."""
    names = [f"column {number}" for number in range(20)]
    (x, y), (x_val, y_val) = draw(2000, rng), draw(1000, rng)
    frame = pd.DataFrame(x_val, columns=names)[names[:moved][::-1] + names[moved:]]
    return Setting((pd.DataFrame(x, columns=names), y), (frame, y_val), draw(_FRESH, rng))


def votes(rng: np.random.Generator, count: int) -> Setting:
    """Each validation label is the shares of so many votes."""
    x = draw(1000, rng)[0]
    shares = rng.multinomial(count, truth(x.astype(float))) / count
    return Setting(draw(2000, rng), (x, shares), draw(_FRESH, rng))


def smoothed(rng: np.random.Generator, share: float) -> Setting:
    """The validation labels went through label smoothing."""
    x, y = draw(1000, rng)
    labels = (1 - share) * np.eye(_CLASSES)[y] + share / _CLASSES
    return Setting(draw(2000, rng), (x, labels), draw(_FRESH, rng))


def _each(
    title: str, make: Callable[..., Setting], strengths: list[Any], **options: Any
) -> dict[str, Callable[[np.random.Generator], Setting]]:
    def at(strength: Any, rng: np.random.Generator) -> Setting:
        return make(rng, strength, **options)

    return {title.format(strength): functools.partial(at, strength) for strength in strengths}


CASES = {
    **_each("groups of six, noise {}", loose_groups, [0.3, 0.7, 1.5, 2.0, 2.5]),
    **_each("oversampled {} times, then split", oversampled, [2, 5, 19]),
    **_each("inside a training stream with noise {}", augmented, [0.05, 0.3, 0.6, 1.0]),
    **_each("training rows, rounded to {} decimals", rounded, [6, 1, 0]),
    "another fold's store, from the same start": functools.partial(another_fold, seed=0),
    "another fold's store, from another start": functools.partial(another_fold, seed=1),
    **_each("a 5% class at {:.0%}", balanced, [0.08, 0.12, 0.25, 0.5]),
    **_each("a 5% class at {:.0%}, with `class_shares`", balanced, [0.5], class_shares="training"),
    **_each("the first {:.0%} of a sorted file", sorted_start, [0.5, 0.75, 0.9]),
    **_each("classes numbered {}", relabelled, [[0, 2, 1], [1, 2, 0]]),
    "labels shuffled apart from their inputs": functools.partial(relabelled, numbers=None),
    **_each("{} columns in reverse order", reordered, [2, 20]),
    **_each("{} votes for each label", votes, [3, 10, 100]),
    **_each("labels smoothed by {}", smoothed, [0.1]),
}


def train(data: Any, classes: int, seed: int, store: str) -> keras.Model:
    """Trains two hidden layers until they overfit."""
    keras.utils.set_random_seed(seed)
    columns = (data[0][0] if isinstance(data, Noisy) else data[0]).shape[1]
    hidden = [keras.layers.Dense(64, "relu") for _ in range(2)]
    layers = [keras.Input((columns,)), *hidden, keras.layers.Dense(classes, "softmax")]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(2e-3), "sparse_categorical_crossentropy")
    given = [data] if isinstance(data, Noisy) else [*data, _BATCH]
    model.fit(*given, epochs=_EPOCHS, verbose=0, callbacks=[keras_pcs.PredecessorCheckpoint(store)])
    return model


def measure(name: str, seed: int) -> dict[str, Any]:
    """Returns that the search refused, or else what it claimed and each model's true NLL."""
    setting = CASES[name](np.random.default_rng([seed, 5]))
    (x, y), classes = setting.fresh, int(setting.fresh[1].max()) + 1
    with tempfile.TemporaryDirectory() as own, tempfile.TemporaryDirectory() as other:
        model = train(setting.train, classes, 2 * seed, own)
        if setting.other:
            train(setting.other[0], classes, 2 * seed + setting.other[1], other)
        try:
            search = keras_pcs.PredecessorCombinationSearch(
                model,
                other if setting.other else own,
                train_data=setting.train,
                validation_data=setting.validation,
                seed=seed,
                **setting.options,
            )
        except ValueError as error:
            if not any(words in str(error) for words in _ADVICE):
                raise
            return {"outcome": "refused"}
        result = search.search(verbose=0)
    told = result.to_dict()
    models = {
        "result": result.model,
        "baseline": result.candidate("your model"),
        "calibrate": keras_pcs.calibrate(model, setting.validation),
        "untouched": model,
    }
    nlls = {
        key: keras_pcs.metrics.negative_log_likelihood(y, each.predict_on_batch(x))
        for key, each in models.items()
    }
    return {"winner": told["result"], "outcome": told["outcome"], **nlls}


def table(results: list[dict[str, Any]]) -> str:
    """Returns a row for each case, as Markdown."""
    lines = [
        "| validation data | runs | refused | true NLL otherwise: mean | worst | false claims |",
        "|---" * 6 + "|",
    ]
    for name in CASES:
        if runs := [result for result in results if result["case"] == name]:
            done = [run for run in runs if run["outcome"] != "refused"]
            change = [run["result"] / min(run["calibrate"], run["untouched"]) - 1 for run in done]
            cells = f"{np.mean(change):+.1%} | {max(change):+.1%}" if done else " | "
            false = sum(r["outcome"] == "better" and r["result"] >= r["baseline"] for r in done)
            lines.append(f"| {name} | {len(runs)} | {len(runs) - len(done)} | {cells} | {false} |")
    return "\n".join(lines)
