"""Dividing samples so that no unit, such as a patient, is on both sides."""

import numpy as np


def number_units(units: np.ndarray | None, count: int) -> np.ndarray:
    """Numbers the units of `count` rows from 0, without gaps. `None` gives each row its own."""
    return np.arange(count) if units is None else np.unique(units, return_inverse=True)[1]


def stratified(
    labels: np.ndarray, units: np.ndarray | None, fraction: float, seed: int
) -> np.ndarray:
    """Returns a mask that selects `fraction` of the units, and of each class as nearly."""
    places = _places(labels, units, seed)
    return np.floor((places + 1) * fraction + 0.5) > np.floor(places * fraction + 0.5)


def folds(labels: np.ndarray, units: np.ndarray | None, count: int, seed: int) -> np.ndarray:
    """Returns each row's fold, from 0 to `count - 1`. Every class is spread over them evenly."""
    return _places(labels, units, seed) % count


def _places(labels: np.ndarray, units: np.ndarray | None, seed: int) -> np.ndarray:
    """Returns the place of each row's unit, in a random order within each class.

    A unit with several classes counts as its rarest, which is the one that a split could lose.
    """
    numbers = number_units(units, len(labels))
    classes = np.empty(numbers.max() + 1, int)
    rarest_last = np.argsort(-np.bincount(labels)[labels], kind="stable")
    classes[numbers[rarest_last]] = labels[rarest_last]
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    return np.argsort(shuffled[np.argsort(classes[shuffled], kind="stable")])[numbers]
