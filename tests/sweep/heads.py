"""The ways to end a classifier that chooses one class."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

from tests.sweep import checks

register = keras.saving.register_keras_serializable("sweep")


@register
def own_softmax(logits):
    weights = ops.exp(logits - ops.max(logits, axis=-1, keepdims=True))
    return weights / ops.sum(weights, axis=-1, keepdims=True)


@register
class Cosine(layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight(shape=(shape[-1], 3))

    def call(self, x):
        return ops.softmax(8 * ops.normalize(x) @ ops.normalize(self.kernel, axis=0))


@register
class SoftmaxInCall(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.body, self.top = layers.Dense(8, "tanh"), dense()

    def build(self, shape):
        self.body.build(shape)
        self.top.build((None, 8))

    def call(self, x):
        return ops.softmax(self.top(self.body(x)))


@register
class Sharpened(layers.Softmax):
    def call(self, inputs, mask=None):
        return super().call(2 * inputs, mask)


def wide(deviation=1.5):
    return keras.initializers.RandomNormal(stddev=deviation)


def dense(activation=None, units=3, **options):
    return layers.Dense(units, activation, kernel_initializer=wide(), **options)


def convolution(hidden, activation=None):
    steps = layers.Reshape((2, 4))(hidden)
    return layers.Conv1D(3, 1, activation=activation, kernel_initializer=wide(3))(steps)


def rare(x):
    """True in one row in thirty, and so most likely in none of the few that a head is read from."""
    return x[:, :1] > 1.83


def allowed(x):
    return ops.logical_not(ops.logical_and(rare(x), np.array([False, False, True])))


def changed(layer, hidden, change):
    outputs = layer(hidden)
    change(layer)
    return outputs


def with_lora(layer):
    layer.enable_lora(2)
    layer.lora_kernel_b.assign(np.arange(6).reshape(2, 3) / 3)


def mixture(hidden, x):
    gate = layers.Dense(1, "sigmoid")(x)
    return gate * dense("softmax")(hidden) + (1 - gate) * dense("softmax")(hidden)


def shared_softmax(hidden, x):
    softmax = layers.Softmax()
    return softmax(dense()(8 * softmax(hidden) * hidden))


def shared_dense(hidden, x):
    top = dense()
    return layers.Softmax()(top(hidden) + top(ops.flip(hidden, 1)))


def rarely_renormalised(hidden, x):
    kept = dense("softmax")(hidden) * ops.cast(allowed(x), "float32")
    return kept / ops.sum(kept, axis=1, keepdims=True)


@dataclasses.dataclass(frozen=True)
class Ending:
    """Maps a hidden layer and the inputs to the outputs. `loss` makes the one that it needs."""

    wire: Callable
    from_logits: bool = False
    loss: Callable | None = None
    tolerance: float = 2e-3


@keras.saving.register_keras_serializable("tests")
class Unmasked(keras.losses.SparseCategoricalCrossentropy):
    """A `Softmax` hands its mask of classes on to the loss, and Keras's own then cannot train."""

    def __call__(self, y_true, y_pred, sample_weight=None):
        return super().__call__(y_true, y_pred * 1.0, sample_weight)


def sparse_logits():
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def logits(wire):
    return Ending(wire, True, sparse_logits)


def stated(wire):
    """A head of which only the loss says what it returns."""
    return Ending(wire, False, keras.losses.SparseCategoricalCrossentropy)


