"""Trustworthy probabilities from a Keras classifier, by Predecessor Combination Search."""

import importlib
from types import ModuleType

from keras_pcs import diagnosis, losses, metrics, objectives, paper, plots, strategies
from keras_pcs.calibration.calibrators import fit_calibration
from keras_pcs.calibration.maps import Calibration
from keras_pcs.decisions.as_sklearn import as_sklearn
from keras_pcs.decisions.prior_shift import shift_prior
from keras_pcs.engine.calibrate import calibrate
from keras_pcs.engine.fine_tuning import FineTuning
from keras_pcs.predecessors.callback import PredecessorCheckpoint
from keras_pcs.predecessors.sampling import PiecewiseLaplace
from keras_pcs.predecessors.store import PredecessorStore
from keras_pcs.search.result import SearchResult, load_result
from keras_pcs.search.search import PredecessorCombinationSearch
from keras_pcs.study.records import Trial

__all__ = [
    "Calibration",
    "FineTuning",
    "PiecewiseLaplace",
    "PredecessorCheckpoint",
    "PredecessorCombinationSearch",
    "PredecessorStore",
    "SearchResult",
    "Trial",
    "as_sklearn",
    "calibrate",
    "diagnosis",
    "fit_calibration",
    "load_result",
    "losses",
    "metrics",
    "objectives",
    "paper",
    "plots",
    "shift_prior",
    "strategies",
    "tuner",
]


def __getattr__(name: str) -> ModuleType:
    # KerasTuner is slow to import, and most users never need it.
    if name == "tuner":
        return importlib.import_module("keras_pcs.tuner")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
