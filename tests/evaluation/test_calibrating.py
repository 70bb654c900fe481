"""Every kind of head is read, and takes a calibration, through `calibrate`."""

import warnings

import keras
import numpy as np
import pytest
import scipy.special
from keras import layers

import keras_pcs
from tests import toys


class OwnSoftmax(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.top = layers.Dense(3, name="top")

    def call(self, x):
        return keras.ops.softmax(self.top(x))


def stack(*tail):
    return keras.Sequential([keras.Input((6,)), *tail])


def top(units=3, activation=None, **options):
    return layers.Dense(units, activation, name="top", **options)


def convolutional():
    conv = layers.Conv1D(3, 1, name="top")
    return stack(layers.Reshape((1, 6)), conv, layers.GlobalAveragePooling1D(), layers.Softmax())


# Name: how to build it, whether it returns logits, and whether its weights can hold a calibration.
HEADS = {
    "softmax": (lambda: stack(top(3, "softmax")), False, True),
    "activation layer": (lambda: stack(top(), layers.Activation("softmax")), False, True),
    "logits": (lambda: stack(top()), True, True),
    "sigmoid": (lambda: stack(top(1, "sigmoid")), False, True),
    "one logit": (lambda: stack(top(1)), True, True),
    "convolution": (convolutional, False, True),
    "operation in call": (OwnSoftmax, False, True),
    "no bias": (lambda: stack(top(3, "softmax", use_bias=False)), False, False),
    "norm last": (
        lambda: stack(top(), layers.LayerNormalization(), layers.Softmax()),
        False,
        False,
    ),
    "scaled sigmoid": (
        lambda: stack(top(1), layers.Rescaling(0.5), layers.Activation("sigmoid")),
        False,
        False,
    ),
}


def overconfident(build, x):
    model = build()
    model(x[:1])
    layer = model.get_layer("top")
    units = layer.kernel.shape[-1]
    kernel = np.eye(6, units) if units > 1 else np.array([[-1], [1], [0], [0], [0], [0]])
    layer.kernel.assign(3 * kernel.reshape(layer.kernel.shape))
    return model, units


@pytest.mark.parametrize("name", HEADS)
def test_the_model_that_comes_back_applies_the_fitted_calibration(name, tmp_path):
    build, from_logits, folds = HEADS[name]
    model, units = overconfident(build, toys.problem(1, 0)[0])
    x, y = toys.problem(300, 0, max(units, 2))
    before = model.predict_on_batch(x).astype("float64")
    method = "temperature_and_bias"
    fitted = keras_pcs.fit_calibration(y, before, method=method, from_logits=from_logits)
    logits = before if from_logits else np.log(before) if units > 1 else scipy.special.logit(before)
    expected = logits / fitted.temperature + fitted.bias[-units:]
    if not from_logits:
        expected = (
            scipy.special.softmax(expected, 1) if units > 1 else scipy.special.expit(expected)
        )

    calibrated = keras_pcs.calibrate(model, (x, y), method=method)
    calibrated.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"OwnSoftmax": OwnSoftmax})
    np.testing.assert_allclose(loaded.predict_on_batch(x), expected, atol=5e-3)
    assert (type(calibrated) is type(model)) == folds
    np.testing.assert_array_equal(model.predict_on_batch(x), before)


def test_a_saturated_sigmoid_is_calibrated_from_its_logits():
    x, y = toys.problem(2000, 0, 2)
    model = stack(top(1, "sigmoid"))
    model.set_weights([np.array([[-80], [80], [0], [0], [0], [0]]), np.zeros(1)])
    kernel = keras_pcs.calibrate(model, (x, y)).get_weights()[0]
    assert kernel[1, 0] == pytest.approx(2, abs=0.25)  # What the labels were drawn with.


def test_class_weights_are_undone():
    rng = np.random.default_rng(0)
    y = (rng.random(8000) < 0.01).astype(int)
    x = (rng.normal(size=(8000, 6)) + 0.5 * y[:, None]).astype("float32")
    keras.utils.set_random_seed(0)
    model = stack(top(1, "sigmoid"))
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
    model.fit(x[:4000], y[:4000], batch_size=500, epochs=8, class_weight={0: 0.5, 1: 50}, verbose=0)
    assert model.predict_on_batch(x).mean() > 0.2
    calibrated = keras_pcs.calibrate(model, (x[4000:], y[4000:]))
    assert calibrated.predict_on_batch(x).mean() == pytest.approx(0.01, abs=0.003)


@pytest.mark.parametrize(
    ("tail", "loss", "options", "message"),
    [
        (lambda: [top(1)], "mse", {}, "regression"),
        (lambda: [top(3)], keras.losses.Huber(), {}, "regression"),
        (lambda: [top(3, "sigmoid")], "binary_crossentropy", {}, "multi-label"),
        (lambda: [top(3)], keras.losses.BinaryCrossentropy(from_logits=True), {}, "multi-label"),
        (lambda: [layers.Reshape((2, 3)), top(3, "softmax")], None, {}, "Dense prediction"),
        (lambda: [top(3, "softmax")], None, {"from_logits": True}, "returns probabilities"),
        (lambda: [top(3, "tanh")], None, {}, "Pass `from_logits=True`"),
    ],
)
def test_other_models_are_refused_by_name(tail, loss, options, message):
    model = stack(*tail())
    if loss:
        model.compile(loss=loss)
    with pytest.raises(ValueError, match=message):
        keras_pcs.calibrate(model, toys.problem(20, 0), **options)


def test_regression_targets_are_refused_whatever_the_head():
    x, _ = toys.problem(20, 0)
    with pytest.raises(ValueError, match=r"validation_data.*regression"):
        keras_pcs.calibrate(stack(top(1, "sigmoid")), (x, np.linspace(0, 1, 20)))


def test_added_layers_keep_the_inputs_open_length():
    pooled = [layers.Embedding(9, 4), layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *pooled, top(3, use_bias=False)])
    tokens = np.random.default_rng(0).integers(9, size=(60, 7))
    labels = model.predict_on_batch(tokens).argmax(1) * (np.arange(60) % 2)
    with warnings.catch_warnings(action="ignore"):  # An untrained model's fit may reach its bound.
        calibrated = keras_pcs.calibrate(model, (tokens, labels), method="temperature_and_bias")
    assert calibrated.predict_on_batch(tokens[:, :4]).shape == (60, 3)
