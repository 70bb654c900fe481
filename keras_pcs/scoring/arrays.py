"""Reading the arrays that users pass to the metrics, whatever kind of output they are of."""

import dataclasses
from typing import Any

import numpy as np

from keras_pcs.models.kinds import Kind, read_layout, with_crowding
from keras_pcs.models.recognising import check_ignore_label
from keras_pcs.scoring import inputs
from keras_pcs.scoring.labels import read_targets
from keras_pcs.scoring.origins import Origin, Part
from keras_pcs.scoring.predictions import Predictions


def read_predictions(
    y_true: Any,
    y_pred: Any,
    from_logits: bool,
    sample_weight: Any = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
    axis: int | None = -1,
) -> Predictions:
    """Checks and converts labels and outputs. `expected_calibration_error` has the arguments."""
    check_ignore_label(ignore_label)
    outputs, dtype = inputs.read_numbers(y_pred, "y_pred")
    values, _ = inputs.read_numbers(y_true, "y_true")
    kind = read_layout(outputs.shape, None if values.ndim > outputs.ndim > 1 else axis)
    kind = dataclasses.replace(kind, ignore_label=ignore_label)
    if outputs.size and (units := kind.units(outputs.shape)) > 1:
        if multi_label is None and values.shape == outputs.shape:
            multi_label = _is_multi_label(values, None if from_logits else outputs, kind)
        kind = dataclasses.replace(kind, multi_label=bool(multi_label))
    if not outputs.size or not outputs.ndim or kind == Kind():
        given = y_pred if dtype != "float64" else outputs
        return Predictions.read(values, given, from_logits=from_logits, sample_weight=sample_weight)

    labels, weights = read_targets(values, kind, units, sample_weight)
    rows = kind.cells(outputs).reshape(len(outputs), -1, 1 if kind.multi_label else units)
    if labels.shape != rows.shape[:2]:
        raise ValueError(
            f"`y_true` has shape {values.shape}, and `y_pred` {outputs.shape}. Pass one label for "
            "each prediction. If the classes come before the positions, pass `axis=1`."
        )
    samples, places = np.nonzero(weights)
    if not len(samples):
        raise ValueError(
            "Every label is ignored or has a weight of 0, so nothing is left to score."
        )
    kept = samples, places
    p = Predictions.of_outputs(rows[kept], dtype, labels[kept], weights[kept], from_logits)
    if kind.multi_label:
        blank = np.zeros(labels.size, np.int64)
        every = Predictions.of_outputs(rows.reshape(-1, 1), dtype, blank, blank + 1.0, from_logits)
        vars(p)["logits"] = with_crowding(every.logits, units).reshape(*labels.shape, 2)[kept]
    if not kind.is_plain:
        part = Part("", max(units, 2), kind.multi_label, kind.rank > 0)
        columns = places % units if kind.multi_label else np.zeros_like(places)
        vars(p).update(units=samples, origin=Origin((part,), samples, 0 * places, columns))
    return p


def _is_multi_label(labels: np.ndarray, probabilities: np.ndarray | None, kind: Kind) -> bool:
    """Says yes only on evidence. What is unclear is then refused, as labels of one class."""
    cells = kind.cells(labels)
    if probabilities is None:
        return bool(((cells > 0.5).sum(axis=2) > 1).any())
    label_sums, sums = cells.sum(axis=2), kind.cells(probabilities).sum(axis=2)
    one_each = np.abs(label_sums - 1) <= inputs.SUM_TOLERANCE
    unnormalised = np.abs(sums[sums > 0] - 1) > inputs.SUM_TOLERANCE
    return bool(unnormalised.any() and not one_each.all())
