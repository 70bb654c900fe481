"""Few and easy samples must not make a calibration sure of everything."""

import numpy as np
import pytest
from scipy import special

import keras_pcs
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.rows import Lineup, Row
from keras_pcs.report.comparison import compare_rows
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.study.objectives import read_objective


def easy(count, rng):
    logits = 5 * np.eye(3)[rng.integers(3, size=count)] + rng.normal(size=(count, 3))
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), special.softmax(logits, axis=1)


@pytest.mark.filterwarnings("ignore:The data have no sample")
def test_a_calibrated_model_stays_nearly_so():
    rng, nll = np.random.default_rng(0), keras_pcs.metrics.negative_log_likelihood
    y, given = easy(20_000, rng)
    fits = [keras_pcs.fit_calibration(*easy(36, rng), method="matrix") for _ in range(40)]
    assert max(nll(y, fit.apply(given)) for fit in fits) < 2 * nll(y, given)


@pytest.mark.parametrize("method", ["temperature", "temperature_and_bias", "auto", "matrix"])
@pytest.mark.parametrize("multi_label", [False, True])
def test_samples_without_a_mistake_sharpen_only_a_little(method, multi_label):
    labels = np.eye(3)[np.arange(30) % 3]
    options = {"method": method, "multi_label": multi_label, "from_logits": True}
    assert 0.4 < keras_pcs.fit_calibration(labels, 6 * labels - 3, **options).temperature < 1


def test_the_summary_says_when_calibration_did_harm():
    raw = read_predictions(*easy(500, np.random.default_rng(0)), from_logits=False)
    comparison = compare_rows(
        Lineup(
            [Row("your model", raw, raw.with_logits(20 * raw.logits))],
            "your model",
            "temperature scaling",
        ),
        read_objective(None),
        JudgingData("these data", independent=True),
    )
    assert "Next: keep your model as it was" in str(comparison)
