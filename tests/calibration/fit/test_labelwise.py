"""Several labels' calibrations, against probabilities that are known."""

import numpy as np
import pytest
from scipy.special import expit, softmax, xlogy

from keras_pcs import fit_calibration
from tests.kinds.runs import flags, pick


def draw(size, seed, means):
    rng = np.random.default_rng(seed)
    true = 1.5 * rng.normal(size=(size, len(means))) + means
    return true, flags(true, rng)


def excess(true, probabilities):
    """Returns each label's NLL above that of the truth."""
    p = expit(true)
    return (xlogy(p, p / probabilities) + xlogy(1 - p, (1 - p) / (1 - probabilities))).mean(axis=0)


def fitted(y, logits, test, method="matrix"):
    calibration = fit_calibration(y, logits, method=method, from_logits=True, multi_label=True)
    return calibration.apply(test, from_logits=True)


def test_rare_labels_borrow_the_calibration_of_the_others():
    means = np.array([-1.0] * 4 + [-6.0] * 12)
    (true, y), (test, _) = draw(1000, 0, means), draw(5000, 1, means)
    assert y[:, 4:].sum(axis=0).max() < 20
    together = excess(test, fitted(y, 2 * true + 1, 2 * test + 1))
    alone = [
        fit_calibration(
            y[:, k], 2 * true[:, k] + 1, method="temperature_and_bias", from_logits=True
        ).apply(2 * test[:, k] + 1, from_logits=True)
        for k in range(4, 16)
    ]
    assert together[4:].mean() < 0.2 * excess(test[:, 4:], np.transpose(alone)).mean()


def test_labels_that_differ_get_lines_of_their_own():
    means, scales, shifts = np.full(8, -1.0), np.linspace(1, 2.5, 8), np.linspace(3, -2, 8)
    (true, y), (test, _) = draw(4000, 0, means), draw(5000, 1, means)
    found = {
        method: excess(
            test, fitted(y, scales * true + shifts, scales * test + shifts, method)
        ).mean()
        for method in ("temperature", "temperature_and_bias", "matrix")
    }
    assert found["matrix"] < 0.001 < found["temperature_and_bias"] < found["temperature"] / 3


@pytest.mark.parametrize("mean", [-1.0, -9.0])
def test_a_label_without_positives_harms_neither_itself_nor_the_others(mean):
    means = np.array([mean, -1, -2, -3, -1])
    (true, y), (test, _) = draw(2000, 0, means), draw(5000, 1, means)
    y[:, 0] = 0
    assert excess(test, fitted(y, 2 * true, 2 * test)).max() < 0.002


def test_labels_without_any_positive_are_left_as_they_are():
    true, y = draw(50, 0, np.full(3, -8.0))
    np.testing.assert_allclose(fitted(0 * y, true, true), expit(true))


def test_labels_are_coupled_only_where_they_compete():
    true, y = draw(3000, 0, np.full(6, -2.0))
    options = {"method": "matrix", "from_logits": True, "multi_label": True}
    assert fit_calibration(y, true, **options).coupling is None
    coupled = fit_calibration(np.eye(6)[pick(true, np.random.default_rng(1))], true, **options)
    errors = coupled.apply(true, from_logits=True) - softmax(true, axis=1)
    assert coupled.coupling[3] < -0.5
    assert np.abs(errors).mean() < 0.02
