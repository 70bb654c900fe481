"""Every kind of head is read, and takes a calibration, through `calibrate`."""

import warnings

import keras
import numpy as np
import pytest
import scipy.special
from keras import layers

import keras_pcs
from keras_pcs.calibration.fold.into_head import fold
from tests import toys
from tests.one_head import read_head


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
    assert type(calibrated) is type(model)
    assert (calibrated.layers[-1].name != "calibration") == folds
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
        (lambda: [layers.Reshape((2, 3)), top(3, "softmax")], None, {}, r"\(samples, tokens\)"),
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
        keras_pcs.calibrate(stack(top(1, "sigmoid")), (x, np.linspace(0, 3, 20)))


def test_added_layers_keep_the_inputs_open_length():
    pooled = [layers.Embedding(9, 4), layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *pooled, top(3, use_bias=False)])
    tokens = np.random.default_rng(0).integers(9, size=(60, 7))
    labels = model.predict_on_batch(tokens).argmax(1) * (np.arange(60) % 2)
    with warnings.catch_warnings(action="ignore"):  # An untrained model's fit may reach its bound.
        calibrated = keras_pcs.calibrate(model, (tokens, labels), method="temperature_and_bias")
    assert calibrated.predict_on_batch(tokens[:, :4]).shape == (60, 3)


def max_pooled():
    conv = layers.Conv1D(3, 1, name="top")
    return stack(layers.Reshape((3, 2)), conv, layers.GlobalMaxPooling1D(), layers.Softmax())


def functional(*tail):
    inputs = outputs = keras.Input((6,))
    for layer in tail:
        outputs = layer(outputs)
    return keras.Model(inputs, outputs)


MORE_HEADS = {
    "max pooling": max_pooled,
    "functional": lambda: functional(top(3, "softmax")),
    "functional softmax layer": lambda: functional(top(), layers.Softmax()),
    "flat sigmoid": lambda: functional(top(1, "sigmoid"), layers.Reshape(())),
}


def every_part(num_classes):
    rng = np.random.default_rng(0)
    matrix = 0.2 * rng.normal(size=(num_classes, num_classes))
    bias = rng.normal(size=num_classes)
    return keras_pcs.Calibration(1.5, bias, matrix=matrix, bend=(1.1, 0.2, -0.1), floor=0.02)


def folded(model, calibration, x, **options):
    return fold(model, [read_head(model, x[:4], **options)], calibration, x[:4])


@pytest.mark.parametrize("name", [*HEADS, *MORE_HEADS])
def test_every_part_of_a_calibration_survives_saving(name, tmp_path):
    build, from_logits, _ = HEADS.get(name) or (MORE_HEADS[name], False, False)
    keras.utils.set_random_seed(0)
    model, (x, _) = build(), toys.problem(50, 0)
    before = keras.ops.convert_to_numpy(model(x))
    calibration = every_part(3 if before.size > len(x) else 2)

    folded(model, calibration, x).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"OwnSoftmax": OwnSoftmax})
    after = keras.ops.convert_to_numpy(loaded(x))
    if from_logits:
        after = keras_pcs.Calibration().apply(after, from_logits=True)
    np.testing.assert_allclose(after, calibration.apply(before, from_logits=from_logits), atol=1e-4)


@pytest.mark.parametrize("build", [stack, functional])
def test_added_layers_compute_in_single_precision_under_any_policy(build, tmp_path):
    x, _ = toys.problem(50, 0)
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = build(top(3, "softmax"))
        model.set_weights([8 * np.eye(6, 3), np.zeros(3)])
        calibration = keras_pcs.Calibration(4, bend=(1, 0.2, 0.1), floor=1e-5)
        folded(model, calibration, x).save(tmp_path / "model.keras")
        after = keras.saving.load_model(tmp_path / "model.keras").predict_on_batch(x)
    finally:
        keras.config.set_dtype_policy("float32")
    assert after.dtype == "float32"
    np.testing.assert_allclose(after, calibration.apply(8 * x[:, :3], from_logits=True), rtol=0.03)


