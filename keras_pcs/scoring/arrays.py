"""Reading the arrays of labels and outputs that users pass, whatever kind of output they are of."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from keras_pcs.models.heads.kinds import Kind, check_ignore_label, read_layout, with_crowding
from keras_pcs.scoring import inputs
from keras_pcs.scoring.labels import Labels, read_labels
from keras_pcs.scoring.origins import Origin, Part
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.weights import count_copies, may_be_counts, require_weight


def read_predictions(
    y_true: Any,
    y_pred: Any,
    from_logits: bool,
    sample_weight: Any = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
    axis: int | None = -1,
    *,
    literal: bool = True,
) -> Predictions:
    """Checks and converts labels and outputs. `expected_calibration_error` has the arguments.

    A score takes them literally. For a fit, label smoothing is undone and counts become rows.
    """
    check_ignore_label(ignore_label)
    outputs, dtype = inputs.read_numbers(y_pred, "y_pred")
    inputs.require_samples(outputs)
    values, _ = inputs.read_numbers(y_true, "y_true")
    if values.ndim and len(values) != len(outputs):
        raise ValueError(
            f"`y_true` and `y_pred` have unequal lengths: {len(values)} labels and "
            f"{len(outputs)} predictions. Pass one label for each prediction."
        )
    kind = dataclasses.replace(
        layout_of(values.shape, outputs.shape, axis), ignore_label=ignore_label
    )
    if (units := kind.units(outputs.shape)) > 1:
        if multi_label is None and values.shape == outputs.shape:
            multi_label = _is_multi_label(values, None if from_logits else outputs, kind)
        kind = dataclasses.replace(kind, multi_label=bool(multi_label))

    labels = read_labels(values, kind, units, sample_weight, literal=literal)
    rows = kind.cells(outputs).reshape(len(outputs), -1, 1 if kind.multi_label else units)
    if labels.classes.shape[:2] != rows.shape[:2]:
        raise ValueError(
            f"`y_true` has shape {values.shape}, and `y_pred` {outputs.shape}. Pass one label for "
            "each prediction. If the classes come before the positions, pass `axis=1`."
        )
    require_weight(labels.weights)
    if labels.is_soft and np.ptp(outputs) and np.isin(outputs, (0, 1)).all():
        raise ValueError(
            "`y_true` holds fractions and `y_pred` only 0 and 1, so they look swapped. Pass the "
            "labels first."
        )
    if kind.is_plain and not literal and may_be_counts(labels.weights):
        rows, labels = _copied(rows, labels)
    if kind == Kind() and not labels.is_soft:
        classes, weights = (array[:, 0, 0] for array in labels)
        return Predictions.of_outputs(rows[:, 0], dtype, classes, weights, from_logits)

    samples, places, _ = kept = np.nonzero(labels.weights)
    classes, weights = (array[kept] for array in labels)
    p = Predictions.of_outputs(rows[samples, places], dtype, classes, weights, from_logits)
    if kind.multi_label:
        every = _logits(rows.reshape(-1, 1), dtype, from_logits)
        crowded = with_crowding(every, units).reshape(*rows.shape[:2], 2)
        vars(p)["logits"] = crowded[samples, places]
    columns = places % units if kind.multi_label else np.zeros_like(places)
    origin = Origin((Part.of("", kind, units),), samples, 0 * places, columns)
    vars(p).update(units=samples, origin=origin)
    return p


def mapped_probabilities(
    y_pred: Any,
    from_logits: bool,
    axis: int | None,
    num_labels: int | None,
    change: Callable[[np.ndarray, np.ndarray | None], np.ndarray],
) -> np.ndarray:
    """Returns the probabilities of outputs whose logits are changed, in the outputs' shape.

    Args:
        y_pred: The outputs.
        from_logits: Whether they are logits.
        axis: Where their classes are.
        num_labels: How many labels they must have, if they are multi-label.
        change: Maps the `logits` and any `columns` of `Predictions` to other logits.
    """
    values, dtype = inputs.read_numbers(y_pred, "y_pred")
    inputs.require_samples(values)
    kind = read_layout(values.shape, axis)
    units, columns = kind.units(values.shape), None
    rows = kind.cells(values).reshape(-1, units)
    if num_labels is not None:
        if units != num_labels:
            raise ValueError(
                f"The calibration is for {num_labels} labels, but the predictions have {units}. "
                "Fit it to this model's predictions."
            )
        rows, columns = rows.reshape(-1, 1), np.arange(rows.size) % units
    # A masked softmax gives padding no probability at all, and it stays so.
    may_pad = kind.rank > 0 and rows.shape[1] > 1 and not from_logits
    padding = (rows == 0).all(axis=1, keepdims=True) & may_pad
    logits = _logits(np.where(padding, 1 / rows.shape[1], rows), dtype, from_logits)
    logits = logits if columns is None else with_crowding(logits, units)
    probabilities = np.where(padding, 0, special.softmax(change(logits, columns), axis=1))
    return kind.shaped(probabilities[:, -rows.shape[1] :], values.shape)


def class_probabilities(outputs: np.ndarray, from_logits: bool, multi_label: bool) -> np.ndarray:
    """Returns a column for each class, also of one sigmoid, or else for each label."""
    rows = outputs.reshape(-1, 1) if multi_label else outputs
    logits = read_predictions(np.zeros(len(rows)), rows, from_logits).logits
    shares = special.softmax(logits, axis=1)
    return shares[:, 1].reshape(outputs.shape) if multi_label else shares


def layout_of(y_true: tuple[int, ...], y_pred: tuple[int, ...], axis: int | None) -> Kind:
    """Returns the kind that these shapes show. Only a sigmoid has fewer axes than its labels."""
    return read_layout(y_pred, None if len(y_true) > len(y_pred) > 1 else axis)


def _logits(rows: np.ndarray, dtype: str, from_logits: bool) -> np.ndarray:
    """Reads outputs that have no labels."""
    blank = np.zeros(len(rows), np.int64)
    return Predictions.of_outputs(rows, dtype, blank, blank + 1.0, from_logits).logits


def _copied(rows: np.ndarray, labels: Labels) -> tuple[np.ndarray, Labels]:
    """Spells out a table of counts. Equal predictions stand for equal inputs."""
    cells = np.unique(rows[:, 0], axis=0, return_inverse=True)[1].reshape(-1)
    copies = count_copies(cells, labels.classes[:, 0], labels.weights[:, 0])
    if copies is None:
        return rows, labels
    own = np.repeat(np.arange(len(rows)), copies)
    return rows[own], Labels(labels.classes[own], labels.weights[own] / copies[own, None, None])


def _is_multi_label(labels: np.ndarray, probabilities: np.ndarray | None, kind: Kind) -> bool:
    """Says yes only on evidence. What is unclear is then refused, as labels of one class."""
    cells = kind.cells(labels)
    if probabilities is None:
        return bool(((cells > 0.5).sum(axis=2) > 1).any())
    label_sums, sums = cells.sum(axis=2), kind.cells(probabilities).sum(axis=2)
    one_each = np.abs(label_sums - 1) <= inputs.SUM_TOLERANCE
    unnormalised = np.abs(sums[sums > 0] - 1) > inputs.SUM_TOLERANCE
    return bool(unnormalised.any() and not one_each.all())
