"""Reading the labels of any kind of output.

A sample holds one or more decisions. The label of each is a few alternative classes with a weight
for each, so a soft label scores as the votes that it stands for would.
"""

from typing import Any, NamedTuple

import numpy as np

from keras_pcs.models.heads.kinds import Kind
from keras_pcs.scoring import inputs
from keras_pcs.scoring.weights import read_weights

# Each alternative takes a row of logits. Beyond so many logits, the least likely are sampled.
_MOST_LOGITS = 2**23
# Votes differ between samples. So many labels that all give away the same share were smoothed.
_FEWEST_SMOOTHED, _MOST_SMOOTHING = 20, 0.2


class Labels(NamedTuple):
    """Classes and their weights, both as `(samples, decisions, alternatives)`.

    The likeliest class comes first, and hard labels have no other.
    """

    classes: np.ndarray
    weights: np.ndarray

    @property
    def is_soft(self) -> bool:
        """Whether some label is a distribution."""
        return self.classes.shape[2] > 1

    def drawn(self, rng: np.random.Generator) -> np.ndarray:
        """Returns one class for each decision, which of a soft label is drawn by its share."""
        ends = self.weights.cumsum(axis=2)
        chosen = (ends < rng.random((*ends.shape[:2], 1)) * ends[..., -1:]).sum(2, keepdims=True)
        return np.take_along_axis(self.classes, chosen, axis=2)[..., 0]


def read_labels(
    y_true: Any,
    kind: Kind,
    units: int,
    sample_weight: Any = None,
    mask: np.ndarray | None = None,
    *,
    literal: bool = False,
) -> Labels:
    """Checks and converts labels.

    Whatever is masked, ignored or of weight 0 may hold any number, and gets class 0 and weight 0.

    Args:
        y_true: The labels.
        kind: The output's layout.
        units: Its number of units.
        sample_weight: One for each sample, position or label.
        mask: The output's Keras mask.
        literal: Whether label smoothing stays. A model that is fitted to it is too unsure.
    """
    values, _ = inputs.read_numbers(y_true, "y_true")
    cells, positions = _cells(values, kind, units)
    shape = cells.shape if kind.multi_label else (*cells.shape[:2], 1)
    weights = np.ones(shape)
    for given in (sample_weight, mask):
        if given is not None:
            weights *= read_weights(given, (len(values), *positions), kind, shape[2])
    if kind.ignore_label is not None:
        weights *= ~_ignored(cells, kind)
    if kind.rank and not kind.multi_label and cells.shape[2] > 1:
        weights *= cells.any(axis=2, keepdims=True)  # One-hot coding turns a void label to zeros.
    weights = weights.reshape(len(values), -1)
    counted = weights > 0
    rows = cells.reshape(*weights.shape, -1)[counted]

    if rows.shape[1] > 1:
        classes, shares = _alternatives(_distributions(rows), literal)
    elif (kind.multi_label or units <= 2) and (rows % 1).any():
        _require_shares(rows)
        classes, shares = _alternatives(np.hstack([1 - rows, rows]), literal)
    else:
        _require_indices(rows, kind, units)
        classes, shares = rows, np.ones((1, 1))
    full = (*weights.shape, classes.shape[1])
    labels = Labels(np.zeros(full, np.int64), np.zeros(full))
    labels.classes[counted], labels.weights[counted] = classes, weights[counted][:, None] * shares
    return labels


def is_one_hot(y_true: Any, kind: Kind, units: int) -> bool:
    """Tells whether labels have an entry for each unit, and are not class indices."""
    return _cells(np.asarray(y_true)[:1], kind, units)[0].shape[2] > 1


def label_places(y_true: np.ndarray, kind: Kind) -> tuple[int, ...]:
    """Returns the shape of one sample's positions in a batch of labels."""
    is_first = kind.axis == 1 and y_true.ndim > kind.rank + 1 and y_true.shape[-1] > 1
    return y_true.shape[2:] if is_first else y_true.shape[1 : kind.rank + 1]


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
    width = str(max(widths))
    rows = ", ".join(["samples", *([width, *places] if kind.axis == 1 else [*places, width])])
    if kind.multi_label:
        wanted = f"multi-label, with {units} labels. Pass a 0 or 1 for each, of shape ({rows})"
    else:
        wanted = (
            f"of {max(units, 2)} classes. Pass class indices of shape "
            f"({', '.join(['samples', *places])}), or one-hot rows of shape ({rows})"
        )
    raise ValueError(f"`y_true` has shape {values.shape}, but the predictions are {wanted}.")


