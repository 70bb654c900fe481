"""Our calibrations and probmetrics', as functions of labels and probabilities."""

import warnings
from collections.abc import Callable

import numpy as np

import keras_pcs

ArrayFit = Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], np.ndarray]]


def ours(method: str) -> ArrayFit:
    """Returns one of our methods."""
    return lambda labels, given: keras_pcs.fit_calibration(labels, given, method=method).apply


def peer(name: str) -> ArrayFit:
    """Returns one of probmetrics' methods."""
    from probmetrics.calibrators import get_calibrator

    warnings.filterwarnings("ignore", category=FutureWarning)  # From its use of scikit-learn.
    return lambda labels, given: get_calibrator(name).fit(given, labels).predict_proba
