"""The ways to calibrate, by name."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.fit.families import family_of, warn_if_absent
from keras_pcs.calibration.fit.scaling import (
    check_method,
    each_output,
    fit_scaling,
    warn_if_at_bound,
)
from keras_pcs.calibration.fit.temperature import MIN_TEMPERATURE
from keras_pcs.calibration.fold import into_head
from keras_pcs.calibration.maps import Calibration, rescale, rescaled_logits
from keras_pcs.data.splitting import folds
from keras_pcs.models.heads.head import Head
from keras_pcs.models.weights import is_only_layers
from keras_pcs.scoring.arrays import layout_of, read_predictions
from keras_pcs.scoring.nll import spans
from keras_pcs.scoring.predictions import Predictions

# With this much data, a fit to two thirds is nearly as good as one to four fifths, and far cheaper.
_MANY_ROWS = 8000
_MANY_LOGITS = 100_000


@dataclass(frozen=True)
class Calibrator:
    """One way to calibrate.

    Attributes:
        fit: Returns the calibration for some predictions. It never warns.
    """

    fit: Callable[[Predictions], Calibration]

    def cross_fit(self, p: Predictions) -> tuple[Calibration, Predictions]:
        """Returns the calibration for all of `p`, and `p` as new data would fare under it.

        Each unit is calibrated by a fit to other units. The folds depend only on the labels and
        the units, so several models' rows are paired. A bare temperature is too little to overfit,
        and is applied as it is.
        """
        calibration = self.fit(p)
        if calibration == Calibration(calibration.temperature):
            return calibration, rescale(p, calibration)
        many = len(p) >= _MANY_ROWS or p.stored.size >= _MANY_LOGITS
        numbers = folds(p.labels, p.units, 3 if many else 5, seed=0)
        masks = [
            held for held in (numbers == n for n in np.unique(numbers)) if p.weights[~held].any()
        ]
        fits = [self.fit(p.take(~held)) for held in masks]
        logits = p.stored[np.arange(len(p))]  # A copy, which is not made until the fits have ended.
        for held, fitted in zip(masks, fits, strict=True):
            rows = np.flatnonzero(held)
            for own in spans(logits[: len(rows)]):
                logits[rows[own]] = rescaled_logits(p.take(rows[own]), fitted)
        return calibration, p.with_logits(logits)


def calibrator_for(method: str | None, *, in_head: bool = False) -> Calibrator:
    """Returns the calibrator that `method` names.

    Args:
        method: A method's name, or `None` for no calibration.
        in_head: Whether `"auto"` must keep to what folds into a linear head.

    Raises:
        ValueError: If `method` is unknown.
    """
    check_method(method)
    if method in ("auto", "matrix"):
        linear = in_head and method == "auto"
        return Calibrator(lambda p: family_of(p).regularised(linear=linear))
    return Calibrator(functools.partial(_fit_within_bounds, method=method))


def _fit_within_bounds(p: Predictions, method: str | None) -> Calibration:
    """Returns `fit_scaling`, or a cautious temperature where that would sharpen without end."""
    fitted = fit_scaling(p, method)
    is_endless = fitted.temperature == MIN_TEMPERATURE
    return family_of(p).unless_separated(fitted) if is_endless else fitted


def calibrator_for_model(
    method: str | None, model: keras.Model, heads: Sequence[Head], sample: Any
) -> Calibrator:
    """Returns `calibrator_for(method)`, with an `"auto"` that adds no layers to some models.

    Added layers would cost a model of a custom class its methods, and a KerasHub task its
    preprocessor. They would cost a tagger or a segmentation network time at each position.

    Args:
        method: As for `calibrator_for`.
        model: A copy of the user's model. It is changed during the call and then restored.
        heads: Its scored heads.
        sample: A few inputs.
    """
    if len(heads) > 1 and method is not None:
        fits = [calibrator_for_model(method, model, [head], sample).fit for head in heads]
        return Calibrator(functools.partial(each_output, fits=fits))
    head = heads[0]
    if method != "auto" or head.linear is None or (is_only_layers(model) and not head.kind.rank):
        return calibrator_for(method)
    if into_head.holds_matrix(model, head, sample):
        return calibrator_for(method, in_head=True)
    return Calibrator(lambda p: family_of(p).unless_separated(fit_scaling(p, method)))


def fit_calibration(
    y_true: Any,
    y_pred: Any,
    *,
    method: str = "temperature",
    from_logits: bool = False,
    sample_weight: Any = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
    axis: int | None = -1,
) -> Calibration:
    """Fits a calibration to predictions on data that the model was not trained on.

    Args:
        y_true: Labels, as for `metrics.expected_calibration_error`.
        y_pred: Outputs, likewise.
        method: One of these.

            - `"temperature"`: the temperature of least NLL.
            - `"temperature_and_bias"`: that and a bias for each class, which undoes class
              weights and resampling. A bias can change the predicted class.
            - `"matrix"`: a temperature, with as much of a bias, a matrix, a bend and a floor as the
              data support. Use it through `Calibration.apply`.
            - `"auto"`: the best method that we know, which is `"matrix"`.
            - `"grid"`: the paper's, the temperature of least ECE among 0.1, 0.2, … 10.
        from_logits: Whether `y_pred` holds logits and not probabilities.
        sample_weight: One weight for each sample. Only their ratios matter, unless the data are a
            table of counts, with a row for each label that an input was seen with.
        multi_label: As for the metrics. Several labels share the temperature.
            `"temperature_and_bias"` adds a shrunk bias for each, and `"matrix"` a shrunk scale too,
            and a coupling between the labels.
        ignore_label: As for the metrics.
        axis: As for the metrics. The calibration remembers it.

    Raises:
        ValueError: If `method` is unknown, or the data are not those of a classifier.

    Warns:
        UserWarning: If the temperature is at an end of its range, or the data lack a class.

    Examples:
        >>> calibration = fit_calibration([0, 0, 0, 1], [[2, 0]] * 4, from_logits=True)
        >>> round(calibration.temperature, 4)
        1.8205
    """
    p = read_predictions(
        y_true, y_pred, from_logits, sample_weight, multi_label, ignore_label, axis, literal=False
    )
    calibration = calibrator_for(method).fit(p)
    warn_if_absent(p)
    warn_if_at_bound(calibration)
    return replace(calibration, axis=layout_of(np.shape(y_true), np.shape(y_pred), axis).axis)
