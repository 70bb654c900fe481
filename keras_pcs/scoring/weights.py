"""Reading sample weights, and telling counts of observations from measures of importance."""

from typing import Any

import numpy as np

from keras_pcs.models.heads.kinds import Kind
from keras_pcs.scoring.inputs import read_numbers

_MOST_COPIES = 50_000  # In all. More observations would hardly change a calibration.


def read_weights(given: Any, shape: tuple[int, ...], kind: Kind, width: int) -> np.ndarray:
    """Returns weights or a mask in a form that broadcasts to `(samples, positions, width)`.

    Args:
        given: One for each sample, position or label.
        shape: The number of samples, and then the positions' axes.
        kind: The output's layout.
        width: How many decisions a position has.
    """
    weights, _ = read_numbers(given, "sample_weight")
    if weights.size and weights.min() < 0:
        raise ValueError(
            f"`sample_weight` holds the negative weight {weights.min():g}. Expected weights of "
            "0 or more. A weight of 0 leaves a sample or a position out."
        )
    if weights.ndim == len(shape) + 1 and kind.axis == 1 and weights.shape[2:] == shape[1:]:
        weights = np.moveaxis(weights, 1, -1)
    full: Any = weights.reshape(weights.shape + (1,) * (len(shape) + 1 - weights.ndim))
    sizes = zip(full.shape[1:], (*shape[1:], width), strict=False)
    fits = full.ndim == len(shape) + 1 and all(size in (1, wanted) for size, wanted in sizes)
    if not fits or len(full) != shape[0]:
        finest = (*shape, width) if width > 1 else shape
        raise ValueError(
            f"`sample_weight` has shape {weights.shape}. Expected {shape[:1]} for one for each "
            f"sample{f', or {finest} for one for each label' * (len(finest) > 1)}."
        )
    return np.broadcast_to(full, (*shape, full.shape[-1])).reshape(shape[0], -1, full.shape[-1])


def require_weight(weights: np.ndarray) -> None:
    """Refuses data in which nothing counts."""
    if not weights.any():
        raise ValueError(
            "Every label is ignored or masked, or `sample_weight` is zero for every sample, so "
            "nothing is left to score."
        )


def may_be_counts(weights: np.ndarray) -> bool:
    """Tells whether weights are whole numbers, and not all 0 or 1.

    The last axis has a soft label's parts, whose shares may have been rounded to a few decimals.
    """
    totals = weights.sum(axis=-1, keepdims=True)
    if weights.max() <= 1.5 or not np.allclose(totals, totals.round(), 1e-5, 1e-3):
        return False
    shares = weights / np.maximum(totals, 1)
    is_rounded = np.allclose(shares, shares.round(4), 0, 1e-6)
    return bool(
        (np.abs(weights - weights.round()) < 1e-3 + totals * (0.005 if is_rounded else 1e-5)).all()
    )


def count_copies(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """Returns how many rows stand for each sample, if the data are a table of counts.

    Such a table lists an input once for each label that it was seen with. Whole weights alone prove
    nothing: those of a survey or of a class add no evidence.

    Args:
        inputs: A number for each sample, the same for equal inputs.
        labels: Its classes, `(samples, alternatives)`.
        weights: Their weights.
    """
    counted = weights > 0
    cells = np.unique(inputs, return_inverse=True)[1][np.nonzero(counted)[0]]
    pairs = np.unique(np.column_stack([cells, labels[counted]]), axis=0)
    has_several = np.bincount(pairs[:, 0]) > 1
    repeated = len(cells) - len(pairs)
    if has_several.sum() < max(2, 10 * repeated):
        return None
    if np.average(has_several[cells], weights=weights[counted]) < 0.25:
        return None
    counts = weights.sum(axis=1).round()
    return np.ceil(counts * min(_MOST_COPIES / counts.sum(), 1)).astype(int).clip(1)
