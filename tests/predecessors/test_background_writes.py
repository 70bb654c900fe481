"""The callback's writes, which go on beside training."""

import concurrent.futures
import errno
import threading
import time
import warnings
import weakref

import keras
import pytest

from keras_pcs import PredecessorCheckpoint, PredecessorStore
from keras_pcs.predecessors import cluster, writer
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.storage import background
from tests import toys
from tests.predecessors.stores import stored

X, Y = toys.problem(64, 0)
PATIENCE = 60


@pytest.fixture(scope="module")
def model():
    model = toys.network()
    model.compile("sgd", toys.LOSS)
    return model


def fit(model, folder, epochs, save_freq="epoch", initial_epoch=0, **hooks):
    callback = PredecessorCheckpoint(folder, save_freq=save_freq)
    callbacks = [callback, keras.callbacks.LambdaCallback(**hooks)]
    options = {"batch_size": 16, "initial_epoch": initial_epoch, "verbose": 0}
    model.fit(X, Y, epochs=epochs, callbacks=callbacks, **options)


def before(monkeypatch, module, name, action):
    function = getattr(module, name)

    def patched(*arguments):
        action(*arguments)
        return function(*arguments)

    monkeypatch.setattr(module, name, patched)


def test_training_goes_on_beside_a_write_and_cannot_change_it(model, tmp_path, monkeypatch):
    trained_on, waits, seen = threading.Event(), [], []
    before(monkeypatch, writer, "write_tensors", lambda *_: waits.append(trained_on.wait(PATIENCE)))
    fit(
        model,
        tmp_path,
        2,
        on_epoch_end=lambda *_: seen.append(model.get_weights()),
        on_train_batch_end=lambda batch, logs: seen and batch == 2 and trained_on.set(),
    )
    assert waits == [True, True]
    assert toys.same_weights(stored(tmp_path, 1), seen[0])
    assert not toys.same_weights(seen[0], seen[1])


def test_a_slow_disk_holds_training_back_and_not_more_copies(model, tmp_path, monkeypatch):
    copies, alive, read = [], [], cluster.copy_weights

    def counted(model):
        alive.append(sum(copy() is not None for copy in copies))
        weights = read(model)
        copies.append(weakref.ref(weights[0]))
        return weights

    monkeypatch.setattr(cluster, "copy_weights", counted)
    before(monkeypatch, writer, "write_tensors", lambda *_: time.sleep(0.05))
    fit(model, tmp_path, 2, save_freq=1)
    # Files are counted before any reader, which would wait, can look.
    assert len(list(tmp_path.glob("epoch-*"))) == 8
    assert set(alive) == {0}
    assert not any(copy() is not None for copy in copies)


@pytest.mark.parametrize(
    ("module", "step", "error"),
    [
        (cluster, "copy_weights", MemoryError()),
        (writer, "checksum", TypeError("odd")),
        (writer, "write_tensors", OSError(errno.EIO, "Input/output error")),
        (writer, "write_manifest", OSError(errno.ENOSPC, "No space left on device")),
    ],
)
def test_any_failure_warns_at_once_and_costs_one_epoch(
    model, tmp_path, monkeypatch, module, step, error
):
    failing, warned, in_time = threading.Event(), threading.Event(), []

    def fail(*_):
        if failing.is_set():
            failing.clear()
            raise error

    def begin(epoch, logs):
        if epoch == 1:
            background.finish_write(tmp_path)
            failing.set()
        if epoch == 2:
            in_time.append(warned.wait(PATIENCE))
            in_time.append(len(list(tmp_path.glob("*epoch-*"))) == 1)

    messages = []
    before(monkeypatch, module, step, fail)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.showwarning = lambda message, *_: (messages.append(message), warned.set())
        fit(model, tmp_path, 3, on_epoch_begin=begin)
    (message,) = [text for text in map(str, messages) if "Could not store" in text]
    assert "epoch 2" in message
    assert type(error).__name__ in message
    assert in_time == [True, True]
    assert PredecessorStore(tmp_path).epochs == [1, 3]
    assert [trained.epoch for trained in StoreReader(tmp_path).history] == [1, 2, 3]


