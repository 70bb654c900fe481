"""How common each class is: as the user says, or as predictions of unlabelled inputs show."""

from typing import Any

import numpy as np
from scipy import optimize

from keras_pcs.scoring.inputs import SUM_TOLERANCE, read_numbers

_WIDEST_MARGIN = 0.1
_DRIFT = 0.1  # Of a logit. Twice what a new month did to a model of flights that had no date.
_LEAST_EXPLAINED = 0.1  # Of the labels' variance, by the predictions.
_LEAST_CLEAR = (
    10  # Five sure inputs of a rare class give this much, and a factor of 2.4 either way.
)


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


def read_label_shares(given: Any, name: str, count: int) -> np.ndarray:
    """Returns the share of samples that have each label, or NaN for one that a dict omits."""
    shares, labels = np.full(count, np.nan), list(range(count))
    if hasattr(given, "keys"):
        given = dict(given.items())
        if not set(given) <= set(labels):
            raise ValueError(
                f"`{name}` has the keys {list(given)}. Expected labels from 0 to {count - 1}, or a "
                "list in the order of the model's outputs."
            )
        labels = [label for label in labels if label in given]
        given = [given[label] for label in labels]
    values, _ = read_numbers(given, name)
    if values.shape != (len(labels),) or ((values < 0) | (values > 1)).any():
        raise ValueError(
            f"`{name}` is {values.tolist()}, and the model has {count} labels. Pass the share of "
            "the samples that have each, from 0 to 1, such as `y.mean(axis=0)`."
        )
    shares[labels] = values
    return shares


def estimate_shares(
    probabilities: np.ndarray, old: np.ndarray, label: int | None = None
) -> np.ndarray:
    """Returns the shares under which the inputs behind these predictions are most likely.

    With shares `q`, an input's likelihood is proportional to `(probabilities / old) @ q`. One more
    sample for each class, spread as `old` is, keeps a class that the inputs lack from vanishing.

    Args:
        probabilities: A column for each class.
        old: The shares for which they are calibrated.
        label: The label, if the two classes are its no and its yes.

    Raises:
        ValueError: If the inputs do not show the shares.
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
    if doubt := _doubt(posteriors, shares, extra):
        of, new = ("", "") if label is None else (f" of label {label}", f"{{{label}: share}}")
        raise ValueError(
            f"These {len(ratios):,} inputs do not show the prevalence{of}: {doubt}. They are too "
            "few, the model tells the classes apart too weakly, or they are no mixture of the "
            f"classes as it knew them, as when a date has moved on. Pass `new={new}` if you know "
            "the prevalence, or label some of them and call `keras_pcs.calibrate`."
        )
    # That the inputs lack a rare class says little, unless many of it were to be expected.
    shares = np.maximum(shares, old / (1 + len(ratios) * old))
    return shares / shares.sum()


def _doubt(posteriors: np.ndarray, shares: np.ndarray, extra: np.ndarray) -> str | None:
    """Says why an estimate cannot be trusted.

    Predictions alone cannot tell a new prevalence from a change within the classes: some shares
    explain any mean prediction. So the estimate must be one that a small change would hardly move.
    """
    count, means = len(posteriors), posteriors.mean(axis=0)
    explained = posteriors.var(axis=0).sum()
    if explained < max(_LEAST_EXPLAINED * (1 - means @ means), _LEAST_CLEAR / count):
        top = shares.argmax()
        return f"{shares[top]:.1%} would be of class {top}, and too few stand out from the rest"
    total = count + extra.sum()
    # How many times the estimate magnifies an error in a class's logit.
    gains = total * shares * np.linalg.inv(posteriors.T @ posteriors + np.diag(extra)).diagonal()
    variances = shares * (gains - shares) / total
    margins = np.hypot(1.96 * np.sqrt(variances), _DRIFT * shares * (gains - 1))
    if margins[worst := margins.argmax()] > _WIDEST_MARGIN:
        return (
            f"{shares[worst]:.0%} would be of class {worst}, give or take "
            f"{100 * margins[worst]:.0f} points"
        )
    return None
