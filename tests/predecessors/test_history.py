"""The learning rate and the losses of each epoch."""

import warnings
from pathlib import Path

import keras
import pytest
import tensorflow as tf

from keras_pcs import PredecessorCheckpoint
from keras_pcs.predecessors.history import EpochWatch, TrainedEpoch
from keras_pcs.predecessors.reader import StoreReader
from tests import toys
from tests.predecessors.stores import X, Y, compiled, crash_at, fit, loaded

SGD = keras.optimizers.SGD


def history(store):
    return StoreReader(Path(store)).history


def rates(store):
    return {trained.epoch: trained.rate for trained in history(store)}


def fit_beside(model, folder, epochs, other, order):
    callbacks = [PredecessorCheckpoint(folder, save_freq="epoch"), other][::order]
    model.fit(X, Y, batch_size=16, epochs=epochs, callbacks=callbacks, verbose=0)


def by_epoch(epoch, rate):
    return 0.1 / 2**epoch


either_order = pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])


def test_epochs_that_are_not_kept_are_recorded_too(tmp_path):
    model = compiled(optimizer=keras.optimizers.Adam(0.003))
    options = {"validation_data": (X, Y), "validation_freq": 2}
    store = fit(model, tmp_path, 6, store={"num_predecessors": 1}, **options)
    store.prune(1)
    found, logged = history(store), model.history.history
    assert store.epochs == [6]
    assert [trained[:4] for trained in found] == [(e, 0.003, 0.003, "Adam") for e in range(1, 7)]
    assert [trained.loss for trained in found] == pytest.approx(logged["loss"])
    assert [trained.val_loss for trained in found[1::2]] == pytest.approx(logged["val_loss"])
    assert [trained.val_loss for trained in found[::2]] == [None] * 3


@either_order
def test_a_scheduler_sets_the_rate_of_the_epoch_that_begins(tmp_path, order):
    scheduler = keras.callbacks.LearningRateScheduler(by_epoch)
    fit_beside(compiled(optimizer=SGD(1.0)), tmp_path, 3, scheduler, order)
    assert [t[1:3] for t in history(tmp_path)] == [(0.1, 0.1), (0.05, 0.05), (0.025, 0.025)]


@either_order
def test_a_plateau_lowers_the_rate_of_the_next_epoch(tmp_path, order):
    plateau = keras.callbacks.ReduceLROnPlateau("loss", 0.5, patience=1, min_delta=9)
    fit_beside(model := compiled(optimizer=SGD(0.1)), tmp_path, 4, plateau, order)
    assert list(rates(tmp_path).values()) == [0.1, 0.1, 0.05, 0.025]
    assert model.history.history["learning_rate"] == pytest.approx([0.1, 0.1, 0.05, 0.025])


