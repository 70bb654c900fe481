import numpy as np
import pytest
from scipy.special import expit

from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.decisions.thresholds import fit_thresholds
from keras_pcs.scoring.arrays import read_predictions


def predictions(logits, **options):
    y = np.zeros(logits.shape if options.get("multi_label") else len(logits))
    return read_predictions(y, logits, True, **options)


@pytest.mark.parametrize("shift", [0, -30, 30], ids=["both decisions", "never yes", "always yes"])
def test_a_sigmoids_threshold_is_what_becomes_of_a_half(shift):
    own = predictions(np.linspace(-20, 20, 200) + shift)
    assert fit_thresholds(own, rescale(own, Calibration(4, [0, -1])))[1] == pytest.approx(expit(-1))


@pytest.mark.parametrize("classes", [3, 20])
def test_a_softmaxs_thresholds_undo_a_bias_on_new_samples(classes):
    rng = np.random.default_rng(0)
    calibration = Calibration(2, rng.normal(size=classes), bend=(1, 0.1, 0.1), floor=0.01)
    own, new = (predictions(3 * rng.normal(size=(4000, classes))) for _ in range(2))
    thresholds, result = fit_thresholds(own, rescale(own, calibration)), rescale(new, calibration)
    assert np.mean(result.logits.argmax(axis=1) == new.logits.argmax(axis=1)) < 0.9
    assert np.mean(result.decisions(thresholds) == new.logits.argmax(axis=1)) > 0.97
    assert fit_thresholds(own, rescale(own, Calibration(2))) == pytest.approx(1 / classes)


def test_another_model_says_yes_to_each_label_as_often_by_weight():
    rng = np.random.default_rng(0)
    logits, weights = rng.normal(size=(1000, 4)) - [0, 1, 2, 2.5], rng.uniform(0, 2, 1000)
    own, other = (
        predictions(z, multi_label=True, sample_weight=weights)
        for z in (logits, (logits + rng.normal(size=logits.shape)) / 2 - 2)
    )
    said = other.decisions(fit_thresholds(own, other)).reshape(logits.shape)
    np.testing.assert_allclose(weights @ said, weights @ (logits > 0), atol=1)