def test_a_run_whose_last_write_failed_can_be_continued(model, tmp_path, monkeypatch):
    before(monkeypatch, writer, "write_tensors", lambda path, _: "epoch-2" in path.name and 1 / 0)
    with pytest.warns(UserWarning, match="Could not store epoch 2"):
        fit(model, tmp_path, 2)
    monkeypatch.undo()
    fit(model, tmp_path, 1)
    assert toys.same_weights(stored(tmp_path, 2), model.get_weights())


@pytest.mark.parametrize("then", ["read", "fit", "prune"])
def test_after_ctrl_c_the_pending_write_comes_first(model, tmp_path, monkeypatch, then):
    def interrupt(epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    before(monkeypatch, writer, "write_tensors", lambda *_: time.sleep(0.3))
    with pytest.raises(KeyboardInterrupt):
        fit(model, tmp_path, 3, on_epoch_begin=interrupt)
    if then == "read":
        assert toys.same_weights(stored(tmp_path, 1), model.get_weights())
    elif then == "fit":
        fit(model, tmp_path, 2, initial_epoch=1)
    else:
        PredecessorStore(tmp_path).prune([1])
    assert PredecessorStore(tmp_path).epochs == ([1, 2] if then == "fit" else [1])


def test_the_store_can_be_read_and_pruned_during_fit(model, tmp_path):
    store, seen = PredecessorStore(tmp_path), []

    def end(epoch, logs):
        seen.append(store.epochs)
        if epoch == 1:
            store.prune([2])

    fit(model, tmp_path, 4, on_epoch_end=end)
    assert seen == [[1], [1, 2], [2, 3], [2, 3, 4]]


def test_a_run_that_lost_its_folder_to_another_keeps_out(model, tmp_path):
    other = toys.network(seed=1)
    other.compile("sgd", toys.LOSS)

    def intrude(epoch, logs):
        if epoch == 1:
            callback = PredecessorCheckpoint(tmp_path, save_freq="epoch", overwrite=True)
            other.fit(X, Y, callbacks=[callback], verbose=0)

    with pytest.warns(UserWarning, match="Another run has taken"):
        fit(model, tmp_path, 2, on_epoch_begin=intrude)
    assert PredecessorStore(tmp_path).epochs == [1]
    assert toys.same_weights(stored(tmp_path, 1), other.get_weights())


def test_a_writer_in_another_thread_is_refused(model, tmp_path):
    errors = []

    def intrude(epoch, logs):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            errors.append(pool.submit(PredecessorStore(tmp_path).add, model, 9).exception())

    fit(model, tmp_path, 1, on_epoch_end=intrude)
    assert "Another training run" in str(errors[0])
    assert PredecessorStore(tmp_path).epochs == [1]


def test_weights_inside_an_epoch_are_those_after_its_batches(model, tmp_path):
    class Record(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            seen.append(self.model.get_weights())

    seen, start = [], model.get_weights()
    options = {"batch_size": 16, "shuffle": False, "verbose": 0}
    model.fit(X, Y, callbacks=[Record()], **options)
    # A run of its own, because on JAX the recorder would bring the variables up to date for us.
    model.set_weights(start)
    model.fit(X, Y, callbacks=[PredecessorCheckpoint(tmp_path)], **options)
    assert len(seen) == 4
    assert all(toys.same_weights(stored(tmp_path, i / 4), w) for i, w in enumerate(seen, 1))


@pytest.mark.skipif(keras.backend.backend() == "tensorflow", reason="it waits for every step")
def test_keras_still_reports_batches_without_waiting_for_them(model, tmp_path):
    threads = set()
    watch = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: threads.add(threading.current_thread())
    )
    watch.async_safe = True
    model.fit(X, Y, batch_size=16, callbacks=[PredecessorCheckpoint(tmp_path), watch], verbose=0)
    assert threads
    assert threading.current_thread() not in threads