@either_order
def test_a_rate_that_a_callback_replaces_before_the_first_step_is_no_peak(tmp_path, order):
    class EveryBatch(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            self.model.optimizer.learning_rate = 0.01

    fit_beside(compiled(optimizer=SGD(1.0)), tmp_path, 1, EveryBatch(), order)
    assert history(tmp_path)[0][1:3] == (0.01, 0.01)


@pytest.mark.parametrize("form", ["arrays", "unknown length", "loss scaling"])
def test_a_schedule_has_its_last_rate_and_its_peak_inside_an_epoch(tmp_path, form):
    steps = [0.01, 0.04, 0.03, 0.02, 0.008, 0.004, 0.002, 0.001, 0.0005]
    optimizer = SGD(keras.optimizers.schedules.PiecewiseConstantDecay(list(range(8)), steps))
    options = {}
    if form == "loss scaling":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    if form == "unknown length":
        data = tf.data.Dataset.from_tensor_slices((X, Y)).filter(lambda x, y: True).batch(16)
        options = {"x": data, "y": None, "batch_size": None, "shuffle": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Your input ran out")
        store = fit(compiled(optimizer=optimizer), tmp_path, 2, **options)
    assert [t[1:4] for t in history(store)] == [(0.02, 0.04, "SGD"), (0.001, 0.008, "SGD")]


@pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="needs a newer Keras")
def test_of_several_optimizers_the_highest_rate_counts(tmp_path):
    mapping = keras.optimizers.OptimizerMap(SGD(0.01), {".*head.*": SGD(0.2)})
    store = fit(compiled(optimizer=keras.optimizers.MultiOptimizer(mapping)), tmp_path, 1)
    assert history(store)[0][1:4] == (0.2, 0.2, "MultiOptimizer")


def test_a_resumed_run_and_a_further_fit_go_on_with_the_history(tmp_path):
    model, scheduler = compiled(optimizer="sgd"), keras.callbacks.LearningRateScheduler(by_epoch)
    with pytest.raises(KeyboardInterrupt):
        fit(model, tmp_path, 3, extra=[scheduler, crash_at(2)])
    assert rates(tmp_path) == {1: 0.1, 2: 0.05}
    fit(model, tmp_path, 3, extra=[scheduler], initial_epoch=2)
    model.compile("adam", toys.LOSS)
    fit(model, tmp_path, 1)
    assert rates(tmp_path) == {1: 0.1, 2: 0.05, 3: 0.025, 4: 0.001}
    assert [trained.optimizer for trained in history(tmp_path)] == ["SGD"] * 3 + ["Adam"]


def test_going_back_replaces_the_later_history(tmp_path):
    store = fit(model := compiled(optimizer=SGD(0.1)), tmp_path, 4)
    model.set_weights(loaded(store, 3))
    model.optimizer.learning_rate = 0.2
    fit(model, tmp_path, 4, initial_epoch=3)
    assert rates(store) == {1: 0.1, 2: 0.1, 3: 0.1, 4: 0.2}
    model.set_weights(loaded(store, 1))
    with pytest.warns(UserWarning, match="goes back"):
        fit(model, tmp_path, 2, initial_epoch=1)
    assert rates(store) == {1: 0.1, 2: 0.2}
    assert rates(tmp_path / "interrupted-1") == {1: 0.1, 2: 0.1, 3: 0.1, 4: 0.2}


def test_what_a_loop_of_ones_own_does_not_show_is_unknown(tmp_path):
    ours = [PredecessorCheckpoint(tmp_path)]
    callbacks = keras.callbacks.CallbackList(ours, model=toys.network(), epochs=1)
    callbacks.on_train_begin()
    callbacks.on_epoch_begin(0)
    callbacks.on_train_batch_begin(0)
    callbacks.on_epoch_end(0, {"loss": float("nan")})
    callbacks.on_train_end()
    assert history(tmp_path) == [TrainedEpoch(1, None, None, None, None, None)]


@pytest.mark.parametrize(
    ("order", "losses"), [([0, 1, 1, 2], [0, 2, 3]), ([0, 1, 2, 1, 2], [0, 3, 4])]
)
def test_a_loop_that_repeats_epochs_leaves_their_last_attempts(tmp_path, order, losses):
    model = compiled()
    callbacks = keras.callbacks.CallbackList(
        [PredecessorCheckpoint(tmp_path)], model=model, epochs=3
    )
    callbacks.on_train_begin()
    for attempt, epoch in enumerate(order):
        callbacks.on_epoch_begin(epoch)
        model.train_on_batch(X, Y)
        callbacks.on_epoch_end(epoch, {"loss": attempt})
    callbacks.on_train_end()
    assert [(own.epoch, own.loss) for own in history(tmp_path)] == list(enumerate(losses, 1))


@pytest.mark.parametrize("stride", [1, 7])
@pytest.mark.parametrize(
    ("steps", "epochs", "most"), [(1000, 100, 2), (1000, 1, 66), (None, 1, 32)]
)
def test_the_rate_is_read_at_few_batches(steps, epochs, most, stride):
    watch, batches = EpochWatch(steps, epochs), range(0, 1000, stride)
    due = list(filter(watch.is_due, batches))
    assert len(due) <= most
    assert due[0] == 0
    assert due[-1] >= (batches[-1] if steps else 800)
