"""A layer that two others hold stays one layer in a copy."""

import keras
import numpy as np
import pytest
from keras import layers

from keras_pcs.models.copy.model import copy_model, run_eagerly
from tests import toys

TOKENS = np.random.default_rng(0).integers(5, size=(400, 4))


class TiedHead(layers.Layer):
    def __init__(self, embedding, **options):
        super().__init__(**options)
        self.embedding = embedding

    def call(self, x):
        return keras.ops.softmax(x @ keras.ops.transpose(self.embedding.embeddings))

    def get_config(self):
        embedding = keras.saving.serialize_keras_object(self.embedding)
        return {**super().get_config(), "embedding": embedding}

    @classmethod
    def from_config(cls, config):
        embedding = keras.saving.deserialize_keras_object(config.pop("embedding"))
        return cls(embedding, **config)


class LiveHead(TiedHead):
    """Leaves it to Keras to serialise the layer."""

    def get_config(self):
        return {**super().get_config(), "embedding": self.embedding}

    @classmethod
    def from_config(cls, config):
        return cls(**config)


class Encoder(layers.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.embedding = layers.Embedding(5, 8)

    def call(self, x):
        return self.embedding(x)


def tied(head=TiedHead, first=None):
    first = first or layers.Embedding(5, 8)
    x = inputs = keras.Input((4,), dtype="int32")
    top = head(getattr(first, "embedding", first))
    for layer in [first, layers.GlobalAveragePooling1D(), layers.Dense(8), top]:
        x = layer(x)
    return keras.Model(inputs, x)


@pytest.mark.parametrize(
    "build",
    [
        tied,
        lambda: tied(LiveHead),
        lambda: tied(first=Encoder()),
        lambda: keras.Sequential(tied().layers),
    ],
    ids=["serialised", "live", "made by another layer", "sequential"],
)
def test_a_copy_stays_tied(build):
    model = build()
    copy = copy_model(model, TOKENS)
    assert copy.layers[-1].embedding.embeddings is copy.weights[0] is not model.weights[0]
    np.testing.assert_array_equal(run_eagerly(copy, TOKENS), run_eagerly(model, TOKENS))


def test_a_result_stays_tied(tmp_path):
    keras.utils.set_random_seed(0)
    labels = TOKENS[:, 0]
    run = toys.train(tied(), tmp_path, (TOKENS[:200], labels[:200]), (TOKENS[200:], labels[200:]))
    result = run.search(None).search(0, verbose=0)
    result.model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"TiedHead": TiedHead})
    for model in (result.model, loaded):
        (head,) = (layer for layer in model.layers if isinstance(layer, TiedHead))
        assert head.embedding is model.layers[1]
    np.testing.assert_array_equal(run_eagerly(loaded, TOKENS), run_eagerly(result.model, TOKENS))
