"""Several trained toys, which the tests of lists, folds and soups share. No test changes them."""

import functools

import keras
import numpy as np
from keras import layers

import keras_pcs
from tests import toys

TRAIN, VALIDATION, TEST = toys.problem(240, 1), toys.problem(800, 2), toys.problem(3000, 9)


def fit(model, data=TRAIN, epochs=25, rate=0.01, loss=toys.LOSS, **options):
    model.compile(keras.optimizers.Adam(rate), loss)
    model.fit(*data, epochs=epochs, batch_size=64, verbose=0, **options)
    return model


def other_network(seed, width=48, activation="softmax", units=3, features=toys.FEATURES):
    """Its layers have the names of `toys.network`'s."""
    keras.utils.set_random_seed(seed)
    stack = [layers.Dense(width, "relu", name="first"), layers.Dense(width, "relu", name="second")]
    head = layers.Dense(units, activation, name="head")
    return keras.Sequential([keras.Input((features,)), *stack, head], name="net")


@functools.cache
def seeds():
    """Three networks of two architectures. The first overfits most. The last gives logits."""
    logits = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return [
        fit(toys.network(), epochs=50),
        fit(other_network(1)),
        fit(other_network(2, activation=None), epochs=10, loss=logits),
    ]


@functools.cache
def folds():
    """Returns three models, each one's held-out data, and all the data."""
    x, y = toys.problem(750, 3)
    masks = [np.arange(len(y)) % 3 == number for number in range(3)]
    models = [fit(toys.network(seed=n), (x[~m], y[~m]), 30) for n, m in enumerate(masks)]
    return models, [(x[mask], y[mask]) for mask in masks], (x, y)


def search(models, directory=None, **options):
    data = {"train_data": TRAIN, "validation_data": VALIDATION, "batch_size": 64}
    quick = {"strategy": keras_pcs.strategies.RandomSearch(), "perturb": None}
    return keras_pcs.PredecessorCombinationSearch(models, directory, **data | quick | options)


def nll(model, data=TEST):
    return keras_pcs.metrics.negative_log_likelihood(data[1], model.predict_on_batch(data[0]))


def words(result):
    return " ".join(str(result).split())
