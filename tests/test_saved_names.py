"""Names that users' own files hold, and that must load wherever the code has moved."""

import pickle

import keras
import pytest

import keras_pcs
from keras_pcs.decisions.classifier import FittedClassifier


@pytest.mark.parametrize(
    ("module", "own"),
    [
        ("keras_pcs.calibration.streaming", keras_pcs.metrics.ExpectedCalibrationError()),
        ("keras_pcs.calibration.losses", keras_pcs.losses.Focal(2)),
    ],
)
def test_keras_finds_a_metric_or_a_loss_whatever_module_its_file_names(module, own):
    saved = keras.saving.serialize_keras_object(own) | {"module": module}
    loaded = keras.saving.deserialize_keras_object(saved)
    assert (type(loaded), loaded.get_config()) == (type(own), own.get_config())


def test_pickles_find_a_calibration_and_a_classifier():
    assert pickle.loads(b"ckeras_pcs.calibration.maps\nCalibration\n.") is keras_pcs.Calibration
    assert pickle.loads(b"ckeras_pcs.decisions.classifier\nFittedClassifier\n.") is FittedClassifier
