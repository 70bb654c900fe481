"""How common each class is: as the user says, or as predictions of unlabelled inputs show."""

import warnings
from typing import Any

import numpy as np
from scipy import optimize

from keras_pcs.scoring.inputs import SUM_TOLERANCE, read_numbers

_WIDEST_MARGIN = 0.1


def read_shares(given: Any, name: str, classes: list[Any]) -> np.ndarray:
    """Returns each class's share, from shares, counts, or the second class's share of two."""
    if hasattr(given, "keys"):  # `value_counts` orders a Series by frequency, and not by class.
        given = dict(given.items())
        if set(given) != set(classes):
            raise ValueError(
                f"`{name}` has the keys {list(given)}. Expected one for each class, {classes}, or "
                "a list in the order of the model's outputs."
            )
        given = [given[label] for label in classes]
    values, _ = read_numbers(given, name)
    if values.ndim == 0 and len(classes) == 2:
        if not 0 < values < 1:
            raise ValueError(
                f"`{name}` is {given}. Expected a share between 0 and 1, such as 0.1 for 10%."
            )
        return np.array([1 - values, values])
    if values.shape != (len(classes),):
        raise ValueError(
            f"`{name}` has shape {values.shape}, and the model has {len(classes)} classes. Pass a "
            "share or a count for each class, such as `np.bincount(y)`."
        )
    are_counts = (values == values.round()).all() and values.any()
    if values.min() < 0 or not (are_counts or abs(values.sum() - 1) <= SUM_TOLERANCE):
        raise ValueError(
            f"`{name}` is {values.tolist()}. Expected shares that sum to 1, or whole counts, and "
            "none below 0."
        )
    return values / values.sum()


def estimate_shares(probabilities: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Returns the shares under which the inputs behind these predictions are most likely.

    With shares `q`, an input's likelihood is proportional to `(probabilities / old) @ q`. One more
    sample for each class, spread as `old` is, keeps a class that the inputs lack from vanishing.

    Warns:
        UserWarning: If the 95% margin of a share is over ten points.
    """
    ratios, extra = probabilities / old, len(old) * old
    total = len(ratios) + extra.sum()

    # The last term holds the sum of the shares at 1. Square roots even out the curvature.
    def loss(roots: np.ndarray) -> tuple[float, np.ndarray]:
        shares = roots**2
        mixed = ratios @ shares
        value = shares.sum() - (np.log(mixed).sum() + extra @ np.log(shares)) / total
        return value, 2 * roots * (1 - (ratios.T @ (1 / mixed) + extra / shares) / total)

    bounds = optimize.Bounds(np.sqrt(extra / total), 1)
    tight = {"ftol": 1e-14, "gtol": 1e-9}
    shares = optimize.minimize(loss, np.sqrt(old), jac=True, bounds=bounds, options=tight).x ** 2
    shares /= shares.sum()

    posteriors = ratios * shares / (ratios @ shares)[:, None]
    information = posteriors.T @ posteriors + np.diag(extra)
    variances = shares**2 * (np.linalg.inv(information).diagonal() - 1 / total)
    if (margin := 1.96 * np.sqrt(variances.max())) > _WIDEST_MARGIN:
        worst = variances.argmax()
        warnings.warn(
            f"These {len(ratios):,} inputs say little about the prevalence: the share of class "
            f"{worst} is {shares[worst]:.0%}, give or take {100 * margin:.0f} points. Pass more "
            "inputs, or pass `new` if you know it.",
            stacklevel=3,
        )
    return shares
