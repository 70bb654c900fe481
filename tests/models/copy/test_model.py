import functools

import keras
import numpy as np
import pytest
from keras import layers

from keras_pcs.models.copy.model import copy_model
from tests import toys

X = toys.problem(8, 0)[0]


class Gate(layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=shape[1:], initializer="normal")

    def call(self, x):
        return x * self.gain


class Subclassed(keras.Model):
    """Has no config, a default that is overridden, its own weight and a layer made in `build`."""

    def __init__(self, backbone, activation="relu"):
        super().__init__()
        self.stack = [backbone, layers.Dense(4, activation), layers.Dropout(0.5)]
        self.gain = self.add_weight(shape=(), initializer="normal")
        self.tracker = keras.metrics.Mean()

    def build(self, shape):
        self.top = layers.Dense(3)

    def call(self, x):
        for layer in self.stack:
            x = layer(x)
        return self.top(x * self.gain)


class OwnStep(keras.Model):
    def train_step(self, *arguments):
        return super().train_step(*arguments)


def squared(x):
    return x * x


def odd_layers():
    normalization = layers.Normalization()
    normalization.adapt(3 * X + 1)
    return keras.Sequential(
        [normalization, layers.Lambda(lambda x: 2 * x), Gate(), layers.Dense(3, squared)]
    )


def shared_and_nested():
    inputs, inner = keras.Input((6,)), toys.network(6, norm=True)
    inner.get_layer("norm").trainable = False
    return OwnStep(inputs, inner(inner(inputs)) + 1)


@pytest.mark.parametrize(
    "build", [odd_layers, shared_and_nested, lambda: Subclassed(toys.network(), "tanh")]
)
@pytest.mark.parametrize("sample", [X, None], ids=["sample", "no sample"])
def test_a_copy_computes_the_same_and_shares_nothing(build, sample):
    model = build()
    expected = keras.ops.convert_to_numpy(model(X))
    model.compile(loss=functools.partial(keras.losses.categorical_crossentropy, from_logits=True))
    copy = copy_model(model, sample)
    assert type(copy) is type(model)
    assert not copy.compiled
    assert not set(map(id, copy.metrics)) & set(map(id, model.metrics))
    assert [w.trainable for w in copy.weights] == [w.trainable for w in model.weights]
    assert not set(map(id, copy.variables)) & set(map(id, model.variables))
    np.testing.assert_array_equal(keras.ops.convert_to_numpy(copy(X)), expected)


def test_a_layer_without_a_config_is_told_what_to_add():
    class Wrapper(keras.Layer):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def call(self, x):
            return self.inner(x)

    model = keras.Sequential([Wrapper(toys.network())])
    model(X)
    with pytest.raises(ValueError, match="get_config"):
        copy_model(model, X)


class Backbone(keras.Model):
    """Like KerasHub's, it builds its layers anew from a config that says nothing of LoRA."""

    def __init__(self, **options):
        inputs = keras.Input((4,))
        super().__init__(inputs, keras.layers.Dense(3, name="query")(inputs), **options)

    def get_config(self):
        return {"name": self.name}

    @classmethod
    def from_config(cls, config):
        return cls(**config)


@pytest.mark.parametrize("many", [0, 10**9])
def test_lora_that_a_config_leaves_out_is_copied(monkeypatch, many):
    monkeypatch.setattr("keras_pcs.models.copy.model._MANY_PARAMETERS", many)
    model = keras.Sequential([keras.Input((4,)), Backbone(), keras.layers.Dense(2)])
    adapted = model.layers[0].get_layer("query")
    adapted.enable_lora(2, lora_alpha=6)
    adapted.lora_kernel_b.assign(np.ones((2, 3)))
    copy, x = copy_model(model), np.eye(4, dtype="float32")
    assert [w.trainable for w in copy.weights] == [w.trainable for w in model.weights]
    np.testing.assert_allclose(copy.predict_on_batch(x), model.predict_on_batch(x), atol=1e-6)