def test_added_layers_do_not_take_the_names_of_a_loaded_models_layers():
    x, _ = toys.problem(20, 0)
    values = inputs = keras.Input((6,))
    for name in ["add", "dense", "multiply", "calibration"]:
        values = layers.Identity(name=name)(values)
    model = keras.Model(inputs, top(3, "softmax")(values))
    expected = every_part(3).apply(model.predict_on_batch(x))
    keras.backend.clear_session()  # Automatic names start again, as in a new process.
    after = folded(model, every_part(3), x).predict_on_batch(x)
    np.testing.assert_allclose(after, expected, atol=1e-4)


def test_added_layers_keep_the_names_of_the_outputs():
    inputs = keras.Input((6,))
    model = keras.Model(inputs, [layers.Dense(1, name="size")(inputs), top(3, "softmax")(inputs)])
    x, _ = toys.problem(20, 0)
    size, before = model.predict_on_batch(x)
    result = folded(model, every_part(3), x, output="top")
    result = keras.Model.from_config(result.get_config()), result
    assert [one.output_names for one in result] == [["size", "top"]] * 2
    after = result[1].predict_on_batch(x)
    np.testing.assert_array_equal(after[0], size)
    np.testing.assert_allclose(after[1], every_part(3).apply(before), atol=1e-4)


@pytest.mark.parametrize("build", [stack, functional])
def test_added_layers_read_the_logits_behind_a_saturated_sigmoid(build):
    model = build(top(1, "sigmoid", kernel_constraint=keras.constraints.UnitNorm()))
    model.set_weights([np.eye(6, 1), np.zeros(1)])
    x = np.linspace(-2, 30, 9, dtype="float32")[:, None] * np.eye(1, 6, dtype="float32")
    after = folded(model, keras_pcs.Calibration(20), x).predict_on_batch(x)
    np.testing.assert_allclose(after, scipy.special.expit(x[:, :1] / 20), atol=1e-5)


@pytest.mark.parametrize("limit", [0.7, 5])
def test_a_constraint_on_the_head_still_holds(limit):
    model = stack(top(3, "softmax", kernel_constraint=keras.constraints.MaxNorm(limit)))
    model.set_weights([0.6 * np.eye(6, 3), np.zeros(3)])
    x, y = toys.problem(500, 0)
    before = model.predict_on_batch(x)
    expected = keras_pcs.fit_calibration(y, before).apply(before)
    calibrated = keras_pcs.calibrate(model, (x, y), method="temperature")
    assert np.linalg.norm(calibrated.get_weights()[0], axis=0).max() <= limit
    assert len(calibrated.layers) == (2 if limit < 1 else 1)
    np.testing.assert_allclose(calibrated.predict_on_batch(x), expected, atol=1e-4)


def test_a_class_that_the_data_lack_is_still_predicted():
    x, y = toys.problem(2000, 0)
    model, _ = overconfident(HEADS["softmax"][0], x)
    with pytest.warns(UserWarning, match="no sample of class 2"):
        calibrated = keras_pcs.calibrate(model, (x[y != 2], y[y != 2]))
    before, after = (
        np.mean(m.predict_on_batch(x[y == 2]).argmax(1) == 2) for m in (model, calibrated)
    )
    assert after == pytest.approx(before, abs=0.03)


def test_auto_adds_layers_to_a_plain_model_but_keeps_a_subclass():
    x, y = toys.problem(3000, 0)
    y = np.where(np.arange(3000) % 5, y, np.random.default_rng(0).integers(3, size=3000))
    plain, _ = overconfident(HEADS["softmax"][0], x)
    assert keras_pcs.calibrate(plain, (x, y)).layers[-1].name == "calibration"
    own, _ = overconfident(OwnSoftmax, x)
    assert type(keras_pcs.calibrate(own, (x, y))) is OwnSoftmax
