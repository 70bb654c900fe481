import json

import numpy as np
import pytest
from scipy.special import softmax

from keras_pcs import Calibration
from keras_pcs.calibration.maps import calibration_from_dict, calibration_to_dict, describe

MATRIX = np.random.default_rng(0).normal(size=(3, 3)) / 5
FULL = Calibration(1 / 3, [0.1, 0.7, -0.2], matrix=MATRIX, bend=(1.1, 0.2, 0.3), floor=0.01)


@pytest.mark.parametrize(
    ("calibration", "name"),
    [
        (Calibration(), "the model as it was"),
        (Calibration(2), "temperature scaling"),
        (Calibration(2, [0, 1]), "temperature and bias scaling"),
        (FULL, "confidence-dependent matrix scaling with a probability floor"),
    ],
)
def test_a_calibration_has_a_name_and_survives_json(calibration, name):
    text = json.dumps(calibration_to_dict(calibration), allow_nan=False)
    assert calibration_from_dict(json.loads(text)) == calibration
    assert describe(calibration) == name


def test_an_unknown_part_is_not_ignored():
    with pytest.raises(ValueError, match="spline"):
        calibration_from_dict({"temperature": 2, "spline": [1]})


def test_apply_follows_the_documented_formula_from_logits_or_probabilities():
    z = np.random.default_rng(1).normal(size=(5, 3))
    linear = softmax(3 * z + (z - z.mean(1, keepdims=True)) @ MATRIX + FULL.bias, axis=1)
    x = np.log(linear)
    entropy = -(linear * x).sum(1, keepdims=True)
    expected = 0.99 * softmax(x * 1.1 * (entropy + 0.05) ** 0.2 * (1 - x) ** 0.3, axis=1) + 0.01 / 3
    np.testing.assert_allclose(FULL.apply(z, from_logits=True), expected)
    np.testing.assert_allclose(FULL.apply(softmax(z, axis=1)), expected)


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
def test_apply_keeps_the_shape_of_one_sigmoid(shape):
    calibrated = Calibration(2).apply(np.reshape([0.1, 0.8], shape))
    np.testing.assert_allclose(calibrated, np.reshape([1 / 4, 2 / 3], shape))


@pytest.mark.parametrize(
    "parts", [{"floor": 1}, {"bend": (0, 0, 0)}, {"bend": (1, 0)}, {"matrix": np.ones((2, 3))}]
)
def test_impossible_parts_are_refused(parts):
    with pytest.raises(ValueError, match=next(iter(parts))):
        Calibration(**parts)
