"""Trustworthy probabilities from a Keras classifier, by Predecessor Combination Search."""

from keras_pcs import diagnosis, paper, strategies
from keras_pcs.calibration import losses, metrics
from keras_pcs.calibration.scaling import Calibration, fit_calibration
from keras_pcs.evaluation.calibrating import calibrate
from keras_pcs.evaluation.fine_tuning import FineTuning
from keras_pcs.predecessors.callback import PredecessorCheckpoint
from keras_pcs.predecessors.sampling import PiecewiseLaplace
from keras_pcs.predecessors.store import PredecessorStore
from keras_pcs.report import plots
from keras_pcs.search import objectives
from keras_pcs.search.result import SearchResult
from keras_pcs.search.search import PredecessorCombinationSearch
from keras_pcs.search.trial import Trial

__all__ = [
    "Calibration",
    "FineTuning",
    "PiecewiseLaplace",
    "PredecessorCheckpoint",
    "PredecessorCombinationSearch",
    "PredecessorStore",
    "SearchResult",
    "Trial",
    "calibrate",
    "diagnosis",
    "fit_calibration",
    "losses",
    "metrics",
    "objectives",
    "paper",
    "plots",
    "strategies",
]
