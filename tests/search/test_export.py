"""What `export` writes is loaded in its own runtime, and gives the model's probabilities."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import keras_pcs
from keras_pcs.engine.working import WorkingModel
from tests import toys

pytestmark = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="Other backends need converters of their own"
)

X, Y = toys.problem(400, 0)
# The features lie side by side in an image, so a flip changes the prediction.
IMAGES = np.repeat(X[:, None, :, None], 4, axis=1)
NAMED = {"wide": X[:, 2:], "narrow": X[:, :2]}
FOLDED = keras_pcs.Calibration(1.5, [0, 0.3, -0.2], matrix=0.1 * np.eye(3)[::-1])
APPENDED = keras_pcs.Calibration(1.5, [0, 0.3, -0.2], bend=(1.1, 0.2, -0.1), floor=0.02)


def saved_model(model, folder, x):
    model.export(folder / "saved", verbose=False)
    loaded = tf.saved_model.load(folder / "saved")
    return loaded.serve(x).numpy()


def litert(model, folder, x):
    runtime = pytest.importorskip("ai_edge_litert.interpreter")
    model.export(str(folder / "model.tflite"), format="litert", verbose=False)
    run = runtime.Interpreter(str(folder / "model.tflite")).get_signature_runner("serving_default")
    (output,) = run(**feed(list(run.get_input_details()), x)).values()
    return output


def onnx(model, folder, x):
    runtime = pytest.importorskip("onnxruntime")
    model.export(folder / "model.onnx", format="onnx", verbose=False)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(folder / "model.onnx", options)
    (output,) = session.run(None, feed([entry.name for entry in session.get_inputs()], x))
    return output


def feed(names, x):
    return x if isinstance(x, dict) else {names[0]: x}


def check(model, folder, x, runtimes=(saved_model, litert, onnx)):
    """Exports before anything else has called the model, and returns its predictions."""
    batch = keras.tree.map_structure(lambda array: array[:33], x)
    served = {runtime.__name__: runtime(model, folder, batch) for runtime in runtimes[::-1]}
    predicted = model.predict_on_batch(batch)
    for name, output in served.items():
        np.testing.assert_allclose(output, predicted, rtol=0, atol=1e-5, err_msg=name)
    return predicted


def built(model, x, calibration):
    working = WorkingModel(model, x)
    return working.blueprint.build(working.weights(), calibration)


def body():
    return [layers.Dense(8, "relu"), layers.BatchNormalization(), layers.Dropout(0.5)]


def sequential():
    return keras.Sequential([keras.Input((6,)), *body(), layers.Dense(3, "softmax")]), X


def named_inputs():
    inputs = {name: keras.Input(part.shape[1:], name=name) for name, part in NAMED.items()}
    hidden = layers.Dense(8, "relu")(layers.Concatenate()(list(inputs.values())))
    return keras.Model(inputs, layers.Dense(3, "softmax")(hidden)), NAMED


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.stack = [layers.RandomFlip(), layers.Flatten(), *body(), layers.Dense(3, "softmax")]

    def call(self, x):
        for layer in self.stack:
            x = layer(x)
        return x


def subclassed():
    model = Subclassed()
    model(IMAGES[:1])
    return model, IMAGES


@pytest.mark.parametrize("calibration", [FOLDED, APPENDED], ids=["folded", "appended"])
@pytest.mark.parametrize("make", [sequential, named_inputs, subclassed])
def test_every_kind_of_model_and_calibration_exports(make, calibration, tmp_path):
    keras.utils.set_random_seed(0)
    model, x = make()
    result = built(model, x, calibration)
    assert ("calibration" in [layer.name for layer in result.layers]) == (calibration is APPENDED)
    expected = calibration.apply(model(x, training=False)[:33])
    np.testing.assert_allclose(check(result, tmp_path, x), expected, atol=1e-5)


def test_the_inputs_of_a_wrapped_subclass_keep_their_names(tmp_path):
    class Named(keras.Model):
        def build(self, shapes):
            self.top = layers.Dense(3, "softmax")

        def call(self, x):
            return self.top(keras.ops.concatenate([x["wide"], x["narrow"]], axis=1))

    model = Named()
    model(NAMED)
    check(built(model, NAMED, APPENDED), tmp_path, NAMED, [onnx])


def test_a_layer_that_cannot_be_copied_is_off_in_the_export_and_unchanged_for_the_user(tmp_path):
    class Shift(layers.Layer):
        def __init__(self, amounts):
            super().__init__()
            self.amounts = amounts

        def call(self, x, training=True):
            return x + next(self.amounts) if training else x

    shift = Shift(itertools.repeat(1.0))
    model = keras.Sequential([keras.Input((6,)), shift, layers.Dense(3, "softmax")])
    result = built(model, X, FOLDED)
    assert result.layers[0] is shift
    np.testing.assert_array_equal(shift(X), X + 1)
    check(result, tmp_path, X, [saved_model, onnx])


def test_one_sigmoid_with_every_part_appended(tmp_path):
    model = toys.network(1, "sigmoid")
    calibration = keras_pcs.Calibration(1.5, [0, 0.3], bend=(1.1, 0.2, -0.1), floor=0.02)
    predicted = check(built(model, X, calibration), tmp_path, X)
    np.testing.assert_allclose(predicted, calibration.apply(model(X[:33])), atol=1e-5)


def test_coupled_labels_in_channels_first_and_as_logarithms(tmp_path):
    parts = [layers.Dense(3, "log_sigmoid"), layers.Permute((3, 1, 2))]
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), *parts])
    lines = [[0.5, 0], [1, 1], [2, -1]]
    calibration = keras_pcs.Calibration(2, by_label=lines, coupling=(1.1, 0.3, -0.5, -1))
    predicted = check(built(model, IMAGES, calibration), tmp_path, IMAGES)
    expected = calibration.apply(np.exp(model(IMAGES[:33])), axis=1)
    np.testing.assert_allclose(np.exp(predicted), expected, atol=1e-5)


def test_a_tagger_with_a_mask(tmp_path):
    parts = [layers.Embedding(9, 4, mask_zero=True), layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((6,), dtype="int32"), *parts])
    tokens = np.abs(2 * X).astype("int32") % 9
    check(built(model, tokens, APPENDED), tmp_path, tokens)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A functional model with augmentation, both nested and not, and with noise and dropout."""
    keras.utils.set_random_seed(0)
    nested = keras.Sequential([layers.RandomRotation(0.02), layers.RandomContrast(0.1, (-9, 9))])
    x = inputs = keras.Input(IMAGES.shape[1:])
    for layer in [layers.RandomFlip("vertical"), nested, layers.GaussianNoise(0.1)]:
        x = layer(x)
    x = layers.Dropout(0.1)(layers.Flatten()(layers.Conv2D(4, 3, activation="relu")(x)))
    model = keras.Model(inputs, layers.Dense(3, "softmax")(x))
    folder = tmp_path_factory.mktemp("run")
    run = toys.train(model, folder, (IMAGES[:200], Y[:200]), (IMAGES[200:], Y[200:]))
    return run, run.search(None, blend=False, fine_tune=None).search(0, verbose=0)


