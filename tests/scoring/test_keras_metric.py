import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

from keras_pcs.metrics import ExpectedCalibrationError, expected_calibration_error


def make_data(width):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(50, width)).astype("float32")
    return logits, rng.integers(0, max(width, 2), 50), rng.uniform(0, 2, 50).astype("float32")


def make_model(width, **compile_arguments):
    model = keras.Sequential([keras.Input((width,)), keras.layers.Dense(width)])
    model.set_weights([np.eye(width), np.zeros(width)])
    model.compile(**compile_arguments)
    return model


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("form", ["flat", "column", "one_hot"])
@pytest.mark.parametrize("width", [1, 2, 4])
def test_batches_add_up_to_the_function(width, form, from_logits):
    outputs, labels, weights = make_data(width)
    if not from_logits:
        outputs = expit(outputs) if width == 1 else softmax(outputs, axis=1)
    forms = {"flat": labels, "column": labels[:, None], "one_hot": np.eye(max(width, 2))[labels]}
    labels = forms[form]
    metric = ExpectedCalibrationError(7, from_logits=from_logits)
    for batch in (slice(0, 1), slice(1, 50)):
        metric.update_state(labels[batch], outputs[batch], weights[batch])
    expected = expected_calibration_error(
        labels, outputs, from_logits=from_logits, num_bins=7, sample_weight=weights
    )
    assert float(metric.result()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "num_bins", "expected"),
    [
        ([0, 1], [[0.95, 0.05], [1, 0]], 15, 0.475),
        ([0, 0], [0.25, 0.75], 15, 0.25),
        ([True, False], [0.6, 0.55], 15, 0.075),
        ([0, 1], [0.4, 0.45], 15, 0.075),
        ([0, 0], [0.25, 0.75], 1, 0.25),
    ],
)
def test_edges_and_sigmoids(y_true, y_pred, num_bins, expected):
    value = ExpectedCalibrationError(num_bins)(np.array(y_true), np.array(y_pred))
    assert float(value) == pytest.approx(expected, abs=1e-6)


def test_reset_forgets_earlier_batches():
    metric = ExpectedCalibrationError()
    assert float(metric([0], [0.9])) == pytest.approx(0.9)
    metric.reset_state()
    assert float(metric.result()) == 0


def test_half_precision_does_not_stop_the_count():
    metric = ExpectedCalibrationError(dtype="float16")
    value = metric(np.ones(70_000), np.full(70_000, 0.75, "float16"))
    assert float(value) == 0.25


@pytest.mark.parametrize(
    ("label", "row"),
    [(1, [-1.0, 2.0]), (1, [0.9, 0.8]), (2, [0.5, 0.5]), (1.5, [0.5, 0.5]), ([1, 1], [0.5, 0.5])],
)
def test_bad_values_give_nan_unless_their_weight_is_zero(label, row):
    assert np.isnan(float(ExpectedCalibrationError()([label], [row])))
    metric = ExpectedCalibrationError()
    metric.update_state([label], [row], sample_weight=[0])
    assert float(metric([1], [0.75])) == pytest.approx(0.25)


def test_bad_shapes_and_arguments_are_refused():
    with pytest.raises(ValueError, match="num_bins"):
        ExpectedCalibrationError(0)
    with pytest.raises(ValueError, match="`y_true` has shape"):
        ExpectedCalibrationError()(np.zeros(2), np.zeros((2, 3, 4)))
    with pytest.raises(ValueError, match="`y_true` has shape"):
        ExpectedCalibrationError()(np.zeros((2, 3)), np.zeros((2, 4)))


# On torch, compiling needs a C++ compiler and takes far longer than the rest of the suite.
@pytest.mark.parametrize("jit", [False] if keras.backend.backend() == "torch" else [False, True])
@pytest.mark.parametrize("width", [1, 4])
def test_in_a_compiled_model(width, jit):
    logits, labels, weights = make_data(width)
    model = make_model(
        width,
        loss=lambda y_true, y_pred: y_pred[:, 0],
        metrics=[ExpectedCalibrationError(from_logits=True)],
        weighted_metrics=[ExpectedCalibrationError(from_logits=True, name="weighted")],
        jit_compile=jit,
    )
    logs = model.evaluate(
        logits, labels, sample_weight=weights, batch_size=25, return_dict=True, verbose=0
    )
    for name, sample_weight in (("ece", None), ("weighted", weights)):
        expected = expected_calibration_error(
            labels, logits, from_logits=True, sample_weight=sample_weight
        )
        assert logs[name] == pytest.approx(expected, abs=1e-5)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="Only TensorFlow hides shapes.")
@pytest.mark.parametrize("y_true", [[[1.0]], [[0.0, 1.0]]])
def test_labels_whose_width_is_unknown_while_tracing(y_true):
    import tensorflow as tf

    metric = ExpectedCalibrationError()
    update = tf.function(
        lambda labels: metric.update_state(labels, [[0.25, 0.75]]),
        input_signature=[tf.TensorSpec((None, None))],
    )
    update(y_true)
    assert float(metric.result()) == pytest.approx(0.25)


def test_callbacks_know_that_lower_is_better():
    logits, labels, _ = make_data(4)
    model = make_model(
        4,
        optimizer=keras.optimizers.SGD(0.3),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[ExpectedCalibrationError(1, from_logits=True)],
    )
    stop = keras.callbacks.EarlyStopping("ece", patience=3)
    history = model.fit(logits, labels, batch_size=50, epochs=3, callbacks=[stop], verbose=0)
    assert stop.best == min(history.history["ece"]) < max(history.history["ece"])


def test_it_is_saved_with_a_model(tmp_path):
    logits, labels, _ = make_data(4)
    model = make_model(
        4,
        optimizer="sgd",
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[ExpectedCalibrationError(4, from_logits=True, name="coarse")],
    )
    model.optimizer.build(model.trainable_weights)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    expected = expected_calibration_error(labels, logits, from_logits=True, num_bins=4)
    logs = loaded.test_on_batch(logits, labels, return_dict=True)
    assert logs["coarse"] == pytest.approx(expected, abs=1e-5)
