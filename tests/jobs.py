"""Training runs and searches that need a process of their own, for the `forked` fixture.

Importing a backend takes far longer than these runs. So one process imports it, never uses it, and
forks for each run, which can still set up its own devices.
"""

import itertools
import json
import os
import pickle
import resource
import signal
import sys
import time
import warnings
from pathlib import Path

import keras
import numpy as np

from keras_pcs import PredecessorCheckpoint, PredecessorCombinationSearch, PredecessorStore
from keras_pcs.predecessors import writer
from keras_pcs.storage.background import finish_write
from keras_pcs.strategies import GumbelSearch
from keras_pcs.study.journal import Journal

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(32, 6)).astype("float32"), RNG.integers(3, size=32)
LOSS = "sparse_categorical_crossentropy"
PATIENCE = 300


def network(*extra):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(8, trainable=False), *extra, keras.layers.Dense(256, "relu")]
    model = keras.Sequential([keras.Input((6,)), *layers, keras.layers.Dense(3, "softmax")])
    model.compile("sgd", LOSS)
    return model


def train(folder, **hooks):
    """Eight epochs of two batches, which go on from the last stored one and end the same."""
    model, store = network(), PredecessorStore(folder)
    last = max(store.epochs, default=0)
    if last:
        store.load_into(model, dict.fromkeys(store.blocks, last))
    checkpoint = PredecessorCheckpoint(folder, num_predecessors=3, save_freq="epoch")
    report = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: print(f"handed over {epoch + 1}", flush=True)
    )
    callbacks = [checkpoint, report, keras.callbacks.LambdaCallback(**hooks)]
    options = {"batch_size": 16, "shuffle": False, "verbose": 0}
    model.fit(X, Y, epochs=8, initial_epoch=last, callbacks=callbacks, **options)


def history(folder):
    """Returns the stored epochs after each epoch."""
    seen = []
    train(folder, on_epoch_end=lambda *_: seen.append(PredecessorStore(folder).epochs))
    return seen


def fuse(folder, count):
    """Returns a function that kills at its `count`-th call, and an audit hook that calls it."""
    counter = itertools.count(1)

    def tick(*_, **__):
        if next(counter) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        if event.startswith(("open", "os.", "shutil.")) and folder in repr(arguments[:1]):
            tick()

    return tick, audit


def killed(folder, unit, count):
    """Dies after so many batches, or before so many operations on the store's files."""
    tick, audit = fuse(folder, count)
    if unit == "batches":
        train(folder, on_train_batch_end=tick)
    else:
        train(folder, on_train_begin=lambda logs: sys.addaudithook(audit))


def search(store, journals, unit=None, count=None):
    """Searches `train`'s store, and may die at a step of the network or at a file operation."""
    model, stored = network(), PredecessorStore(store)
    stored.load_into(model, dict.fromkeys(stored.blocks, 8))
    x = np.random.default_rng(1).normal(size=(160, 6)).astype("float32")
    searcher = PredecessorCombinationSearch(
        model,
        store,
        train_data=(X, Y),
        validation_data=(x, x[:, :3].argmax(axis=1)),
        strategy=GumbelSearch(warmup_trials=3),
        batch_size=128,
        journal_directory=journals,
    )
    tick, audit = fuse(journals, count)
    if unit == "operations":
        sys.addaudithook(audit)
    for name in ("predict_on_batch", "train_on_batch") if unit == "steps" else ():
        step = getattr(keras.Model, name)
        setattr(keras.Model, name, lambda *a, step=step, **k: tick() or step(*a, **k))
    append = Journal.append
    Journal.append = lambda *a: append(*a) or print("recorded", flush=True)
    result = searcher.search(6, verbose=0)
    return result.trials, result.summary(), result.model.get_weights()


