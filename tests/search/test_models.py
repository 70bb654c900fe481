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
    vectorizer = layers.TextVectorization(output_sequence_length=6)
    vectorizer.adapt(words)
    embedding = layers.Embedding(vectorizer.vocabulary_size(), 8, mask_zero=True)
    body = [vectorizer, embedding, layers.GlobalAveragePooling1D()]
    return stack(keras.Input((), dtype="string"), *body), toys.LOSS, words, Y


def stack(*body, classes=3):
    return keras.Sequential([*body, layers.Dense(classes, "softmax")])


def skips_and_sharing():
    a, b = keras.Input((3,)), keras.Input((3,))
    shared = layers.Dense(8, "relu")
    joined = layers.Concatenate()([shared(a), shared(b)])
    hidden = joined + layers.Dense(16, "relu")(joined)
    model = keras.Model([a, b], layers.Dense(3, "softmax")(hidden))
    return model, toys.LOSS, (X[:, :3], X[:, 3:]), Y


class Gate(layers.Layer):
    def __init__(self, gain, **options):
        super().__init__(**options)
        self.gain = gain

    def build(self, shape):
        self.scale = self.add_weight(shape=shape[1:], initializer="ones")

    def call(self, x):
        return self.gain * self.scale * x


def unregistered():
    doubling = layers.Lambda(lambda x: x + x, output_shape=(8,))
    return stack(keras.Input((6,)), layers.Dense(8), doubling, Gate(0.5)), toys.LOSS, X, Y


def closure():
    def scaled(factor):
        return lambda y, p: factor * keras.losses.sparse_categorical_crossentropy(y, p)

    return toys.network(), scaled(2.0), X, Y


def preprocessing():
    # The features are an image's channels, so flipping keeps the label.
    noise = np.random.default_rng(0).normal(size=(len(X), 4, 4, 6))
    images = (100 + 20 * X[:, None, None] + noise).astype("float32")
    normalization = layers.Normalization()
    normalization.adapt(images)
    first = [keras.Input((4, 4, 6)), layers.RandomFlip(), normalization, layers.GaussianNoise(0.1)]
    return stack(*first, layers.Conv2D(8, 3), layers.Flatten()), toys.LOSS, images, Y


def recurrent():
    return stack(keras.Input((2, 3)), layers.GRU(16)), toys.LOSS, X.reshape(-1, 2, 3), Y


def attention():
    inputs = keras.Input((2, 3))
    tokens = layers.Dense(8)(inputs)
    tokens = tokens + layers.MultiHeadAttention(2, 4, dropout=0.1)(tokens, tokens)
    outputs = layers.Dense(3, "softmax")(layers.Flatten()(layers.LayerNormalization()(tokens)))
    return keras.Model(inputs, outputs), toys.LOSS, X.reshape(-1, 2, 3), Y


class PairStep(keras.Model):
    def train_step(self, *arguments):
        x, y = arguments[-1]
        return super().train_step(*arguments[:-1], (x, y))


def own_step():
    plain = toys.network()
    return PairStep(plain.input, plain.output), toys.LOSS, X, Y


class OwnCompile(Subclassed):
    def get_config(self):
        return {"name": self.name}

    def compile(self, optimizer, loss_fn):
        super().compile(optimizer=optimizer)
        self.loss_fn = loss_fn

    def train_step(self, batch):
        x, y = batch
        with tf.GradientTape() as tape:
            loss = keras.ops.mean(self.loss_fn(y, self(x, training=True)))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


def own_compile():
    if keras.backend.backend() != "tensorflow":
        pytest.skip("Its step is written for TensorFlow")
    return OwnCompile(), keras.losses.sparse_categorical_crossentropy, X, Y


def flat_labels_loss(y, probabilities):
    chosen = keras.ops.take_along_axis(probabilities, keras.ops.cast(y, "int32")[:, None], 1)
    return -keras.ops.log(chosen[:, 0])


class Preprocessor(layers.Layer):
    """With `Task`, what KerasHub does: the preprocessor is outside the model's graph."""

    presets = ()

    def build(self, shape):
        self.late = layers.Rescaling(0.05, -5)

    def call(self, x):
        return self.late(x)


class Task(keras.Model):
    def __init__(self, preprocessor, name=None):
        inputs = keras.Input((6,))
        outputs = layers.Dense(3, "softmax")(layers.Dense(16, "relu")(inputs))
        super().__init__(inputs, outputs, name=name)
        self.preprocessor = preprocessor

    def get_config(self):
        return {"preprocessor": None, "name": self.name}

    def preprocess_samples(self, x):
        return x if self.preprocessor is None else self.preprocessor(x)

    def train_on_batch(self, x, *rest):
        return super().train_on_batch(self.preprocess_samples(x), *rest)


def test_a_preprocessor_outside_the_graph_is_applied_once_to_all_data(tmp_path):
    keras.utils.set_random_seed(0)
    train, *others = (rows((X, Y), np.s_[start::4]) for start in range(4))
    run = toys.train(Task(None), tmp_path, train, None)
    outcomes = []
    for preprocessor, scale, offset in [(None, 1, 0), (Preprocessor(), 20, 100)]:
        run.model.preprocessor = preprocessor
        run.train, run.validation, holdout, test = (
            (scale * x + offset, y) for x, y in [train, *others]
        )
        # A stream of one batch has the same order in any case.
        stream = tf.data.Dataset.from_tensors(run.train)
        search = run.search(None, train_data=stream, holdout=holdout, blend=False)
        result, calibrated = search.search(0, verbose=0), keras_pcs.calibrate(run.model, test)
        assert result.model.preprocessor is calibrated.preprocessor is preprocessor
        nll = result.compare(test).rows["your model"]["nll"]
        outcomes.append([nll, search.evaluate({}).nll, calibrated.get_weights()[-1][0]])
    assert outcomes[1] == pytest.approx(outcomes[0], rel=1e-3)


