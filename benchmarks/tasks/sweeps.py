"""What KerasTuner sweeps: a task's data, with networks of several sizes and rates."""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers

from benchmarks.tasks import texts


def _compiled(model: keras.Model, hp: Any, rates: tuple[float, float]) -> keras.Model:
    rate = hp.Float("rate", *rates, sampling="log")
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    return model


def _requests(hp: Any) -> keras.Model:
    pooling = {"max": layers.GlobalMaxPooling1D, "mean": layers.GlobalAveragePooling1D}
    stack = [
        keras.Input((texts.REQUEST_LENGTH,), dtype="int32"),
        layers.Embedding(texts.REQUEST_WORDS, hp.Choice("width", [64, 128, 192])),
        pooling[hp.Choice("pooling", list(pooling))](),
        layers.Dropout(hp.Float("dropout", 0, 0.5, 0.1)),
        layers.Dense(texts.INTENTS, "softmax"),
    ]
    return _compiled(keras.Sequential(stack), hp, (2e-3, 3e-2))


def _clothes(hp: Any) -> keras.Model:
    width = hp.Choice("width", [8, 16, 24])
    stack = [
        keras.Input((28, 28, 1)),
        layers.Conv2D(width, 3, 2, activation="relu"),
        layers.Conv2D(2 * width, 3, 2, activation="relu"),
        layers.Flatten(),
        layers.Dense(hp.Choice("units", [64, 128]), "relu"),
        layers.Dropout(hp.Float("dropout", 0, 0.5, 0.1)),
        layers.Dense(10, "softmax"),
    ]
    return _compiled(keras.Sequential(stack), hp, (5e-4, 1e-2))


def _toy(hp: Any) -> keras.Model:
    stack = [keras.Input((20,)), layers.Dense(hp.Int("width", 4, 12), "relu")]
    return _compiled(keras.Sequential([*stack, layers.Dense(4, "softmax")]), hp, (1e-2, 5e-2))


# By the name of the task whose data, epochs and batch size they take.
HYPERMODELS: dict[str, Callable[[Any], keras.Model]] = {
    "banking77": _requests,
    "clothes-10k": _clothes,
    "toy": _toy,
}