def test_a_result_exports_the_probabilities_that_were_scored(searched, tmp_path):
    _, result = searched
    predicted = check(result.model, tmp_path, IMAGES)
    scored = result.compare((IMAGES[:33], Y[:33])).rows[result.to_dict()["result"]]
    nll = keras_pcs.metrics.negative_log_likelihood(Y[:33], predicted)
    assert nll == pytest.approx(scored["calibrated_nll"], abs=1e-5)


def test_so_does_every_other_model_that_comes_back(searched, tmp_path):
    run, result = searched
    result.save(tmp_path / "result")
    loaded = keras_pcs.load_result(tmp_path / "result").model
    np.testing.assert_array_equal(
        check(loaded, tmp_path, IMAGES), result.model.predict_on_batch(IMAGES[:33])
    )
    check(result.candidate("plain average"), tmp_path, IMAGES)
    check(keras_pcs.calibrate(run.model, run.validation), tmp_path, IMAGES)


def test_a_result_is_still_safe_after_saving_and_loading(searched, tmp_path):
    searched[1].model.save(tmp_path / "model.keras")
    check(keras.saving.load_model(tmp_path / "model.keras"), tmp_path, IMAGES, [saved_model])


def test_keras_exports_the_users_own_model_with_its_augmentation_on(searched, tmp_path):
    model = searched[0].model
    served = saved_model(model, tmp_path, IMAGES)
    assert np.abs(served - model.predict_on_batch(IMAGES)).max() > 0.01
    # What the manual advises for any such model.
    inputs = keras.Input(IMAGES.shape[1:])
    check(keras.Model(inputs, model(inputs, training=False)), tmp_path, IMAGES, [saved_model])
