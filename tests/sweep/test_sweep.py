"""What Keras can save and reload, we can calibrate."""

import inspect

import keras
import numpy as np
import pytest

from tests.sweep import bodies, checks, heads

pytestmark = pytest.mark.slow

SEARCHED_BODIES = [
    *("BatchNormalization", "Bidirectional", "Dense: LoRA", "Dense: float8", "Dense: int8"),
    *("Discretization", "Embedding: masking", "IntegerLookup: tf_idf", "MultiHeadAttention"),
    *("Normalization", "RandomCrop", "ReversibleEmbedding", "STFTSpectrogram"),
    *("SpectralNormalization", "TextVectorization: tf_idf", "TimeDistributed: a model"),
]
SEARCHED_HEADS = [
    *("LoRA", "Softmax as the activation", "batch norm last", "ensemble", "log_softmax"),
    *("ops.softmax", "rare mask, with a loss", "rare offset", "rare second head"),
    "squeezed sigmoid",
]
# The smallest member of each family, and the smallest side that it takes.
APPLICATIONS = {
    "ConvNeXtTiny": 32,
    "DenseNet121": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "InceptionResNetV2": 75,
    "InceptionV3": 75,
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "NASNetMobile": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "VGG16": 32,
    "Xception": 71,
}


def test_no_layer_of_keras_is_forgotten():
    classes = {each for each in vars(keras.layers).values() if inspect.isclass(each)}
    names = {name.split(":")[0] for name in bodies.BODIES} | bodies.LEFT_OUT
    assert classes - {getattr(keras.layers, name, None) for name in names} == set()


@pytest.mark.parametrize("name", bodies.BODIES)
def test_a_layer_is_calibrated(name, tmp_path):
    rng = checks.seeded(name)
    model, x = bodies.BODIES[name](rng)
    checks.require_keras_to_reload(model, x, tmp_path)
    checks.check_temperature(model, x, rng, tmp_path)


@pytest.mark.parametrize("name", SEARCHED_BODIES)
def test_a_layer_is_searched(name, tmp_path):
    rng = checks.seeded(name)
    model, x = bodies.BODIES[name](rng)
    checks.require_keras_to_reload(model, x, tmp_path)
    checks.check_search(model, x, rng, tmp_path)


@pytest.mark.parametrize("name", heads.HEADS)
def test_a_head_is_calibrated(name, tmp_path):
    rng, ending = checks.seeded(name), heads.HEADS[name]
    model, x = heads.build(name, rng)
    checks.require_keras_to_reload(model, x, tmp_path)
    options = {"from_logits": ending.from_logits}
    checks.check_temperature(model, x, rng, tmp_path, tolerance=ending.tolerance, **options)
    checks.check_default(model, x, rng, tmp_path, **options)


@pytest.mark.parametrize("name", SEARCHED_HEADS)
def test_a_head_is_searched(name, tmp_path):
    rng = checks.seeded(name)
    model, x = heads.build(name, rng)
    checks.require_keras_to_reload(model, x, tmp_path)
    checks.check_search(model, x, rng, tmp_path, from_logits=heads.HEADS[name].from_logits)


def application(name, rng):
    shape = (APPLICATIONS[name], APPLICATIONS[name], 3)
    model = getattr(keras.applications, name)(weights=None, input_shape=shape, classes=3)
    x = rng.uniform(0, 255, (96, *shape)) * rng.uniform(size=(96, 1, 1, 3))
    x = x.astype("float32")
    # With its initial statistics, such a network gives every image the same prediction.
    norms = [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]
    for layer in norms:
        layer.momentum = 0.0
    model(x, training=True)
    head = next(layer for layer in reversed(model.layers) if layer.weights)
    features = checks.run(keras.Model(model.input, head.input), x).reshape(len(x), -1)
    checks.spread(head, features @ np.reshape(head.get_weights()[0], (-1, 3)))
    return model, x


@pytest.mark.parametrize("name", APPLICATIONS)
def test_an_application_is_calibrated(name, tmp_path):
    rng = checks.seeded(name)
    checks.check_temperature(*application(name, rng), rng, tmp_path)


def test_an_application_is_searched(tmp_path):
    rng = checks.seeded("MobileNetV3Small")
    checks.check_search(*application("MobileNetV3Small", rng), rng, tmp_path)
