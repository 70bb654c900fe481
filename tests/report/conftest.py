import numpy as np
import pytest

from keras_pcs.calibration.fit.scaling import Calibration, rescale
from keras_pcs.report.compare.comparison import Row, compare_rows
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


@pytest.fixture
def compare():
    """`compare_rows` with the search's defaults, and the last row as the result."""

    def compare(rows, **settings):
        defaults = {
            "result": len(rows) - 1,
            "objective_name": "NLL",
            "objective": lambda raw, calibrated: scores.nll(calibrated),
            "data_name": "the holdout",
            "independent": True,
            "calibration_name": "temperature scaling",
        }
        return compare_rows(rows, **defaults | settings)

    return compare
