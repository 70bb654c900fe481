from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.rows import Lineup, Row
from keras_pcs.report.comparison import compare_rows
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions


@pytest.fixture
def make_rows():
    """Makes overconfident models that see the true logits through more or less noise."""

    def make(noises, *, n=600, k=3, prior=0.0, weighted=False, bias=None):
        rng = np.random.default_rng(0)
        truth = 2 * rng.normal(size=(n, k)) + prior
        labels = (truth + rng.gumbel(size=(n, k))).argmax(axis=1)
        weights = rng.integers(0, 4, n).astype(float) if weighted else np.ones(n)
        rows = []
        for name, noise in noises.items():
            raw = Predictions(2 * (truth + noise * rng.normal(size=(n, k))), labels, weights)
            rows.append(Row(name, raw, rescale(raw, Calibration(2.0, bias))))
        return rows

    return make


@dataclass
class Score:
    name: str
    function: Callable

    def __call__(self, raw, calibrated):
        return self.function(raw, calibrated)


@pytest.fixture
def compare():
    """`compare_rows` with the search's defaults, and the last row as the result."""

    def compare(
        rows,
        *,
        result=-1,
        baseline="temperature scaling",
        thresholds=None,
        rivals=(),
        objective_name="NLL",
        objective=lambda raw, calibrated: scores.nll(calibrated),
        notes=(),
        seed=0,
        **data,
    ):
        return compare_rows(
            Lineup(rows, rows[result].name, baseline, thresholds=thresholds, rivals=rivals),
            Score(objective_name, objective),
            JudgingData(**{"name": "the holdout", "independent": True} | data),
            notes=notes,
            seed=seed,
        )

    return compare
