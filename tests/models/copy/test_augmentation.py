"""`export` calls a model without `training`, and so do these tests."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_pcs
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.copy.model import copy_model
from keras_pcs.models.heads.detect import Hints
from tests import toys

IMAGES = np.random.default_rng(0).integers(256, size=(16, 6, 6, 3)).astype("float32")


class Jitter(layers.Layer):
    def call(self, x, training=True):
        return x + 50 * keras.random.normal(x.shape[1:], seed=0) if training else x


def classifier(*front, dtype="float32"):
    keras.utils.set_random_seed(0)
    back = [layers.Flatten(), layers.Dropout(0.5), layers.Dense(3, name="top"), layers.Softmax()]
    model = keras.Sequential([keras.Input((6, 6, 3), dtype=dtype), *front, *back])
    model.get_layer("top").kernel.assign(model.get_layer("top").kernel / 200)
    return model


def result_of(model, images=IMAGES):
    """The calibration folds, so it shows that the head is still found."""
    calibration = keras_pcs.Calibration(2)
    working = WorkingModel(model, images, hints=Hints(from_logits=False))
    result = working.blueprint.build(working.weights(), calibration)
    return result, calibration.apply(called(model, images, training=False))


def called(model, images=IMAGES, **options):
    return keras.ops.convert_to_numpy(model(images, **options))


FRONTS = {
    "several": lambda: [layers.RandomFlip(), layers.RandomBrightness(0.5), layers.RandomZoom(0.3)],
    "nested": lambda: [keras.Sequential([layers.Resizing(4, 4), layers.RandomFlip()])],
    "layers inside a layer": lambda: [layers.RandAugment()],
    "pipeline": lambda: [layers.Pipeline([layers.RandomFlip(), layers.Rescaling(0.5)])],
    "pipeline that wakes dropout": lambda: [layers.Pipeline([layers.Resizing(4, 4)])],
    "crop": lambda: [layers.RandomCrop(6, 6), layers.RandomFlip()],
}


@pytest.mark.parametrize("name", FRONTS)
def test_a_result_never_augments_even_after_saving(name, tmp_path):
    model = classifier(*FRONTS[name]())
    config = model.get_config()
    result, expected = result_of(model)
    assert type(result) is keras.Sequential
    assert [layer.name for layer in result.layers] == [layer.name for layer in model.layers]
    assert model.get_config() == config
    result.save(tmp_path / "model.keras")
    for one in (result, keras.saving.load_model(tmp_path / "model.keras")):
        np.testing.assert_allclose(called(one), expected, atol=1e-5)


def test_dropout_in_a_nested_model_stays_off(tmp_path):
    inputs = keras.Input((6, 6, 3))
    flipped = layers.RandomFlip()(layers.Rescaling(0.5)(inputs))
    result, expected = result_of(keras.Model(inputs, classifier()(layers.RandomZoom(0.2)(flipped))))
    result.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(called(loaded), expected, atol=1e-5)


def test_integer_images_still_become_floats():
    images = IMAGES.astype("uint8")
    model = classifier(layers.RandomFlip(), layers.Conv2D(2, 3), dtype="uint8")
    result, expected = result_of(model, images)
    np.testing.assert_allclose(called(result, images), expected, atol=1e-5)


def test_dropout_still_works_in_training():
    result, expected = result_of(classifier(layers.RandomFlip()))
    assert np.abs(called(result, training=True) - expected).max() > 0.01


def test_a_custom_layer_stays_and_augments_only_when_told():
    model = classifier(Jitter())
    before = called(model)
    result, expected = result_of(model)
    np.testing.assert_allclose(called(result), expected, atol=1e-5)
    assert np.abs(called(result.layers[0], training=True) - IMAGES).max() > 1
    np.testing.assert_array_equal(called(model), before)


def test_a_layer_that_the_graph_keeps_on_is_not_replaced():
    inputs = keras.Input((6, 6, 3))
    flipped = layers.RandomBrightness(0.5, name="always")(inputs, training=True)
    model = keras.Model(inputs, classifier()(flipped))
    if np.array_equal(called(model, training=False), called(model, training=False)):
        pytest.skip("In this Keras, the model's argument overrides the layer's")
    result, _ = result_of(model)
    assert type(result.get_layer("always")) is layers.RandomBrightness


def test_a_layer_that_takes_a_dict_is_turned_off_in_place():
    inputs = keras.Input((6, 6, 3))
    flipped = layers.RandomFlip()({"images": inputs})["images"]
    result, expected = result_of(keras.Model(inputs, classifier()(flipped)))
    np.testing.assert_allclose(called(result), expected, atol=1e-5)


def test_a_saved_result_finds_its_head_among_fewer_layers(tmp_path):
    model = classifier(layers.RandAugment(), layers.Conv2D(2, 1))
    images = np.random.default_rng(1).uniform(0, 255, (160, 6, 6, 3)).astype("float32")
    logs = np.log(called(model, images, training=False))
    labels = (5 * logs + np.random.default_rng(0).gumbel(size=logs.shape)).argmax(axis=1)
    store = keras_pcs.PredecessorStore(tmp_path / "run")
    for epoch in (1, 2):
        model.set_weights([1.01 * weight for weight in model.get_weights()])
        store.add(model, epoch)
    run = toys.Run(model, store, (IMAGES, labels[:16]), (images, labels))
    result = run.search(None, fine_tune=None, blend=False).search(0, verbose=0)
    result.save(tmp_path / "result")
    loaded = keras_pcs.load_result(tmp_path / "result")
    assert result.calibration != keras_pcs.Calibration()
    np.testing.assert_array_equal(called(loaded.model), called(result.model))


class Flipping(keras.Model):
    def __init__(self):
        super().__init__()
        self.flip, self.rest = layers.RandomFlip(), classifier()

    def call(self, x, training=None):
        return self.rest(self.flip(x, training=training), training=training)


def test_a_copy_of_a_result_runs_its_own_weights():
    model = Flipping()
    model(IMAGES)
    copy = copy_model(result_of(model)[0], IMAGES)
    copy.set_weights([0 * weight for weight in copy.get_weights()])
    np.testing.assert_allclose(called(copy), 1 / 3, atol=1e-6)


def test_a_shifted_model_never_augments_even_after_saving(tmp_path):
    model = classifier(layers.RandomBrightness(0.5))
    keras_pcs.shift_prior(model, [1, 1, 1], [1, 1, 1]).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(called(loaded), called(model, training=False), atol=1e-5)


@pytest.mark.skipif(
    not hasattr(layers, "ContrastLimitedAdaptiveHistogramEqualization"), reason="Keras lacks it"
)
def test_a_layer_that_refuses_tiny_images_stays():
    model = classifier(layers.ContrastLimitedAdaptiveHistogramEqualization(tile_grid_size=(7, 7)))
    result, expected = result_of(model)
    np.testing.assert_allclose(called(result, training=False), expected, atol=1e-5)
