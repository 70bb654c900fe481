"""Judging a briefly trained network by what it adds to another one."""

from keras_pcs.calibration.maps import rescale
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.study.records import Record
from keras_pcs.study.study import Study

Scored = tuple[Record, Predictions]


def paired_nll(study: Study, first: Scored, second: Scored) -> float:
    """Returns the calibrated NLL of the mean of two networks' calibrated logits.

    After a short training, a network's own score is mostly the jitter of its last steps, and a
    perturbation still costs more than it gives. The pair's score shows what it has newly learned.
    """
    if first[0].trial.failed or second[0].trial.failed:
        return float("inf")
    logits = sum(rescale(raw, record.calibration).logits for record, raw in (first, second)) / 2
    return nll_of(study.score(study.own, first[1].with_logits(logits)))


def nll_of(record: Record) -> float:
    """Returns the NLL after calibration. It steers training, being steadier than any objective."""
    return float("inf") if record.trial.failed else record.trial.calibrated.nll
