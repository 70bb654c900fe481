"""Ways to fill a store and to look into it."""

import keras
import numpy as np

from keras_pcs import PredecessorCheckpoint, PredecessorStore
from keras_pcs.models.weights import copy_weights, frozen_weights
from keras_pcs.predecessors.manifest import read_manifest
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.predecessors.writer import StoreWriter
from keras_pcs.storage.files import FolderLock
from tests import toys

X, Y = toys.problem(64, 0)


def stored(folder, epoch):
    """Returns all the weights of one predecessor, each checked against its checksum."""
    reader = StoreReader(folder)
    weights = reader.read(epoch, range(len(reader.manifest.weights)))
    return [weights[index] for index in sorted(weights)]


def compiled(seed=0, optimizer="adam", **options):
    model = toys.network(seed=seed)
    model.compile(optimizer, toys.LOSS, **options)
    return model


def fit(model, folder, epochs, *, extra=(), store=None, **options):
    callback = PredecessorCheckpoint(folder, **({"save_freq": "epoch"} if store is None else store))
    options = {"x": X, "y": Y, "batch_size": 16, "verbose": 0, **options}
    model.fit(epochs=epochs, callbacks=[callback, *extra], **options)
    return PredecessorStore(folder)


def loaded(store, epoch):
    model = toys.network(seed=99)
    store.load_into(model, dict.fromkeys(store.blocks, epoch))
    return model.get_weights()


def crash_at(crash):
    def begin(epoch, logs):
        if epoch == crash:
            raise KeyboardInterrupt

    return keras.callbacks.LambdaCallback(on_epoch_begin=begin)


def filled(value):
    model = toys.network()
    model.set_weights([np.full(w.shape, value) for w in model.weights])
    return model


def kernels(model):
    return [float(w.flat[0]) for w in model.get_weights()[::2]]


def moved(model, seed, size=0.05):
    """Stands in for training: a random step of every weight."""
    rng = np.random.default_rng(seed)
    model.set_weights([w + rng.normal(0, size, w.shape) for w in model.get_weights()])
    return model


def add_to_run(folder, model, predecessor, history=()):
    """Stores a model's weights as a search would those of a run of its own."""
    with FolderLock(folder) as lock:
        writer = StoreWriter(lock, read_manifest(folder))
        writer.note(history, predecessor[0])
        writer.add(copy_weights(model), frozen_weights(model), predecessor)


def tiny():
    """The network of the stores that are kept beside the tests."""
    first = keras.layers.Dense(2, name="first", trainable=False)
    layers = [first, keras.layers.Dense(2, name="second"), keras.layers.Dense(2, name="head")]
    return keras.Sequential([keras.Input((1,)), *layers], name="tiny")
