"""Whether the classes are as common in held-out data as they will be in use."""

import numpy as np
from scipy import special

from keras_pcs.data.checks.survey import Classes

# What wrong shares may add to the NLL of a model that knows nothing but the shares.
_TOLERATED = 0.05
_FALSE_ALARM_RATE = 1e-4


def shares_of(classes: Classes, size: int, *, weighted: bool = True) -> np.ndarray:
    """Returns the share of each of `size` classes."""
    totals = np.bincount(
        classes.numbers, classes.weights if weighted else classes.weights > 0, size
    )
    return totals / totals.sum()


def check_shares(held: Classes, training: Classes, size: int, units: float, name: str) -> None:
    """Refuses shares that differ from the training data's, unless those look rebalanced.

    Args:
        held: The held-out labels.
        training: The training labels.
        size: The number of classes.
        units: How many independent samples the held-out ones are worth.
        name: Their argument.
    """
    if not (held.plain and training.plain and training.weights.any()):
        return
    count = 1 / (1 / units + 1 / np.count_nonzero(training.weights))
    # Sample weights may restore the true shares, or may stand in for class weights.
    is_weighted = np.ptp(held.weights[held.weights > 0]) > 0
    readings = [
        (shares_of(held, size, weighted=weighted), shares_of(training, size, weighted=weighted))
        for weighted in (False, True)[: 1 + is_weighted]
    ]
    if all(_disagree(*reading, count) for reading in readings):
        found, known = readings[-1]
        worst = np.argmax(special.kl_div(found, np.maximum(known, 1e-9)))
        raise ValueError(
            f"Class {worst} is {found[worst]:.1%} of `{name}` and {known[worst]:.1%} of "
            "`train_data`. The calibration follows how common each class is, so say which is like "
            'the data that the model will meet: pass `class_shares="training"` if the first were '
            'balanced by hand, `class_shares="validation"` if they are as they come, or the true '
            "shares. If the samples were sorted by class, shuffle them before you split them."
        )


def _disagree(found: np.ndarray, known: np.ndarray, count: float) -> bool:
    """Resampling for training moves each share from the true one towards an even one."""
    present = (found + known) > 0
    prior = 0.5 / count  # A class that is merely unseen is not impossible.
    found, known = ((x[present] + prior) / (x[present] + prior).sum() for x in (found, known))
    even = 1 / len(found)
    explained = np.clip(known, np.minimum(found, even), np.maximum(found, even))
    cost = special.rel_entr(known, explained / explained.sum()).sum()
    surprise = 2 * count * special.rel_entr(found, known).sum()
    chance = (len(found) - 1) / (2 * count)
    is_clear = surprise > special.chdtri(len(found) - 1, _FALSE_ALARM_RATE)
    return bool(is_clear and cost > _TOLERATED * special.entr(known).sum() + chance / 2)
