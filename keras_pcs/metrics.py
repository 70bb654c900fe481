"""Scores of how well a classifier is calibrated."""

from keras_pcs.scoring.keras_metric import ExpectedCalibrationError
from keras_pcs.scoring.metrics import (
    adaptive_calibration_error,
    brier_score,
    classwise_calibration_error,
    expected_calibration_error,
    maximum_calibration_error,
    negative_log_likelihood,
)

__all__ = [
    "ExpectedCalibrationError",
    "adaptive_calibration_error",
    "brier_score",
    "classwise_calibration_error",
    "expected_calibration_error",
    "maximum_calibration_error",
    "negative_log_likelihood",
]
