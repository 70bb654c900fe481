"""Our best calibration of classes: a temperature, and each further part that the labels support.

A bias, a matrix, a bend and a floor are fitted in turn, each to what the others left.
"""

import dataclasses
import functools

import numpy as np

from keras_pcs.calibration.fit import classwise, confidence
from keras_pcs.calibration.fit.absent_classes import absent_classes, fit_without, without_ruled_out
from keras_pcs.calibration.fit.class_scaling import scale_classes
from keras_pcs.calibration.fit.evidence import effective_weights
from keras_pcs.calibration.fit.temperature import BOUNDS, rough_temperature
from keras_pcs.calibration.maps import Calibration
from keras_pcs.scoring.nll import Surface, spans
from keras_pcs.scoring.predictions import Predictions

# A logit this far below the largest, after the temperature, is a mask and no prediction.
_MASKED = -1e4


def fit_regularised(p: Predictions, *, linear: bool) -> Calibration:
    """Fits the calibration. With `linear` it has no bend and no floor, so a head can hold it."""
    absent = absent_classes(p)
    # A matrix would have to guess what to do with the samples of an absent class.
    matrix = not absent.any() and 2 < len(absent) <= classwise.MAX_MATRIX_CLASSES
    fit = functools.partial(_fit, linear=linear, with_matrix=matrix)
    return fit_without(absent, without_ruled_out(p) if linear else p, fit)


def _fit(p: Predictions, *, linear: bool, with_matrix: bool) -> Calibration:
    temperature = rough_temperature(p)
    if temperature in BOUNDS:
        return scale_classes(p, "auto")  # No mistakes, or no skill: nothing finer can be learned.
    logits = np.empty(p.stored.shape[::-1], np.float32)
    for rows in spans(p.stored):
        own = p.stored[rows]
        logits.T[rows] = own - own.max(axis=1, keepdims=True)
    logits /= temperature
    # A matrix would spread a mask to the other classes, and a floor would lift it.
    masked = logits.min() < _MASKED
    surface = Surface(np.maximum(logits, _MASKED, out=logits), p.labels, effective_weights(p))
    with_floor = not linear and not masked

    shape = _first_shape(surface, with_floor)
    surface = dataclasses.replace(surface, logits=logits * shape.scale, floor=shape.floor)
    del logits  # With many classes, each such array counts.
    scale, bias, matrix, doubt = shape.scale / temperature, None, None, 0.0

    step, evidence = classwise.fit_bias(surface)
    if step is not None:
        scale, bias, surface, doubt = scale * step.scale, step.bias, step.surface, step.doubt
    if with_matrix and not masked and (step := classwise.fit_matrix(surface, evidence)):
        bias = np.zeros_like(step.bias) if bias is None else bias
        bias = step.scale * bias + (bias - bias.mean()) @ step.matrix + step.bias
        scale, matrix, surface = scale * step.scale, scale * step.matrix, step.surface
        doubt += step.doubt

    # Fitted logits look surer on their own samples than they are. Averaging a sigmoid over a
    # normal doubt in its logit comes close to this factor.
    factor, floor = (1 + np.pi * doubt / 8) ** -0.5, 0.0
    if not linear:
        shape = confidence.best_shape(surface, floor=with_floor)
        factor, floor = factor * shape.scale, shape.floor
        if shape.powers:
            bend = (factor, *shape.powers)
            return Calibration(1 / scale, bias, matrix=matrix, bend=bend, floor=floor)
    bias, matrix = (None if part is None else part * factor for part in (bias, matrix))
    return Calibration(1 / (scale * factor), bias, matrix=matrix, floor=floor)


def _first_shape(surface: Surface, with_floor: bool) -> confidence.Shape:
    """Returns a scale, and the floor that keeps confident mistakes from deciding the later fits."""
    summary = surface.summarised()
    plain = confidence.fit_scale(summary, floor=False)
    summary = dataclasses.replace(summary, logits=summary.logits * plain.scale)
    if not with_floor or not confidence.has_outliers(summary):
        return plain
    # Among few classes, a missing bias passes for confident mistakes, so it is tried first.
    if summary.counts is None and (step := classwise.fit_bias(summary)[0]):
        summary = step.surface
    floored = confidence.fit_scale(summary, floor=True)
    if summary.nll - floored.nll < confidence.FLOOR_PRICE:
        return plain
    return dataclasses.replace(floored, scale=plain.scale * floored.scale)
