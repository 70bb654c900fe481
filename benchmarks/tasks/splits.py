"""A task's data, as seeded, disjoint splits."""

import dataclasses
import os
from pathlib import Path

import numpy as np

Pair = tuple[np.ndarray, np.ndarray]

VALIDATION_SIZE = 2000  # Of the small tasks.
# From this seed on, runs are for tuning. Spare samples then stand in for the test set.
FIRST_TUNING_SEED = 100


@dataclasses.dataclass(frozen=True)
class Splits:
    """Inputs and labels. Nothing is chosen on `test` or `spare`.

    Attributes:
        groups: The group of each validation sample.
        spare: Samples that are like the validation data, where the test data are not.
    """

    train: Pair
    validation: Pair
    test: Pair
    groups: np.ndarray | None = None
    spare: Pair | None = None


def located(variable: str) -> Path:
    """Returns the file or folder of a data set, from an environment variable."""
    if variable not in os.environ:
        raise SystemExit(f"Set {variable}, as docs/benchmarks-method.md describes.")
    return Path(os.environ[variable])


def divide(count: int, train: int, validation: int, seed: int) -> list[np.ndarray]:
    """Returns the positions of the training, the validation and the spare samples.

    The training samples are the same at every seed, so that the seeds' runs make an ensemble.
    """
    first, others = np.split(np.random.default_rng(0).permutation(count), [train])
    return [first, *np.split(np.random.default_rng(seed).permutation(others), [validation])]


def divided(pool: Pair, test: Pair, train_size: int, validation_size: int, seed: int) -> Splits:
    """Returns the splits that `divide` makes of a pool."""
    x, y = pool
    train, validation, spare = divide(len(y), train_size, validation_size, seed)
    if seed >= FIRST_TUNING_SEED:
        test = x[spare[:60_000]], y[spare[:60_000]]
    return Splits((x[train], y[train]), (x[validation], y[validation]), test)


def thinned(data: Pair, marked: np.ndarray, share: float, seed: int) -> Pair:
    """Drops random samples of one kind, until the marked classes have this share."""
    inside = np.isin(data[1], marked)
    total = min(inside.sum() / share, (~inside).sum() / (1 - share))
    order = np.random.default_rng(seed).permutation(len(inside))
    kinds = [(inside, share), (~inside, 1 - share)]
    rows = np.sort(np.hstack([order[kind[order]][: round(total * part)] for kind, part in kinds]))
    return data[0][rows], data[1][rows]