def _ignored(cells: np.ndarray, kind: Kind) -> np.ndarray:
    if kind.multi_label or cells.shape[2] == 1:
        return cells == kind.ignore_label
    named = cells.argmax(axis=2, keepdims=True) == kind.ignore_label
    return named | (cells == kind.ignore_label).all(axis=2, keepdims=True)


def _alternatives(shares: np.ndarray, literal: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns each distribution's classes from the likeliest down, and their shares."""
    first = shares.argmax(axis=1)[:, None]
    count = int(np.count_nonzero(shares, axis=1).max(initial=1))
    if count == 1 or (not literal and _is_smoothed(shares, first)):
        return first, np.ones((1, 1))
    most = max(_MOST_LOGITS // shares.size, 2)
    order = np.argsort(-shares, axis=1, kind="stable")[:, :count]
    ranked = np.take_along_axis(shares, order, axis=1)
    if count > most:  # One class, drawn by its share, stands for all the others without bias.
        rest = ranked[:, most - 1 :].cumsum(axis=1)
        drawn = (rest < np.random.default_rng(0).random((len(rest), 1)) * rest[:, -1:]).sum(axis=1)
        order[:, most - 1] = order[np.arange(len(order)), most - 1 + drawn]
        ranked[:, most - 1] = rest[:, -1]
    return order[:, :most], ranked[:, :most]


def _is_smoothed(shares: np.ndarray, first: np.ndarray) -> bool:
    least, count = shares.min(), shares.shape[1]
    if len(shares) < _FEWEST_SMOOTHED or least * count > _MOST_SMOOTHING + 1e-6:
        return False
    even = np.allclose(shares.max(axis=1), 1 - least * (count - 1), atol=1e-3)
    return even and bool(np.ptp(first))


def _distributions(rows: np.ndarray) -> np.ndarray:
    sums = rows.sum(axis=1, keepdims=True)
    valid = (np.abs(sums[:, 0] - 1) <= inputs.SUM_TOLERANCE) & (rows >= 0).all(axis=1)
    if valid.all():
        return rows / sums
    first = valid.argmin()
    shown = f"row {first} is {np.array2string(rows[first], precision=3, threshold=10)}"
    if ((rows >= 0) & (rows <= 1)).all():
        raise ValueError(
            f"`y_true` looks like multi-label targets: {shown}. If each class has a sigmoid of "
            "its own, pass `multi_label=True`. A softmax needs shares that sum to 1."
        )
    raise ValueError(
        f"`y_true` looks like regression targets, which are not supported: {shown}. Expected "
        "shares that sum to 1. If these are counts of votes, divide each row by its sum."
    )


def _require_shares(values: np.ndarray) -> None:
    if (outside := values[(values < 0) | (values > 1)]).size:
        if (fractional := outside[outside % 1 != 0]).size:
            raise _regression(fractional[0])
        raise ValueError(
            f"`y_true` holds {outside[0]:g}, and a sigmoid's labels are from 0 to 1. If that marks "
            f"what is unknown, pass `ignore_label={outside[0]:g}`. Divide a mask of 0 and 255 by "
            "255."
        )


def _require_indices(indices: np.ndarray, kind: Kind, units: int) -> None:
    if kind.multi_label or (kind.rank and units == 1):
        return _require_shares(indices)
    if (fractional := indices[indices % 1 != 0]).size:
        raise _regression(fractional[0])
    num_classes = max(units, 2)
    if not len(strange := np.unique(indices[(indices < 0) | (indices >= num_classes)])):
        return
    if kind.rank and len(strange) == 1:
        raise ValueError(
            f"`y_true` holds the label {strange[0]:.0f}, and the classes are 0 to {units - 1}. "
            f"If it marks padding or void, pass `ignore_label={strange[0]:.0f}`."
        )
    low, high = indices.min(), indices.max()
    if low >= 1 and high == num_classes:
        advice = "They look 1-based: subtract 1."
    elif num_classes == 2 and (np.abs(indices) == 1).all():
        advice = "Replace -1 with 0."
    else:
        advice = "Number the classes in the order of the model's outputs."
    raise ValueError(
        f"`y_true` has labels out of range, from {low:.0f} to {high:.0f}. Expected 0 to "
        f"{num_classes - 1}, as the predictions have {num_classes} classes. {advice}"
    )


def _regression(value: float) -> ValueError:
    return ValueError(
        f"`y_true` holds fractional values such as {value}, which look like regression targets. "
        "Pass the class of each sample, and check that labels and predictions are not swapped."
    )
