"""Simulated runs that are each large in one way. They use only what release 0391e89 has."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
from keras import layers

Pair = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Case:
    """A network, its data by number and seed, and how long it trains."""

    network: Callable[[], keras.Model]
    data: Callable[[int, int], Pair]
    train: int
    validation: int
    epochs: int = 8
    batch_size: int = 128
    optimizer: Callable[[], keras.Optimizer] = keras.optimizers.Adam


def _clusters(classes: int, shape: tuple[int, ...], spread: float) -> Callable[[int, int], Pair]:
    """Each class is a normal cloud, whose centre is drawn with the deviation `spread`."""

    def draw(count: int, seed: int) -> Pair:
        rng = np.random.default_rng(seed)
        centres = np.random.default_rng(0).normal(0, spread, (classes, *shape))
        y = rng.integers(classes, size=count)
        return (centres[y] + rng.normal(size=(count, *shape))).astype("float32"), y

    return draw


def _words(count: int, seed: int) -> Pair:
    """Eight of the commonest 2,000 words. About half of them hint at one of four classes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=count)
    x = rng.integers(2000, size=(count, 8))
    return np.where(rng.random(x.shape) < 0.5, x // 4 * 4 + y[:, None], x).astype("int32"), y


def _mlp(inputs: int, widths: list[int], classes: int) -> keras.Model:
    hidden = [layers.Dense(width, "relu") for width in widths]
    return keras.Sequential([keras.Input((inputs,)), *hidden, layers.Dense(classes, "softmax")])


def _deep(tensors: int) -> keras.Model:
    inputs = keras.Input((32,))
    x = layers.Dense(32)(inputs)
    for _ in range(tensors // 2 - 2):
        x = x + 0.1 * layers.Dense(32, "tanh")(x)
    return keras.Model(inputs, layers.Dense(10, "softmax")(x))


def _embedding() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((8,), dtype="int32"),
            layers.Embedding(1_172_000, 128),
            layers.GlobalAveragePooling1D(),
            layers.Dense(4, "softmax"),
        ]
    )


def _adapted() -> keras.Model:
    """Nearly all its weights are in tables, so that a step takes little time and little memory."""
    inputs = keras.Input((8,), dtype="int32")
    tables = [layers.Embedding(500_000, 128, trainable=False) for _ in range(16)]
    x = layers.Concatenate()([layers.GlobalAveragePooling1D()(table(inputs)) for table in tables])
    hidden = [layers.Dense(512, "relu") for _ in range(2)]
    for layer in hidden:
        x = layer(x)
        layer.enable_lora(4)
    return keras.Model(inputs, layers.Dense(4, "softmax")(x))


_THOUSAND = Case(lambda: _mlp(128, [256], 1000), _clusters(1000, (128,), 0.4), 30_000, 10_000)
_TWO = Case(lambda: _mlp(20, [64, 64], 2), _clusters(2, (20,), 0.25), 50_000, 50_000)
_SHALLOW = Case(lambda: _deep(30), _clusters(10, (32,), 0.4), 40_000, 4000)
_DEEP = dataclasses.replace(_SHALLOW, network=lambda: _deep(300))
CASES = {
    "1,000 classes": _THOUSAND,
    "1,000 classes, 50,000 validation samples": dataclasses.replace(_THOUSAND, validation=50_000),
    "50,000 validation rows": _TWO,
    "500,000 validation rows": dataclasses.replace(_TWO, validation=500_000),
    "30 tensors": _SHALLOW,
    "300 tensors": _DEEP,
    # With less training data both get every stage, whether they overfit or not.
    "30 tensors, every stage": dataclasses.replace(_SHALLOW, train=19_000),
    "300 tensors, every stage": dataclasses.replace(_DEEP, train=19_000),
    "ResNet-50": Case(
        lambda: keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3), classes=10),
        _clusters(10, (32, 32, 3), 0.2),
        640,
        320,
        epochs=10,
        optimizer=lambda: keras.optimizers.SGD(1e-3, 0.9),
    ),
    "150 million trainable": Case(_embedding, _words, 512, 384, epochs=4),
    "a billion frozen, with LoRA": Case(_adapted, _words, 512, 384, epochs=4),
}
