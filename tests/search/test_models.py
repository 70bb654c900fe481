"""The whole job on the kinds of model and data that `fit` takes."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import keras_pcs
from tests import toys

X, Y = toys.problem(500, 0)


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.body, self.norm = layers.Dense(8, "relu"), layers.BatchNormalization()
        self.top = layers.Dense(3, "softmax")

    def call(self, x, training=False):
        return self.top(self.norm(self.body(x), training=training))


def two_inputs(named):
    a, b = keras.Input((2,), name="a"), keras.Input((4,), name="b")
    hidden = layers.Concatenate()([layers.Dense(8, "relu")(a), layers.Dense(8, "relu")(b)])
    model = keras.Model({"a": a, "b": b} if named else [a, b], layers.Dense(3, "softmax")(hidden))
    return model, toys.LOSS, {"b": X[:, 2:], "a": X[:, :2]} if named else (X[:, :2], X[:, 2:]), Y


def mixed_precision():
    inputs = keras.Input((6,))
    hidden = layers.Dense(8, "relu", dtype="mixed_float16")(inputs)
    model = keras.Model(inputs, layers.Dense(3, "softmax")(hidden))
    model.dtype_policy = "mixed_float16"
    return model, toys.LOSS, X, Y


def text():
    if keras.backend.backend() != "tensorflow":
        pytest.skip("Only TensorFlow has string tensors")
    words = np.array(
        [" ".join(f"w{i}" for i in np.flatnonzero(row > 0)) or "no" for row in X], object
    )
    vectorizer = layers.TextVectorization(output_mode="multi_hot")
    vectorizer.adapt(words)
    stack = [
        keras.Input((), dtype="string"),
        vectorizer,
        layers.Dense(8),
        layers.Dense(3, "softmax"),
    ]
    return keras.Sequential(stack), toys.LOSS, words, Y


class PairStep(keras.Model):
    def train_step(self, *arguments):
        x, y = arguments[-1]
        return super().train_step(*arguments[:-1], (x, y))


def own_step():
    plain = toys.network()
    return PairStep(plain.input, plain.output), toys.LOSS, X, Y


CASES = {
    "own train_step": own_step,
    "one-hot logits": lambda: (
        toys.network(3, None),
        keras.losses.CategoricalCrossentropy(from_logits=True),
        X,
        np.eye(3)[Y],
    ),
    "sigmoid": lambda: (toys.network(1, "sigmoid"), "binary_crossentropy", X, Y == 0),
    "dict of inputs": lambda: two_inputs(True),
    "tuple of inputs": lambda: two_inputs(False),
    "subclassed": lambda: (Subclassed(), toys.LOSS, X, Y),
    "mixed precision": mixed_precision,
    "text": text,
}


def rows(structure, part):
    return keras.tree.map_structure(lambda array: array[part], structure)


@pytest.mark.parametrize("case", CASES)
def test_train_search_save_and_load(case, tmp_path):
    keras.utils.set_random_seed(0)
    model, loss, x, y = CASES[case]()
    train, validation, test = (rows((x, y), np.s_[start::3]) for start in range(3))
    run = toys.train(model, tmp_path, train, validation, loss=loss)
    shuffled = tf.data.Dataset.from_tensor_slices(validation).shuffle(200).batch(32)
    search = run.search(
        None, validation_data=shuffled, strategy=keras_pcs.strategies.RandomSearch()
    )
    result = search.search(3, verbose=0)
    assert not any(trial.failed for trial in result.trials)

    result.model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(
        tmp_path / "model.keras", {"Subclassed": Subclassed, "PairStep": PairStep}
    )
    predicted = loaded.predict(test[0], verbose=0)
    nll = keras_pcs.metrics.negative_log_likelihood(
        test[1], predicted, from_logits="logits" in case
    )
    (marked,) = {
        line[2:].split("  ")[0]
        for line in str(result.compare(test)).splitlines()
        if line.startswith("* ")
    }
    assert nll == pytest.approx(result.compare(test).rows[marked]["calibrated_nll"], abs=1e-3)
    assert nll < 0.9 * np.log(max(2, predicted.shape[1]))


def test_one_of_several_outputs(tmp_path):
    base = toys.network()
    model = keras.Model(
        base.input, [layers.Dense(1, name="size")(base.layers[-2].output), base.output]
    )
    train, validation = (
        rows((X, {"size": X[:, 0], "head": Y}), np.s_[start::2]) for start in range(2)
    )
    run = toys.train(model, tmp_path, train, validation, loss={"size": "mse", "head": toys.LOSS})
    with pytest.raises(ValueError, match=r"several outputs.*\['size', 'head'\]"):
        run.search(None)
    search = run.search(None, output="head", strategy=keras_pcs.strategies.RandomSearch())
    size, probabilities = search.search(2, verbose=0).model.predict_on_batch(X)
    assert size.shape == (500, 1)
    assert np.mean(probabilities.argmax(1) == Y) > 0.6
