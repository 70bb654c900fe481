"""Padding is never scored, whether or not this Keras hands the mask on to the output."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_pcs
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.copy.model import as_tensors, run_eagerly
from keras_pcs.models.heads.masks import mask_of
from keras_pcs.models.heads.padding import has_lost_mask, padding_mask
from tests import toys
from tests.one_head import read_head

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")

RNG = np.random.default_rng(0)
REAL = np.arange(5) < RNG.integers(1, 6, (128, 1))
TOKENS = (RNG.integers(1, 9, REAL.shape) * REAL).astype("int32")
READINGS = (RNG.normal(size=(*REAL.shape, 2)) * REAL[..., None]).astype("float32")
LETTERS = (RNG.integers(1, 9, (*REAL.shape, 2)) * REAL[..., None]).astype("int32")


def embedding():
    return layers.Embedding(9, 4, embeddings_initializer="he_normal", mask_zero=True)


def recurrent(kind=layers.SimpleRNN, **options):
    return kind(4, return_sequences=True, **options)


def head(activation="softmax"):
    return layers.Dense(3, activation, kernel_initializer=keras.initializers.RandomNormal(0, 9))


def chain(x, *parts):
    return keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype), *parts]), x


class Tagger(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.embed, self.read, self.top = embedding(), recurrent(), head()

    def call(self, x):
        return self.top(self.read(self.embed(x)))


def with_a_skip():
    inputs = keras.Input((5,), dtype="int32")
    words = embedding()(inputs)
    return keras.Model(inputs, head()(layers.Concatenate()([words, recurrent()(words)]))), TOKENS


def labelled(predicted):
    """Draws labels that call for a temperature of 3, and gives padding the class 0."""
    noise = np.random.default_rng(1).gumbel(size=predicted.shape)
    return (np.log(predicted) / 3 + noise).argmax(axis=2) * REAL


@pytest.mark.parametrize(
    "make",
    [
        lambda: chain(TOKENS, embedding(), recurrent(layers.GRU), head()),
        # The second layer's predictions would change if it were handed the mask.
        lambda: chain(
            READINGS, layers.Masking(), recurrent(), layers.Bidirectional(recurrent()), head()
        ),
    ],
    ids=["GRU", "stacked"],
)
def test_the_temperature_is_that_of_the_real_positions(make):
    keras.utils.set_random_seed(0)
    model, x = make()
    before = run_eagerly(model, x)
    y = labelled(before)
    expected = keras_pcs.fit_calibration(y[REAL], before[REAL]).temperature
    calibrated = keras_pcs.calibrate(model, (x, y), method="temperature")
    found = model.get_weights()[-2] / calibrated.get_weights()[-2]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


MASKED = {
    "LSTM": lambda: chain(TOKENS, embedding(), recurrent(layers.LSTM), head()),
    "nested": lambda: chain(TOKENS, keras.Sequential([embedding(), recurrent()]), head()),
    "subclassed": lambda: (Tagger(), TOKENS),
    "skip": with_a_skip,
    "TimeDistributed": lambda: chain(TOKENS, embedding(), layers.TimeDistributed(head())),
    "letters": lambda: chain(
        LETTERS, embedding(), layers.TimeDistributed(layers.SimpleRNN(4)), head()
    ),
    "Softmax": lambda: chain(TOKENS, embedding(), recurrent(), head(None), layers.Softmax()),
}
UNMASKED = {
    "repeated": lambda: [layers.SimpleRNN(4), layers.RepeatVector(5)],
    "transposed": lambda: [layers.SimpleRNN(5, return_sequences=True), layers.Permute((2, 1))],
    "reversed": lambda: [recurrent(go_backwards=True)],
}
DROPS_MASKS = not recurrent().supports_masking


def found_mask(model, x):
    found = read_head(model, x)
    return padding_mask(model, found, as_tensors(x), lost=has_lost_mask(model, found, x))


@pytest.mark.parametrize("name", MASKED)
def test_the_padding_is_found_and_the_predictions_stay(name):
    if name in ("letters", "Softmax") and not DROPS_MASKS:
        pytest.skip("Such a model cannot be trained where Keras hands the mask on")
    model, x = MASKED[name]()
    before = run_eagerly(model, x[:4])
    np.testing.assert_array_equal(ops.convert_to_numpy(found_mask(model, x[:4])), REAL[:4])
    np.testing.assert_array_equal(run_eagerly(model, x[:4]), before)


@pytest.mark.parametrize("name", UNMASKED)
def test_no_mask_is_made_up_where_the_positions_are_others(name):
    model, x = chain(TOKENS[:4], embedding(), *UNMASKED[name](), head())
    assert not has_lost_mask(model, read_head(model, x), x)


class Picky(layers.Layer):
    def call(self, x, mask=None):
        assert mask is None
        return x


@pytest.mark.skipif(not DROPS_MASKS, reason="Such a model does not run")
def test_a_model_that_cannot_take_the_mask_needs_an_ignored_label():
    model, x = chain(TOKENS[:4], embedding(), recurrent(), Picky(), head())
    with pytest.raises(ValueError, match="pass that as `ignore_label`"):
        has_lost_mask(model, read_head(model, x), x)
    assert not has_lost_mask(model, read_head(model, x, ignore_label=-1), x)


def test_a_copy_hands_on_the_masks_that_the_user_has_told_a_layer_to():
    (first := recurrent()).supports_masking = True
    model, x = chain(TOKENS[:4], embedding(), first, layers.Bidirectional(recurrent()), head())
    copy = WorkingModel(model, x).network
    np.testing.assert_allclose(run_eagerly(copy, x), run_eagerly(model, x), atol=1e-6)


def test_fine_tuning_learns_nothing_from_the_labels_of_padding():
    keras.utils.set_random_seed(0)
    norm = layers.BatchNormalization(momentum=0.5, activity_regularizer="l2")
    model, x = chain(TOKENS[:16], embedding(), norm, recurrent(), head())
    y = labelled(run_eagerly(model, TOKENS))[:16]
    model.compile("sgd", toys.LOSS)
    network = WorkingModel(model, x).network
    network.compile("sgd", toys.LOSS)
    network.train_on_batch(x, np.where(REAL[:16], y, 2))
    # Keras's losses divide by the number of real positions only where a mask shows them.
    weights = None if mask_of(model(x)) is not None else REAL[:16] / REAL[:16].mean()
    model.train_on_batch(x, y, weights)
    for found, expected in zip(network.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
