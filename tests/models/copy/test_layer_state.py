"""Layers that know more than their config and their weights say."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import keras_pcs
from keras_pcs.models.copy.model import copy_model, run_eagerly
from tests import toys
from tests.sweep import checks

pytestmark = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="Only TensorFlow has string tensors"
)

X, Y = toys.problem(400, 0)
WORDS = np.array([" ".join(f"w{i}" for i in np.flatnonzero(r > 0)) or "no" for r in X], object)
NUMBERS = (3 * X).astype("int64")


class Centring(layers.Layer):
    """Keeps what it adapted to in an array, which it saves beside its weight."""

    def build(self, shape):
        self.gain = self.add_weight(shape=(), initializer="ones")
        self.centre = np.zeros(shape[1:], "float32")

    def call(self, x):
        return self.gain * (x - self.centre)

    def save_own_variables(self, store):
        super().save_own_variables(store)
        store["centre"] = self.centre

    def load_own_variables(self, store):
        self.gain.assign(store["0"])
        self.centre = store["centre"][...]


class Reader(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.vectorizer = layers.TextVectorization(output_mode="tf_idf")
        self.top = layers.Dense(3, "softmax")

    def call(self, x):
        return self.top(self.vectorizer(x))

    def get_config(self):
        return {"name": self.name}


def behind(layer, x):
    dtype = "string" if x.dtype == object else x.dtype.name
    inputs = keras.Input(x.shape[1:], dtype=dtype)
    return keras.Sequential([inputs, layer, layers.Dense(3, "softmax")]), x


def adapted(layer, x):
    layer.adapt(x)
    return behind(layer, x)


def centred():
    model, x = behind(Centring(), X)
    model.layers[0].centre = X[0]
    return model, x


def subclassed():
    model = Reader()
    model.vectorizer.adapt(WORDS)
    return model, WORDS


def feature_space():
    x = {"band": X[:, 1:2], "size": X[:, :1], "word": WORDS[:, None]}
    kinds = {"word": "string_categorical", "size": "float_normalized", "band": "float_discretized"}
    space = keras.utils.FeatureSpace(kinds, crosses=[("word", "band")])
    space.adapt(tf.data.Dataset.from_tensors(x))
    return keras.Model(space.get_inputs(), layers.Dense(3)(space.get_encoded_features())), x


CASES = {
    "tf-idf of text": lambda: adapted(layers.TextVectorization(output_mode="tf_idf"), WORDS),
    "padded tf-idf": lambda: adapted(
        layers.TextVectorization(20, output_mode="tf_idf", pad_to_max_tokens=True), WORDS
    ),
    "given tf-idf": lambda: behind(
        layers.TextVectorization(
            output_mode="tf_idf", vocabulary=["w0", "w1"], idf_weights=[2, 3.0]
        ),
        WORDS,
    ),
    "tf-idf of strings": lambda: adapted(layers.StringLookup(output_mode="tf_idf"), WORDS[:, None]),
    "tf-idf of integers": lambda: adapted(layers.IntegerLookup(output_mode="tf_idf"), NUMBERS),
    "custom": centred,
    "subclassed": subclassed,
    "feature space": feature_space,
}


# Keras 3.13 warns on every call of a model whose inputs are a `FeatureSpace`'s own dict.
MARKS = {"feature space": pytest.mark.filterwarnings("ignore:The structure of `inputs`")}


@pytest.mark.parametrize("case", [pytest.param(name, marks=MARKS.get(name, ())) for name in CASES])
def test_a_copy_has_what_was_adapted(case):
    model, x = CASES[case]()
    expected = run_eagerly(model, x)
    np.testing.assert_array_equal(run_eagerly(copy_model(model, x), x), expected)


def test_a_search_through_tf_idf_is_saved_and_served(tmp_path):
    keras.utils.set_random_seed(0)
    model, x = CASES["tf-idf of text"]()
    checks.require_keras_to_reload(model, x, tmp_path)  # Keras 3.13 does not.
    run = toys.train(model, tmp_path / "run", (x[:200], Y[:200]), (x[200:], Y[200:]))
    result = run.search(None, fine_tune=None, blend=False).search(0, verbose=0)
    result.save(tmp_path / "result")
    keras_pcs.load_result(tmp_path / "result").model.export(tmp_path / "saved", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "saved")
    served = loaded.serve(x).numpy()
    np.testing.assert_allclose(served, run_eagerly(result.model, x), atol=1e-5)
    assert np.mean(served.argmax(axis=1) == Y) > 0.5