def limit_files(folder, size):
    finish_write(Path(folder))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def cut_short(folder):
    """Is ended by the kernel part of the way through the bytes of epoch 5."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    train(folder, on_epoch_begin=lambda epoch, logs: epoch == 4 and limit_files(folder, 6000))


def out_of_room(folder):
    """Has no room at the start, nor for epoch 5 or a later `add`. Returns what it was told."""
    plenty = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        train(
            folder,
            on_train_begin=lambda logs: limit_files(folder, 0),
            on_epoch_begin=lambda epoch, logs: limit_files(folder, 6000 if epoch == 4 else plenty),
        )
    told = [str(warning.message) for warning in caught if warning.category is UserWarning]
    limit_files(folder, 6000)
    try:
        PredecessorStore(folder).add(network(), 9)
    except OSError as error:
        told.append(str(error))
    limit_files(folder, plenty)
    return told


def failing(folder):
    """Lets an exception end the program while epoch 2 is being written."""
    write = writer.write_tensors
    writer.write_tensors = lambda *arguments: (time.sleep(0.5), write(*arguments))
    train(folder, on_epoch_begin=lambda epoch, logs: epoch == 2 and 1 / 0)


class Counting(keras.layers.Layer):
    """Counts samples on each replica. To read the sum, every worker must take part."""

    def build(self, shape):
        options = {"trainable": False, "aggregation": "sum", "synchronization": "on_read"}
        self.seen = keras.Variable(np.zeros(1, "float32"), name="seen", **options)

    def call(self, x, training=False):
        if training:
            self.seen.assign_add(keras.ops.sum(keras.ops.ones_like(x[:, :1]), axis=0))
        return x


def fit_twice(model, folder, *data, **options):
    """Returns the weights at the end of each `fit`."""
    ends = []
    for _ in range(2):
        checkpoint = PredecessorCheckpoint(folder, num_predecessors=2)
        model.fit(*data, callbacks=[checkpoint], shuffle=False, verbose=0, **options)
        ends.append(model.get_weights())
    return ends


def mirrored(folder):
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = network(Counting(), keras.layers.BatchNormalization())
    return len(model.weights[0].value.values), fit_twice(model, folder, X, Y, batch_size=16)


def tensorflow_worker(folder, index, addresses):
    """Does what `fit_twice` does in a loop of its own, as `fit` fails under this strategy."""
    import tensorflow as tf

    task = {"type": "worker", "index": index}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": addresses}, "task": task})
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        model = network(Counting(), keras.layers.BatchNormalization())
        model.optimizer.build(model.trainable_weights)
    batches = strategy.experimental_distribute_dataset(
        tf.data.Dataset.from_tensor_slices((X, Y)).batch(16)
    )

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss(keras.losses.get(LOSS)(y, model(x, training=True)))
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    run, ends = tf.function(lambda batch: strategy.run(step, batch)), []
    for _ in range(2):
        checkpoint = PredecessorCheckpoint(folder, num_predecessors=2)
        callbacks = keras.callbacks.CallbackList([checkpoint], model=model, epochs=1, steps=2)
        callbacks.on_train_begin()
        callbacks.on_epoch_begin(0)
        for number, batch in enumerate(batches):
            callbacks.on_train_batch_begin(number)
            run(batch)
            callbacks.on_train_batch_end(number)
        callbacks.on_epoch_end(0)
        callbacks.on_train_end()
        ends.append(model.get_weights())
    PredecessorStore(Path(folder) / "added").add(model, 2)
    return strategy.num_replicas_in_sync, ends


def data_parallel(folder):
    import jax

    jax.config.update("jax_num_cpu_devices", 2)
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    model = network(Counting(), keras.layers.BatchNormalization())
    return len(model.weights[0].value.devices()), fit_twice(model, folder, X, Y, batch_size=16)


def jax_worker(folder, index, addresses):
    import jax

    jax.distributed.initialize(addresses[0], 2, index, coordinator_bind_address=addresses[0])
    keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))
    model = network(Counting(), keras.layers.BatchNormalization())
    ends = fit_twice(model, folder, X[index::2], Y[index::2], batch_size=8)
    PredecessorStore(Path(folder) / "added").add(model, 2)
    return len(model.weights[0].value.devices()), ends


def serve():
    """Reads lines of `[output folder, [job, *arguments]]`, and answers with their exit codes."""
    for line in sys.stdin:
        children = []
        for output, (job, *arguments) in json.loads(line):
            if not (child := os.fork()):
                signal.alarm(PATIENCE)
                log = os.open(Path(output, "log"), os.O_WRONLY | os.O_CREAT)
                os.dup2(log, 1)
                os.dup2(log, 2)
                Path(output, "value").write_bytes(pickle.dumps(globals()[job](*arguments)))
                return
            children.append(child)
        codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        print(json.dumps(codes), flush=True)


if __name__ == "__main__":
    serve()
