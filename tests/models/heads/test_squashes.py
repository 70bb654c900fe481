"""However a head spells its softmax or sigmoid, its logits are read and its kind of output kept."""

import keras
import numpy as np
import pytest
from keras import layers, ops
from scipy import special

import keras_pcs
from keras_pcs.calibration.fold.into_head import fold
from keras_pcs.models.copy.model import run_eagerly
from tests import toys
from tests.one_head import read_head

X, Y = toys.problem(256, 0)
LOGITS = 2.0 * X[:, :3]  # Those that `Y` is drawn from.
LABELS = (np.random.default_rng(0).random(LOGITS.shape) < special.expit(LOGITS)).astype(int)
METHOD = {"method": "temperature"}


class InCall(keras.Model):
    def __init__(self, squash, units, name=None):
        super().__init__(name=name)
        self.squash, self.top = squash, layers.Dense(units, name="top")

    def call(self, x):
        return self.squash(self.top(x))


def network(spelling, squash, scale, units=3):
    """Returns a model whose logits are `scale` times the true ones."""
    function, inputs = getattr(ops, squash), keras.Input((6,))
    top = layers.Dense(units, squash if spelling == "activation" else None, name="top")
    endings = {
        "activation": lambda z: z,
        "layer": layers.Activation(squash),
        "operation": function,
        "scaled": lambda z: function(z * float(scale)),  # No layer can hold a bias for these.
    }
    if spelling == "call":
        (model := InCall(function, units))(X[:1])
    else:
        model = keras.Model(inputs, endings[spelling](top(inputs)))
    kernel = 2 * np.eye(6, units) * (1 if spelling == "scaled" else scale)
    model.get_layer("top").set_weights([kernel, np.zeros(units)])
    return model


def case(squash, units):
    """Returns the labels for such a head, and what its logits become in its output."""
    if "softmax" in squash:
        return Y, lambda z: special.softmax(z, axis=1)
    return LABELS[:, :units], special.expit


@pytest.mark.parametrize(
    ("spelling", "squash", "units"),
    [
        ("operation", "softmax", 3),
        ("call", "softmax", 3),
        ("scaled", "softmax", 3),
        ("operation", "sigmoid", 1),
        ("call", "sigmoid", 3),
        ("activation", "log_softmax", 3),
        ("call", "log_softmax", 3),
        ("scaled", "log_softmax", 3),
        ("layer", "log_sigmoid", 3),
        ("call", "log_sigmoid", 1),
    ],
)
def test_logits_thirty_times_too_large_get_their_temperature(spelling, squash, units):
    (y, squashed), logits = case(squash, units), 30 * LOGITS[:, :units]
    temperature = keras_pcs.fit_calibration(y, logits, from_logits=True).temperature
    assert temperature == pytest.approx(30, rel=0.25)
    model = network(spelling, squash, 30, units)
    calibrated = keras_pcs.calibrate(model, (X, y), **METHOD)
    found = run_eagerly(calibrated, X)
    found = np.exp(found) if "log" in squash else found
    np.testing.assert_allclose(found, squashed(logits / temperature), atol=2e-4)
    assert type(calibrated) is type(model)


@pytest.mark.parametrize(
    ("spelling", "squash", "units"),
    [("operation", "log_softmax", 3), ("call", "log_softmax", 3), ("call", "log_sigmoid", 1)],
)
def test_added_layers_return_log_probabilities_too(spelling, squash, units):
    model = network(spelling, squash, 1, units)
    calibration = keras_pcs.Calibration(2, bend=(1.1, 0.2, -0.1), floor=0.02)
    found = run_eagerly(fold(model, [read_head(model, X[:4])], calibration, X[:4]), X)
    expected = calibration.apply(LOGITS[:, :units], from_logits=True)
    np.testing.assert_allclose(np.exp(found), expected, atol=1e-5)


def test_a_coupling_reads_the_logits_that_were_scored_though_the_sigmoids_saturate():
    model = network("call", "sigmoid", 30)
    calibration = keras_pcs.Calibration(30, by_label=[[1, 0]] * 3, coupling=(1.1, 0.3, -0.5, -1))
    found = run_eagerly(fold(model, [read_head(model, X[:4])], calibration, X[:4]), X)
    np.testing.assert_allclose(found, calibration.apply(30 * LOGITS, from_logits=True), atol=1e-4)


def test_a_cap_on_the_logits_is_seen_though_scoring_damps_them():
    (model := InCall(lambda z: ops.softmax(ops.minimum(z, 3.5)), 3))(X[:1])
    model.set_weights([2 * np.eye(6, 3), np.zeros(3)])
    x = np.vstack([X[:4] / 9, X[4:]])  # The first few never reach it.
    before = run_eagerly(model, x)
    expected = keras_pcs.fit_calibration(Y, before).apply(before)
    found = run_eagerly(keras_pcs.calibrate(model, (x, Y), **METHOD), x)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_label_that_a_mask_in_a_subclass_rules_out_is_refused():
    allowed = np.array([True, True, False])
    (model := InCall(lambda z: ops.softmax(ops.where(allowed, z, -1e9)), 3))(X[:1])
    with pytest.raises(ValueError, match="rules out the label"):
        keras_pcs.calibrate(model, (X, Y))
