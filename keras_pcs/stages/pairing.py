"""The scores that steer training: of a network alone, and of what it adds to another."""

import math

from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import rescale
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.study.study import Study


def steady_nll(study: Study, raw: Predictions) -> float:
    """Returns the calibrated NLL, whatever the objective. It is infinite after a divergence."""
    return scores.nll(_calibrated(study, raw)) if raw.finite.all() else math.inf


def own_nll(study: Study) -> float:
    """Returns that of the user's model."""
    return study.remembered("own NLL", lambda: steady_nll(study, study.evidence(study.own)))


def paired_nll(study: Study, first: Predictions, second: Predictions) -> float:
    """Returns the same of the mean of two networks' calibrated logits.

    After a short training, a network's own score is mostly the jitter of its last steps, and a
    perturbation still costs more than it gives. The pair's score shows what it has newly learned.
    """
    if not (first.finite.all() and second.finite.all()):
        return math.inf
    one, other = _calibrated(study, first), _calibrated(study, second)
    return steady_nll(study, one.mapped(lambda a, b: (a.logits + b.logits) / 2, other))


def _calibrated(study: Study, raw: Predictions, rows_for_a_bias: int = 100) -> Predictions:
    # Were a bias fitted only where it clearly helps, a score would jump by more than any gain.
    has_bias = len(raw) >= rows_for_a_bias * raw.num_classes
    method = "temperature_and_bias" if has_bias else "temperature"
    return rescale(raw, fit_scaling(raw, study.settings.method and method))
