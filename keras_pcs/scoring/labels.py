"""Reading the labels and weights of any kind of output, as a row of decisions for each sample."""

from typing import Any

import numpy as np

from keras_pcs.models.kinds import Kind
from keras_pcs.scoring import inputs
from keras_pcs.scoring.predictions import class_labels

# Smoothed labels and the edges of resized masks lie between 0 and 1, but few near the middle.
_MOST_UNDECIDED = 0.25


def read_targets(
    y_true: Any, kind: Kind, units: int, sample_weight: Any = None, mask: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each decision's class and weight, both as `(samples, decisions)`.

    Whatever is masked, ignored or of weight 0 may hold any number, and gets class 0 and weight 0.

    Args:
        y_true: The labels.
        kind: The output's layout.
        units: Its number of units.
        sample_weight: One for each sample, position or label.
        mask: The output's Keras mask.
    """
    values, _ = inputs.read_numbers(y_true, "y_true")
    cells, positions = _cells(values, kind, units)
    shape = cells.shape if kind.multi_label else (*cells.shape[:2], 1)
    weights = np.ones(shape)
    for given in (sample_weight, mask):
        if given is not None:
            weights *= _weights(given, (len(values), *positions), kind, shape[2])
    if kind.ignore_label is not None:
        weights *= ~_ignored(cells, kind)
    if kind.rank and not kind.multi_label and cells.shape[2] > 1:
        weights *= cells.any(axis=2, keepdims=True)  # One-hot coding turns a void label to zeros.
    labels, counted = np.zeros(shape, np.int64), weights > 0
    if kind.multi_label or (kind.rank and units == 1):
        labels[counted] = _yes_or_no(cells[counted], kind)
    elif counted.any():
        labels[counted] = _classes(cells[counted[..., 0]], kind, units)
    return labels.reshape(len(values), -1), weights.reshape(len(values), -1)


def is_one_hot(y_true: Any, kind: Kind, units: int) -> bool:
    """Tells whether labels have an entry for each unit, and are not class indices."""
    return _cells(np.asarray(y_true)[:1], kind, units)[0].shape[2] > 1


def _cells(values: np.ndarray, kind: Kind, units: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """Returns labels as `(samples, positions, 1 or units)`, and the positions' shape."""
    widths = (units,) if kind.multi_label else (1, max(units, 2 * kind.is_plain))
    if values.ndim == kind.rank + 1 and not kind.multi_label:
        return values.reshape(len(values), -1, 1), values.shape[1:]
    if values.ndim == kind.rank + 2:
        if kind.axis == 1 and values.shape[1] in widths:
            return kind.cells(values), values.shape[2:]
        if values.shape[-1] in (widths if kind.axis != 1 else {1} & {*widths}):
            return Kind().cells(values), values.shape[1:-1]
    axes = [[], ["tokens"], ["height", "width"], ["depth", "height", "width"]]
    places = axes[kind.rank] if kind.rank < len(axes) else ["..."]
    rows = ", ".join(
        ["samples", *([str(units), *places] if kind.axis == 1 else [*places, str(units)])]
    )
    if kind.multi_label:
        wanted = f"multi-label, with {units} labels. Pass a 0 or 1 for each, of shape ({rows})"
    else:
        wanted = (
            f"of {max(units, 2)} classes. Pass class indices of shape "
            f"({', '.join(['samples', *places])}), or one-hot rows of shape ({rows})"
        )
    raise ValueError(f"`y_true` has shape {values.shape}, but the predictions are {wanted}.")


def _weights(given: Any, shape: tuple[int, ...], kind: Kind, width: int) -> np.ndarray:
    """Returns weights that broadcast to `(samples, positions, width)`."""
    weights, _ = inputs.read_numbers(given, "sample_weight")
    if weights.size and weights.min() < 0:
        raise ValueError(
            f"`sample_weight` holds the negative weight {weights.min():g}. Expected weights of "
            "0 or more. Give a position the weight 0 to leave it out."
        )
    if weights.ndim == len(shape) + 1 and kind.axis == 1 and weights.shape[2:] == shape[1:]:
        weights = np.moveaxis(weights, 1, -1)
    full: Any = weights.reshape(weights.shape + (1,) * (len(shape) + 1 - weights.ndim))
    sizes = zip(full.shape[1:], (*shape[1:], width), strict=False)
    fits = full.ndim == len(shape) + 1 and all(size in (1, wanted) for size, wanted in sizes)
    if not fits or len(full) != shape[0]:
        raise ValueError(
            f"`sample_weight` has shape {weights.shape}. Expected {shape[:1]} for one for each "
            f"sample, or {(*shape, width) if width > 1 else shape} for one for each label."
        )
    return np.broadcast_to(full, (*shape, full.shape[-1])).reshape(shape[0], -1, full.shape[-1])


def _ignored(cells: np.ndarray, kind: Kind) -> np.ndarray:
    if kind.multi_label or cells.shape[2] == 1:
        return cells == kind.ignore_label
    named = cells.argmax(axis=2, keepdims=True) == kind.ignore_label
    return named | (cells == kind.ignore_label).all(axis=2, keepdims=True)


def _yes_or_no(values: np.ndarray, kind: Kind) -> np.ndarray:
    if (outside := values[(values < 0) | (values > 1)]).size:
        raise ValueError(
            f"`y_true` holds {outside[0]:g}, and a sigmoid's labels are 0 or 1. If that marks what "
            f"is unknown, pass `ignore_label={outside[0]:g}`. Divide a mask of 0 and 255 by 255."
        )
    if np.count_nonzero(np.abs(values - 0.5) < 0.25) > _MOST_UNDECIDED * len(values):
        raise ValueError(
            "`y_true` holds many values near 0.5, which look like regression targets. Expected a 0 "
            f"or 1 for each {'label' if kind.multi_label else 'position'}."
        )
    return values > 0.5


def _classes(rows: np.ndarray, kind: Kind, units: int) -> np.ndarray:
    if kind.rank and rows.shape[1] == 1:
        strange = np.unique(rows[(rows < 0) | (rows >= units)])
        if len(strange) == 1 and strange[0].is_integer():
            raise ValueError(
                f"`y_true` holds the label {strange[0]:.0f}, and the classes are 0 to {units - 1}. "
                f"If it marks padding or void, pass `ignore_label={strange[0]:.0f}`."
            )
    return class_labels(rows, units)