softmax = layers.Softmax
HEADS = {
    # Spellings of a softmax.
    "by name": Ending(lambda h, x: dense("softmax")(h)),
    "Activation": Ending(lambda h, x: layers.Activation("softmax")(dense()(h))),
    "Softmax on axis 1": Ending(lambda h, x: softmax(axis=1)(dense()(h))),
    "Softmax as the activation": Ending(lambda h, x: dense(softmax())(h)),
    "Softmax in Activation": Ending(lambda h, x: layers.Activation(softmax())(dense()(h))),
    "Softmax subclassed": Ending(lambda h, x: Sharpened()(dense()(h))),
    "ops.softmax": Ending(lambda h, x: ops.softmax(dense()(h))),
    "ops.softmax as the activation": Ending(lambda h, x: dense(ops.softmax)(h)),
    "activations.softmax called": Ending(lambda h, x: keras.activations.softmax(dense()(h))),
    "own function as the activation": Ending(lambda h, x: dense(own_softmax)(h)),
    "Lambda": Ending(lambda h, x: layers.Lambda(own_softmax)(dense()(h))),
    "written out": Ending(lambda h, x: own_softmax(dense()(h))),
    "exp of log_softmax": Ending(lambda h, x: ops.exp(dense("log_softmax")(h))),
    "exponentials normalised": Ending(lambda h, x: ops.normalize(dense("exponential")(h), order=1)),
    "nested": Ending(lambda h, x: keras.Sequential([dense(), softmax()])(h)),
    "in a subclass's call": Ending(lambda h, x: SoftmaxInCall()(h)),
    "then Identity": Ending(lambda h, x: layers.Identity()(dense("softmax")(h))),
    "then Dropout": Ending(lambda h, x: layers.Dropout(0.01)(dense("softmax")(h))),
    "then Flatten": Ending(lambda h, x: layers.Flatten()(dense("softmax")(h[:, None]))),
    "then clipped": stated(lambda h, x: ops.clip(dense("softmax")(h), 1e-7, 1)),
    "then reordered": stated(lambda h, x: ops.flip(dense("softmax")(h), 1)),
    "last of a sequence": stated(lambda h, x: convolution(h, "softmax")[:, -1]),
    "used twice": Ending(shared_softmax),
    "two classes": Ending(
        lambda h, x: dense("softmax", 2)(h), loss=keras.losses.SparseCategoricalCrossentropy
    ),
    # Logits.
    "logits": logits(lambda h, x: dense()(h)),
    "log_softmax": logits(lambda h, x: dense("log_softmax")(h)),
    "ops.log_softmax": logits(lambda h, x: ops.log_softmax(dense()(h))),
    "capped logits": logits(lambda h, x: 9 * ops.tanh(dense()(h) / 9)),
    "rectified logits": logits(lambda h, x: dense("relu")(h)),
    # One unit.
    "sigmoid": Ending(lambda h, x: dense("sigmoid", 1)(h)),
    "ops.sigmoid": Ending(lambda h, x: ops.sigmoid(dense(None, 1)(h))),
    "squeezed sigmoid": Ending(lambda h, x: ops.squeeze(dense("sigmoid", 1)(h), 1)),
    "one logit": Ending(
        lambda h, x: dense(None, 1)(h), True, lambda: keras.losses.BinaryCrossentropy(True)
    ),
    "column of a softmax": Ending(
        lambda h, x: dense("softmax", 2)(h)[:, 1:], loss=keras.losses.BinaryCrossentropy
    ),
    "sigmoid of a product": Ending(
        lambda h, x: layers.Activation("sigmoid")(layers.Dot(1)([dense()(h), x[:, :3] / 2]))
    ),
    # Other last layers.
    "no bias": Ending(lambda h, x: dense("softmax", use_bias=False)(h)),
    "frozen": Ending(lambda h, x: dense("softmax", trainable=False)(h)),
    "constrained": Ending(
        lambda h, x: dense("softmax", kernel_constraint=keras.constraints.MaxNorm(9))(h)
    ),
    "LoRA": Ending(lambda h, x: changed(dense("softmax"), h, with_lora)),
    "int8": Ending(lambda h, x: changed(dense("softmax"), h, lambda layer: layer.quantize("int8"))),
    "float8": Ending(
        lambda h, x: changed(dense("softmax"), h, lambda layer: layer.quantize("float8"))
    ),
    "half precision": Ending(
        lambda h, x: dense("softmax", dtype="mixed_float16")(h), tolerance=1e-2
    ),
    "bfloat16": Ending(lambda h, x: softmax()(dense(dtype="mixed_bfloat16")(h)), tolerance=2e-2),
    "float64": Ending(lambda h, x: dense("softmax", dtype="float64")(h)),
    "EinsumDense": Ending(
        lambda h, x: layers.EinsumDense("ab,bc->ac", 3, "softmax", "c", wide())(h)
    ),
    "transposed EinsumDense": Ending(
        lambda h, x: layers.EinsumDense("ab,cb->ac", 3, "softmax", "c", wide())(h[:, :3])
    ),
    "SpectralNormalization": Ending(lambda h, x: layers.SpectralNormalization(dense("softmax"))(h)),
    "SimpleRNN": Ending(
        lambda h, x: layers.SimpleRNN(3, "softmax", kernel_initializer=wide(3))(
            layers.Reshape((2, 4))(h)
        )
    ),
    "average of a convolution": Ending(
        lambda h, x: softmax()(layers.GlobalAveragePooling1D()(convolution(h)))
    ),
    "maximum of a convolution": Ending(
        lambda h, x: softmax()(layers.GlobalMaxPooling1D()(convolution(h)))
    ),
    "batch norm last": Ending(lambda h, x: softmax()(layers.BatchNormalization()(dense()(h)))),
    "rescaled": Ending(lambda h, x: softmax()(layers.Rescaling(1.5, [0.0, 1.0, 0.5])(dense()(h)))),
    "wide and deep": Ending(lambda h, x: softmax()(dense()(h) + dense()(x))),
    "one unit for each class": Ending(
        lambda h, x: softmax()(layers.Concatenate()([dense(None, 1)(h) for _ in range(3)]))
    ),
    "shared Dense": Ending(shared_dense),
    "cosine": stated(lambda h, x: Cosine()(h)),
    "ensemble": stated(lambda h, x: layers.Average()([dense("softmax")(h) for _ in range(2)])),
    "mean over steps": stated(lambda h, x: ops.mean(convolution(h, "softmax"), axis=1)),
    # Heads that act otherwise on some inputs.
    "mixture of experts": stated(mixture),
    "learned temperature": Ending(
        lambda h, x: softmax()(dense()(h) / (0.5 + layers.Dense(1, "sigmoid")(x)))
    ),
    "rare mask": Ending(lambda h, x: softmax()(dense()(h), mask=allowed(x))),
    "rare mask, with a loss": Ending(
        lambda h, x: softmax()(dense()(h), mask=allowed(x)), loss=Unmasked
    ),
    "rare mask by where": Ending(lambda h, x: softmax()(ops.where(allowed(x), dense()(h), -1e9))),
    "rare mask after the softmax": stated(rarely_renormalised),
    "rare offset": Ending(
        lambda h, x: softmax()(dense()(h) + ops.cast(rare(x), "float32") * np.float32([4, 0, -4]))
    ),
    "rare gain": Ending(lambda h, x: softmax()(dense()(h) * (1 + ops.cast(rare(x), "float32")))),
    "rare second head": stated(
        lambda h, x: ops.where(rare(x), dense("softmax")(x), dense("softmax")(h))
    ),
    "rare second logits": logits(lambda h, x: ops.where(rare(x), dense()(x), dense()(h))),
    "rare cap": Ending(
        lambda h, x: softmax()(ops.minimum(dense()(h), ops.where(rare(x), 1.0, 99.0)))
    ),
}


def build(name, rng):
    """Returns a model with this head, and inputs for it."""
    ending, inputs = HEADS[name], keras.Input((6,))
    model = keras.Model(inputs, ending.wire(layers.Dense(8, "tanh")(inputs), inputs))
    if ending.loss:
        model.compile("adam", ending.loss())
    return model, rng.normal(size=(2 * checks.SIZE, 6)).astype("float32")
