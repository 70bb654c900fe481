"""A model with added layers survives every way that Keras saves, and keeps its mask."""

import json
import pickle

import keras
import numpy as np
import pytest
from keras import layers, ops

from keras_pcs import Calibration
from keras_pcs.calibration.fold.into_head import fold
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.models.copy.model import as_tensors, run_eagerly
from keras_pcs.models.heads.masks import mask_of
from tests import toys
from tests.one_head import read_head

RNG = np.random.default_rng(0)
X, IMAGES = toys.problem(8, 0)[0], RNG.normal(size=(4, 2, 5, 6)).astype("float32")
REAL = np.arange(5) < RNG.integers(1, 5, (8, 1))
TOKENS = (RNG.integers(1, 9, REAL.shape) * REAL).astype("int32")
CURVED = {"bend": (1.1, 0.2, -0.1), "floor": 0.02}
CLASSES = Calibration(1.5, [0, 0.3, -0.2], matrix=0.1 * np.eye(3)[::-1], **CURVED)
BINARY = Calibration(1.5, [0, 0.3], **CURVED)
LABELS = Calibration(2, by_label=[[0.5, 0], [1, 1], [2, -1]], coupling=(1.1, 0.3, -0.5, -1))


def sequential(x, *parts):
    return keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype), *parts])


def functional(x, *parts):
    values = inputs = keras.Input(x.shape[1:], dtype=x.dtype)
    for part in parts:
        values = part(values)
    return keras.Model(inputs, values)


def words():
    return layers.Embedding(9, 4, embeddings_initializer="he_normal", mask_zero=True)


def twice(x, layer, squash):
    return functional(x, layer, layer, squash)


def normalised():
    return [layers.Dense(3), layers.LayerNormalization()]  # No weights of these hold a matrix.


# How the model is built, its inputs, its layers, and a calibration that its weights cannot hold.
CASES = {
    "floor": (sequential, X, lambda: [layers.Dense(3, "softmax")], Calibration(floor=0.05)),
    "matrix": (functional, X, lambda: [*normalised(), layers.Softmax()], CLASSES),
    "one sigmoid": (
        functional,
        X,
        lambda: [layers.Dense(1, "sigmoid"), layers.Reshape(())],
        BINARY,
    ),
    "labels": (sequential, X, lambda: [layers.Dense(6), layers.Dense(3, "sigmoid")], LABELS),
    "channels first": (
        functional,
        IMAGES,
        lambda: [sequential(IMAGES, layers.Dense(3, "softmax"), layers.Permute((3, 1, 2)))],
        CLASSES,
    ),
    "shared": (twice, X[:, :3], lambda: [layers.Dense(3), layers.Softmax()], CLASSES),
    "tokens": (sequential, TOKENS, lambda: [words(), layers.Dense(3, "softmax")], CLASSES),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """The calibrated model, its inputs and what it must predict, and the user's architecture."""
    keras.utils.set_random_seed(0)
    build, x, parts, calibration = CASES[request.param]
    model = build(x, *parts())
    head = read_head(model, x)
    expected = calibration.apply(run_eagerly(model, x), axis=head.kind.axis)
    return fold(model, [head], calibration, x), x, expected, lambda: build(x, *parts())


def check(model, x, expected):
    outputs = model(as_tensors(x))
    real = REAL if x is TOKENS else slice(None)
    np.testing.assert_allclose(ops.convert_to_numpy(outputs)[real], expected[real], atol=1e-5)
    if x is TOKENS:
        np.testing.assert_array_equal(ops.convert_to_numpy(mask_of(outputs)), REAL)


def test_it_loads_from_an_h5_file_and_names_no_class_but_those_of_keras(case, tmp_path):
    model, x, expected, _ = case
    check(model, x, expected)
    assert "keras_pcs" not in json.dumps(model.get_config())
    model.save(tmp_path / "model.h5")
    check(keras.saving.load_model(tmp_path / "model.h5"), x, expected)


def test_it_is_pickled_and_cloned_and_takes_its_own_weights(case, tmp_path):
    model, x, expected, _ = case
    check(pickle.loads(pickle.dumps(model)), x, expected)  # A pickle holds a `.keras` file.
    model.save_weights(tmp_path / "model.weights.h5")
    clone = keras.models.clone_model(model)
    clone.load_weights(tmp_path / "model.weights.h5")
    check(clone, x, expected)


@pytest.mark.filterwarnings("ignore:Skipping nested container")  # Keras's, before it raises.
def test_its_weights_do_not_load_into_the_architecture_that_lacks_the_layers(case, tmp_path):
    model, _, _, own = case
    model.save_weights(tmp_path / "model.weights.h5")
    model.save(tmp_path / "model.h5")
    for name in ("model.weights.h5", "model.h5"):
        with pytest.raises(ValueError, match=r"could not be loaded|count mismatch"):
            own().load_weights(tmp_path / name)
    with pytest.raises(ValueError, match="was expecting"):
        own().set_weights(model.get_weights())


def test_the_users_layers_are_still_found_by_name():
    model = toys.network()
    features = run_eagerly(keras.Model(model.input, model.get_layer("second").output), X)
    result = fold(model, [read_head(model, X)], CLASSES, X)
    found = run_eagerly(keras.Model(result.input, result.get_layer("second").output), X)
    np.testing.assert_array_equal(found, features)


class Task(keras.Model):
    """Like KerasHub's, it runs its preprocessor outside its graph."""

    def __init__(self, name=None):
        plain = functional(X, layers.Dense(3, "softmax"))
        super().__init__(plain.input, plain.output, name=name)
        self.preprocessor = np.tanh

    def get_config(self):
        return {"name": self.name}

    def preprocess_samples(self, x):
        return self.preprocessor(x)


def test_a_result_that_would_take_raw_inputs_for_prepared_ones_is_refused():
    model = Task()
    blueprint = Blueprint(model, (read_head(model, X),), X)
    assert type(blueprint.build({}, Calibration(2))) is Task
    with pytest.raises(ValueError, match="would lose its preprocessor"):
        blueprint.build({}, CLASSES)


def test_masked_outputs_keep_their_masks_and_their_names():
    inputs = keras.Input((None,), dtype="int32", name="tokens")
    hidden = words()(inputs)
    outputs = [layers.Dense(3, "sigmoid", name=name)(hidden) for name in ("tags", "other")]
    model = keras.Model(inputs, outputs)
    tags, other = run_eagerly(model, TOKENS)
    result = fold(model, [read_head(model, TOKENS, output="tags")], LABELS, TOKENS)
    assert (result.input.name, result.output_names) == ("tokens", ["tags", "other"])
    for position, expected in enumerate([LABELS.apply(tags), other]):
        check(lambda x, position=position: result(x)[position], TOKENS, expected)


def test_the_logits_behind_an_output_stay_as_they_are_where_they_are_another():
    logits = layers.Dense(3, name="logits")(inputs := keras.Input((6,)))
    model = keras.Model(inputs, [logits, layers.Softmax(name="shares")(logits)])
    before = run_eagerly(model, X)
    result = fold(model, [read_head(model, X, output=["shares"])], CLASSES, X)
    assert result.output_names == ["logits", "shares"]
    after = run_eagerly(result, X)
    np.testing.assert_array_equal(after[0], before[0])
    np.testing.assert_allclose(after[1], CLASSES.apply(before[1]), atol=1e-5)
