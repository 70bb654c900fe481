import keras
import numpy as np
import pytest
from scipy import stats

from keras_pcs.strategies.base import Space
from keras_pcs.strategies.estimator import Estimator, kendall_tau
from keras_pcs.strategies.settings import PRESETS


def test_kendall_tau_matches_scipy_with_ties():
    truth, noise = np.random.default_rng(0).integers(5, size=(2, 40)).astype("float32")
    tau = kendall_tau(*map(keras.ops.convert_to_tensor, (truth, truth + noise)))
    assert float(tau) == pytest.approx(stats.kendalltau(truth, truth + noise).statistic, abs=1e-6)


def test_a_constant_truth_has_no_order_to_learn():
    assert float(kendall_tau(keras.ops.ones(3), keras.ops.arange(3, dtype="float32"))) == 1


def test_published_estimator_traces_without_training_and_stops_on_kendall():
    estimator = Estimator(
        Space((3, 3), (1.0, 25.0)), PRESETS["published"], np.random.default_rng(0)
    )
    initial = estimator.get_weights()
    estimator.prepare()
    np.testing.assert_equal(estimator.get_weights(), initial)
    assert int(estimator.optimizer.iterations.numpy()) == 0

    choices = np.eye(3, dtype="float32")[[[0, 0], [1, 1], [2, 2]]]
    outputs = keras.ops.convert_to_numpy(estimator(choices))
    off = outputs + np.array([0.1, 0.2], "float32")
    loss = keras.ops.convert_to_numpy(estimator.compute_loss(y=off, y_pred=outputs))
    assert loss == pytest.approx(0.1**2 + 10 * 0.2**2, rel=1e-4)

    estimator.learn(choices, off, first=False)
    assert int(estimator.optimizer.iterations.numpy()) == 1
    estimator.learn(choices, 2 - outputs, first=False)
    assert 2 < int(estimator.optimizer.iterations.numpy()) < 500


def test_a_device_without_qr_starts_from_the_same_weights(monkeypatch):
    def initial():
        space = Space((3, 3), (1.0,))
        return Estimator(space, PRESETS["published"], np.random.default_rng(0)).get_weights()

    def missing(*arguments, **options):
        raise NotImplementedError("The operator 'aten::linalg_qr.out' is not implemented for MPS")

    expected, backend = initial(), keras.backend.backend()
    monkeypatch.setattr(f"{'jax.numpy' if backend == 'jax' else backend}.linalg.qr", missing)
    for found, weight in zip(initial(), expected, strict=True):
        np.testing.assert_allclose(found, weight, atol=1e-6)
