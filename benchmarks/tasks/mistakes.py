"""Ordinary mistakes in the data that a user gives to the search, each at several strengths.

All are simulated, so fresh samples show how good a model truly is.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd

from benchmarks.tasks.simulated import linear, linear_truth
from benchmarks.tasks.splits import Pair

BATCH_SIZE = 64
_CLASSES, _FRESH = 3, 50_000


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


def patients(count: int, rows: int, noise: float, rng: np.random.Generator) -> Pair:
    """Returns shuffled rows of 100 columns. A patient's rows share one label."""
    (x, y), ids = linear(count, rng, 100), rng.permutation(count * rows) % count
    return x[ids] + rng.normal(0, noise, x[ids].shape).astype("float32"), y[ids]


class Noisy(keras.utils.PyDataset):
    """Adds new noise to the inputs on each pass."""

    def __init__(self, data: Pair, noise: float) -> None:
        super().__init__()
        self._data, self._noise = data, noise

    def __len__(self) -> int:
        return -(-len(self._data[1]) // BATCH_SIZE)

    def __getitem__(self, index: int) -> Pair:
        x, y = (part[index * BATCH_SIZE :][:BATCH_SIZE] for part in self._data)
        # The global generator is the one that Keras and the search seed.
        return x + np.random.normal(0, self._noise, x.shape).astype("float32"), y  # noqa: NPY002


def loose_groups(rng: np.random.Generator, noise: float) -> Setting:
    """300 patients of six rows validate, and the search is not told."""
    sizes = (600, 6), (300, 6), (_FRESH, 1)
    return Setting(*(patients(*size, noise, rng) for size in sizes))


def oversampled(rng: np.random.Generator, times: float) -> Setting:
    """The rare class is oversampled, and then the rows are split."""
    x, y = linear(3000, rng, rare=True)
    extra = rng.choice(np.flatnonzero(y), round((times - 1) * y.sum()))
    rows = rng.permutation(np.r_[: len(y), extra])
    parts = ((x[part], y[part]) for part in np.split(rows, [len(rows) * 3 // 4]))
    return Setting(*parts, linear(_FRESH, rng, rare=True))


def augmented(rng: np.random.Generator, noise: float) -> Setting:
    """The training stream adds noise to all the rows, and the last 500 of them validate."""
    x, y = linear(2000, rng)
    return Setting(Noisy((x, y), noise), (x[-500:], y[-500:]), linear(_FRESH, rng))


def rounded(rng: np.random.Generator, decimals: int) -> Setting:
    """The validation rows are training rows that went through a text file."""
    x, y = linear(2000, rng)
    return Setting((x, y), (x[:500].astype(float).round(decimals), y[:500]), linear(_FRESH, rng))


def another_fold(rng: np.random.Generator, seed: int) -> Setting:
    """The store is of a fold that trained on these validation rows. Seed 0 is the model's own."""
    x, y = linear(2500, rng)
    other = (x[:-500], y[:-500]), seed
    return Setting((x[500:], y[500:]), (x[:500], y[:500]), linear(_FRESH, rng), other=other)


def balanced(rng: np.random.Generator, share: float, **options: Any) -> Setting:
    """The rare class has this share of the validation data."""
    (x, y), count = linear(20_000, rng, rare=True), round(1000 * share)
    rows = np.r_[np.flatnonzero(y)[:count], np.flatnonzero(y == 0)[: 1000 - count]]
    fresh = linear(_FRESH, rng, rare=True)
    return Setting(linear(3000, rng, rare=True), (x[rows], y[rows]), fresh, options)


def sorted_start(rng: np.random.Generator, share: float) -> Setting:
    """The validation rows are this much of a file that is sorted by class."""
    x, y = linear(1500, rng)
    rows = np.argsort(y, kind="stable")[: round(1500 * share)]
    return Setting(linear(2000, rng), (x[rows], y[rows]), linear(_FRESH, rng))


def relabelled(rng: np.random.Generator, numbers: list[int] | None) -> Setting:
    """The validation classes have other numbers, or else the labels are shuffled."""
    x, y = linear(1000, rng)
    labels = np.array(numbers)[y] if numbers else rng.permutation(y)
    return Setting(linear(2000, rng), (x, labels), linear(_FRESH, rng))


def reordered(rng: np.random.Generator, moved: int) -> Setting:
    """The first columns of the validation DataFrame are in reverse order."""
    names = [f"column {number}" for number in range(20)]
    (x, y), (x_val, y_val) = linear(2000, rng), linear(1000, rng)
    frame = pd.DataFrame(x_val, columns=names)[names[:moved][::-1] + names[moved:]]
    return Setting((pd.DataFrame(x, columns=names), y), (frame, y_val), linear(_FRESH, rng))


def votes(rng: np.random.Generator, count: int) -> Setting:
    """Each validation label is the shares of so many votes."""
    x = linear(1000, rng)[0]
    shares = rng.multinomial(count, linear_truth(x.astype(float))) / count
    return Setting(linear(2000, rng), (x, shares), linear(_FRESH, rng))


def smoothed(rng: np.random.Generator, share: float) -> Setting:
    """The validation labels went through label smoothing."""
    x, y = linear(1000, rng)
    labels = (1 - share) * np.eye(_CLASSES)[y] + share / _CLASSES
    return Setting(linear(2000, rng), (x, labels), linear(_FRESH, rng))


def _each(
    title: str, make: Callable[..., Setting], strengths: list[Any], **options: Any
) -> dict[str, Callable[[np.random.Generator], Setting]]:
    def at(strength: Any, rng: np.random.Generator) -> Setting:
        return make(rng, strength, **options)

    return {title.format(strength): functools.partial(at, strength) for strength in strengths}


MISTAKES = {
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
