"""Two calibrations that are free. Each is fitted to some predictions, and then maps others."""

from collections.abc import Callable

import numpy as np

from benchmarks.options import Options
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import rescale
from keras_pcs.data.splitting import folds
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.predictions import Predictions

Map = Callable[[Predictions], Predictions]
Fit = Callable[[Predictions], Map]


def temperature(known: Predictions) -> Map:
    """A temperature, with a bias where that clearly helps. Several labels share a temperature."""
    calibration = fit_scaling(known, "temperature" if known.is_multi_label else "auto")
    return lambda p: rescale(p, calibration)


def probmetrics(known: Predictions) -> Map:
    """That library's default, for each label on its own where there are several."""
    from probmetrics.calibrators import get_calibrator

    def fitted(part: Predictions) -> Callable[[Predictions], np.ndarray]:
        peer = get_calibrator("logistic").fit(part.probabilities, part.labels)
        return lambda p: (
            read_predictions(p.labels, peer.predict_proba(p.probabilities), False).logits
        )

    if not known.is_multi_label:
        logits_of = fitted(known)
        return lambda p: p.with_logits(logits_of(p))
    peers = [fitted(label) for label in known.by_label()]

    def apply(p: Predictions) -> Predictions:
        logits = np.empty_like(p.logits)
        for column, (logits_of, label) in enumerate(zip(peers, p.by_label(), strict=True)):
            logits[p.columns == column] = logits_of(label)
        return p.with_logits(logits)

    return apply


def free_calibrations(options: Options) -> list[Fit]:
    """Returns both, or for a rehearsal the one that needs no further package."""
    return [temperature] if options.rehearse else [temperature, probmetrics]


def cross_validated(fit: Fit, p: Predictions) -> float:
    """Returns the NLL by which a careful user would choose: each third, fitted to the others."""
    numbers = folds(p.labels, p.units, 3, seed=0)
    parts = (fit(p.take(numbers != n))(p.take(numbers == n)) for n in range(3))
    return float(np.mean([scores.nll(part) for part in parts]))
