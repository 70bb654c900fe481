"""Whether the classes are as common in held-out data as they will be in use."""

import numpy as np
from scipy import sparse, special

from keras_pcs.data.checks.groups import Grouping
from keras_pcs.data.checks.survey import Classes, Survey

# What wrong shares may add to the NLL of a model that knows nothing but the shares.
_TOLERATED = 0.05
_FALSE_ALARM_RATE = 1e-4
_NEARLY_EVEN = 0.4  # Of an even share. Resampling seldom stops below it.


def shares_of(classes: Classes, size: int, *, weighted: bool = True) -> np.ndarray:
    """Returns the share of each of `size` classes."""
    totals = np.bincount(
        classes.numbers, classes.weights if weighted else classes.weights > 0, size
    )
    return totals / totals.sum()


def check_shares(held: Classes, survey: Survey, size: int, grouping: Grouping, name: str) -> None:
    """Refuses shares that differ from the training data's, unless those look rebalanced.

    Args:
        held: The held-out labels.
        survey: The training data.
        size: The number of classes.
        grouping: The held-out samples' groups.
        name: Their argument.
    """
    training = survey.classes
    if not (held.plain and training.plain and training.weights.any()):
        return
    raised = _may_be_raised(held, survey, size)
    count = 1 / (1 / _worth(held, grouping) + 1 / np.count_nonzero(training.weights))
    # Sample weights may restore the true shares, or may stand in for class weights.
    is_weighted = np.ptp(held.weights[held.weights > 0]) > 0
    readings = [
        (shares_of(held, size, weighted=weighted), shares_of(training, size, weighted=weighted))
        for weighted in (False, True)[: 1 + is_weighted]
    ]
    if all(_disagree(*reading, raised, count) for reading in readings):
        found, known = readings[-1]
        worst = np.argmax(special.kl_div(known, found + 0.5 / count))
        worst = worst if found[worst] < known[worst] / 2 else np.argmax(found - known)
        raise ValueError(
            f"Class {worst} is {found[worst]:.1%} of `{name}` and {known[worst]:.1%} of "
            "`train_data`. The calibration follows how common each class is, so say which is like "
            'the data that the model will meet: pass `class_shares="training"` if the first were '
            'balanced by hand, `class_shares="validation"` if they are as they come, or the true '
            "shares. If the samples were sorted by class, shuffle them before you split them."
        )


def _worth(held: Classes, grouping: Grouping) -> float:
    """Returns how many independent samples would show the shares as surely as these groups do."""
    count, units = len(held.numbers), grouping.units
    if units is None:
        return count / grouping.redundancy
    classes, sizes = np.unique(held.numbers, return_inverse=True)[1], np.bincount(units)
    cells, shares = (
        sparse.csr_array((np.ones(count), (units, classes))),
        np.bincount(classes) / count,
    )
    # The squares of each group's counts less the expected ones, over what independence gives.
    scatter = cells.power(2).sum(axis=0) @ (1 / shares) - sizes @ sizes
    usual = (len(shares) - 1) * count * (1 - 1 / len(sizes))
    effect = scatter / usual if usual else count
    return max(count / max(effect, 1), len(sizes)) / grouping.redundancy


def _may_be_raised(held: Classes, training: Survey, size: int) -> np.ndarray:
    """Tells for each class whether resampling could explain its share of the training data.

    It then has more copies than another class has, or else it is common, and not missing elsewhere.
    """
    numbers = training.classes.numbers
    counts = np.bincount(numbers, minlength=size)
    firsts = np.unique(training.inputs + numbers.astype("uint64"), return_index=True)[1]
    distinct = np.bincount(numbers[firsts], minlength=size) / np.maximum(counts, 1)
    is_common = counts > _NEARLY_EVEN * counts[counts > 0].mean()
    return (distinct < 0.75 * distinct.max()) | (is_common & (shares_of(held, size) > 0))


def _disagree(found: np.ndarray, known: np.ndarray, raised: np.ndarray, count: float) -> bool:
    """Resampling for training moves each share from the true one towards an even one."""
    present = (found + known) > 0
    prior = 0.5 / count  # A class that is merely unseen is not impossible.
    found, known = ((x[present] + prior) / (x[present] + prior).sum() for x in (found, known))
    even = 1 / len(found)
    explained = np.clip(known, np.minimum(found, even), np.maximum(found, even * raised[present]))
    cost = special.rel_entr(known, explained / explained.sum()).sum()
    surprise = 2 * count * special.rel_entr(found, known).sum()
    chance = (len(found) - 1) / (2 * count)
    is_clear = surprise > special.chdtri(len(found) - 1, _FALSE_ALARM_RATE)
    return bool(is_clear and cost > _TOLERATED * special.entr(known).sum() + chance / 2)
