import numpy as np
import pytest
from scipy import special

from keras_pcs.scoring import scores
from keras_pcs.scoring.nll import Rescalings, Surface, sigmoid_losses
from keras_pcs.scoring.predictions import Predictions

SIZES = [(300, 2), (300, 7), (3000, 100)]  # The last is in single precision, and in pieces.


def drawn(n, k):
    rng = np.random.default_rng(0)
    return Predictions(3 * rng.normal(size=(n, k)), rng.integers(k, size=n), rng.random(n))


def summed(p, logits):
    return -p.weights @ special.log_softmax(logits, axis=1)[np.arange(len(p)), p.labels]


@pytest.mark.parametrize(("n", "k"), SIZES)
def test_the_fits_minimise_the_nll_that_is_scored(n, k):
    p, bias = drawn(n, k), np.linspace(-1, 1, k)
    logits = 0.7 * p.logits + bias
    shifted = np.ascontiguousarray((logits.T - logits.max(axis=1)).astype("float32"))
    found = [
        scores.nll(p.with_logits(logits)) * p.weights.sum(),
        Surface(shifted, p.labels, p.weights).nll,
        Rescalings(p.logits, p.labels, p.weights).nll_and_slopes(0.7, bias)[0],
    ]
    np.testing.assert_allclose(found, summed(p, logits), rtol=1e-6)


@pytest.mark.parametrize(("n", "k"), SIZES)
def test_slopes_match_finite_differences(n, k):
    p, bias, step = drawn(n, k), np.linspace(-1, 1, k), 1e-5
    logits = 0.7 * p.logits + bias
    _, by_scale, by_bias = Rescalings(p.logits, p.labels, p.weights).nll_and_slopes(0.7, bias)
    for slope, way in ((by_scale, p.logits), (by_bias[-1], np.eye(k)[-1])):
        rise = summed(p, logits + step * way) - summed(p, logits - step * way)
        assert slope == pytest.approx(rise / (2 * step), rel=1e-4)


def test_a_sigmoid_has_the_losses_of_two_classes():
    p = drawn(300, 2)
    np.testing.assert_allclose(sigmoid_losses(np.diff(p.logits)[:, 0], p.labels), p.losses, 1e-6)