CASES = {
    "own compile and gradients": own_compile,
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
    "skips and sharing": skips_and_sharing,
    "unregistered layers": unregistered,
    "closure": closure,
    "preprocessing": preprocessing,
    "recurrent": recurrent,
    "attention": attention,
    "1,000 classes": lambda: (toys.network(1000), toys.LOSS, X, 333 * Y),
}


def rows(structure, part):
    return keras.tree.map_structure(lambda array: array[part], structure)


@pytest.mark.parametrize("case", CASES)
def test_train_search_save_and_load(case, tmp_path):
    keras.utils.set_random_seed(0)
    model, loss, x, y = CASES[case]()
    train, validation, test = (rows((x, y), np.s_[start::3]) for start in range(3))
    run = toys.train(model, tmp_path, train, validation, loss=loss)
    check_contract(run, test, from_logits="logits" in case)


def test_a_backbone_that_is_unfrozen_for_a_second_fit(tmp_path):
    keras.utils.set_random_seed(0)
    body = [keras.Input((6,)), layers.Dense(16), layers.BatchNormalization(), layers.ReLU()]
    backbone, inputs = keras.Sequential(body, trainable=False), keras.Input((6,))
    model = keras.Model(inputs, layers.Dense(3, "softmax")(backbone(inputs)))
    train, validation, test = (rows((X, Y), np.s_[start::3]) for start in range(3))
    toys.train(model, tmp_path, train, validation, epochs=3)
    backbone.trainable = True
    run = toys.train(model, tmp_path, train, validation, epochs=3)
    assert keras_pcs.PredecessorStore(tmp_path).epochs == [1, 2, 3, 4, 5, 6]
    check_contract(run, test)


def test_layers_of_a_nested_model_frozen_after_training_keep_their_weights(tmp_path):
    body = keras.Sequential([keras.Input((6,)), layers.Dense(6), layers.Dense(6)])
    run = toys.train(stack(keras.Input((6,)), body), tmp_path, (X[:99], Y[:99]), (X[99:], Y[99:]))
    trained, store = run.model.get_weights(), keras_pcs.PredecessorStore(tmp_path)
    body.layers[0].trainable = False
    last = dict.fromkeys(store.blocks, 6)
    nll = keras_pcs.metrics.negative_log_likelihood(Y[99:], run.model.predict_on_batch(X[99:]))
    assert run.search(None, fine_tune=None, holdout=None).evaluate(last).nll == pytest.approx(nll)
    store.load_into(run.model, dict.fromkeys(store.blocks, 1))
    assert not any(map(np.array_equal, run.model.get_weights(), trained))
    store.load_into(run.model, last)
    assert toys.same_weights(run.model.get_weights(), trained)


@pytest.mark.parametrize("loss", ["crossentropy", flat_labels_loss])
def test_any_loss_that_fit_takes_will_fine_tune(loss, tmp_path):
    run = toys.train(toys.network(), tmp_path, (X[:99], Y[:99]), (X[99:], Y[99:]), loss=loss)
    assert run.search(None).evaluate({}).error < 0.5


def test_a_moving_average_of_the_weights(tmp_path):
    model = toys.network()
    model.compile(keras.optimizers.Adam(0.01, use_ema=True, ema_momentum=0.8), toys.LOSS)
    train, validation, test = (rows((X, Y), np.s_[start::3]) for start in range(3))
    model.fit(*train, epochs=6, callbacks=[keras_pcs.PredecessorCheckpoint(tmp_path)], verbose=0)
    check_contract(toys.Run(model, tmp_path, train, validation), test)


def test_sample_and_class_weights(tmp_path):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X)).astype("float32")
    train, validation, test = (rows((X, Y, weights), np.s_[start::3]) for start in range(3))
    class_weight = {0: 5.0, 1: 1.0, 2: 1.0}
    run = toys.train(toys.network(), tmp_path, train[:2], validation, class_weight=class_weight)
    tuning = keras_pcs.FineTuning(class_weight=class_weight)
    check_contract(run, test, train_data=train, fine_tune=tuning)


def check_contract(run, test, from_logits=False, **options):
    """The search runs every stage, and what is saved and loaded is what the comparison scored."""
    shuffled = tf.data.Dataset.from_tensor_slices(run.validation).shuffle(200).batch(32)
    strategy = keras_pcs.strategies.RandomSearch()
    search = run.search(None, validation_data=shuffled, strategy=strategy, **options)
    result = search.search(3, verbose=0)
    assert not any(trial.failed for trial in [*result.trials, search.evaluate({})])
    assert {"cool-down", "blend"} - set(result.to_dict()["rows"]) == (
        {"cool-down"} if "fine_tune" in options else set()
    )

    result.model.save(run.folder / "model.keras")
    custom = {cls.__name__: cls for cls in (Subclassed, PairStep, OwnCompile, Gate)}
    loaded = keras.saving.load_model(run.folder / "model.keras", custom, safe_mode=False)
    predicted = loaded.predict(test[0], verbose=0)
    nll = keras_pcs.metrics.negative_log_likelihood(
        test[1], predicted, from_logits=from_logits, sample_weight=(*test, None)[2]
    )
    comparison = result.compare(test)
    lines = str(comparison).splitlines()
    (marked,) = {line[2:].split("  ")[0] for line in lines if line.startswith("* ")}
    assert nll == pytest.approx(comparison.rows[marked]["calibrated_nll"], abs=1e-3)
    assert nll < 0.9 * np.log(len(np.unique(test[1], axis=0)))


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
