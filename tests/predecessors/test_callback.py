import sys
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_pcs import PiecewiseLaplace, PredecessorCheckpoint, PredecessorStore
from tests import toys

X, Y = toys.problem(64, 0)


def compiled(seed=0, optimizer="adam", **options):
    model = toys.network(seed=seed)
    model.compile(optimizer, toys.LOSS, **options)
    return model


def fit(model, folder, epochs, *, extra=(), store=None, **options):
    callback = PredecessorCheckpoint(folder, **({"save_freq": "epoch"} if store is None else store))
    options = {"x": X, "y": Y, "batch_size": 16, "verbose": 0, **options}
    model.fit(epochs=epochs, callbacks=[callback, *extra], **options)
    return PredecessorStore(folder)


def stored(store, epoch):
    model = toys.network(seed=99)
    store.load_into(model, dict.fromkeys(store.blocks, epoch))
    return model.get_weights()


def crash_at(crash):
    def begin(epoch, logs):
        if epoch == crash:
            raise KeyboardInterrupt

    return keras.callbacks.LambdaCallback(on_epoch_begin=begin)


def test_stored_weights_are_the_models_at_each_epochs_end(tmp_path, capsys):
    model, seen = compiled(), []
    record = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: seen.append(model.get_weights())
    )
    store = fit(model, tmp_path, 3, extra=[record], store={}, verbose=2)
    assert store.epochs == [quarter / 4 for quarter in range(1, 13)]
    assert all(toys.same_weights(stored(store, epoch), w) for epoch, w in enumerate(seen, 1))
    assert not toys.same_weights(stored(store, 2.25), stored(store, 2.5))
    announcement = capsys.readouterr().out
    assert "12 predecessors, about 66.2kB" in announcement  # 1,379 float32 weights each.
    assert "second (1,056 parameters)" in announcement


def test_a_dataset_of_unknown_length_is_sampled_from_the_second_epoch(tmp_path):
    data = tf.data.Dataset.from_tensor_slices((X, Y)).filter(lambda x, y: True).batch(32)
    store = fit(compiled(), tmp_path, 2, store={}, x=data, y=None, batch_size=None, shuffle=False)
    assert store.epochs == [1, 1.5, 2]


def test_a_model_that_is_built_by_its_first_batch(tmp_path):
    model = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(3, "softmax")])
    model.compile("adam", toys.LOSS)
    assert fit(model, tmp_path, 2).epochs == [1, 2]


def test_early_stopping_then_a_second_fit_from_the_restored_weights(tmp_path):
    model = compiled()
    stop = keras.callbacks.EarlyStopping("loss", min_delta=9, patience=3, restore_best_weights=True)
    assert fit(model, tmp_path, 1000, extra=[stop]).epochs == [1, 2, 3, 4]
    assert fit(model, tmp_path, 2).epochs == [1, 2, 3, 4, 5, 6]


def test_the_best_validation_epochs_are_kept(tmp_path):
    model, logs = compiled(optimizer=keras.optimizers.Adam(0.03), metrics=["accuracy"]), []
    record = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, entry: logs.append(entry))
    options = {"store": {"num_predecessors": 1}, "validation_data": toys.problem(200, 1)}
    store = fit(model, tmp_path, 12, extra=[record], **options)
    by_loss = min(range(12), key=lambda i: logs[i]["val_loss"]) + 1
    by_accuracy = max(range(12), key=lambda i: logs[i]["val_accuracy"]) + 1
    assert by_loss < 12
    assert set(store.epochs) == {by_loss, by_accuracy, 12}
    assert len(list(tmp_path.glob("*.safetensors"))) == len(store.epochs)


def test_initial_epoch_goes_on_with_the_plan(tmp_path):
    model, settings = compiled(), {"num_predecessors": 4}
    with pytest.raises(KeyboardInterrupt):
        fit(model, tmp_path, 12, extra=[crash_at(7)], store=settings)
    third = stored(PredecessorStore(tmp_path), 3)
    store = fit(model, tmp_path, 12, initial_epoch=7, store=settings)
    assert store.epochs == [3, 6, 9, 12]
    assert toys.same_weights(stored(store, 3), third)


def test_overwrite_spares_a_resumed_run_and_the_users_files(tmp_path):
    settings = {"overwrite": True, "save_freq": "epoch"}
    (tmp_path / "mine.safetensors").write_text("mine")
    backup = [keras.callbacks.BackupAndRestore(str(tmp_path / "backup"))]
    with pytest.raises(KeyboardInterrupt):
        fit(compiled(), tmp_path, 4, extra=[*backup, crash_at(2)], store=settings)
    assert fit(compiled(1), tmp_path, 4, extra=backup, store=settings).epochs == [1, 2, 3, 4]
    assert fit(compiled(2), tmp_path, 1, store=settings).epochs == [1]
    assert (tmp_path / "mine.safetensors").read_text() == "mine"


@pytest.mark.parametrize("initial_epoch", [0, 2, 3])
def test_a_second_fit_after_unfreezing_erases_nothing(tmp_path, initial_epoch):
    model, settings = toys.network(), {"num_predecessors": 6}
    model.get_layer("first").trainable = False
    model.compile("adam", toys.LOSS)
    first = fit(model, tmp_path, 3, store=settings).epochs
    assert len(list(tmp_path.glob("frozen-*"))) == 1
    model.trainable = True
    model.compile("adam", toys.LOSS)
    store = fit(model, tmp_path, initial_epoch + 3, initial_epoch=initial_epoch, store=settings)
    assert store.epochs == [*first, 4, 5, 6]
    assert toys.same_weights(stored(store, 6), model.get_weights())


@pytest.mark.skipif(
    keras.backend.backend() == "jax", reason="Keras cannot `fit` twice with `use_ema` on JAX"
)
def test_a_second_fit_continues_from_averaged_weights(tmp_path):
    model = compiled(optimizer=keras.optimizers.Adam(use_ema=True))
    fit(model, tmp_path, 1)
    assert fit(model, tmp_path, 1).epochs == [1, 2]


def test_runs_never_mix(tmp_path):
    fit(compiled(), tmp_path, 2)
    with pytest.raises(ValueError, match=r"another folder.*initial_epoch=2.*overwrite=True"):
        fit(compiled(1), tmp_path, 2)
    assert PredecessorStore(tmp_path).epochs == [1, 2]


def test_a_run_that_died_in_its_first_epoch_is_set_aside(tmp_path):
    PredecessorStore(tmp_path).add(compiled(), 0.5)
    with pytest.warns(UserWarning, match="interrupted-1"):
        assert fit(compiled(1), tmp_path, 1).epochs == [1]
    assert toys.same_weights(
        stored(PredecessorStore(tmp_path / "interrupted-1"), 0.5), compiled().get_weights()
    )


@pytest.mark.parametrize("epochs", [np.int64(5), sys.maxsize])
def test_any_number_of_epochs_can_be_planned(tmp_path, epochs):
    stop = keras.callbacks.EarlyStopping("loss", min_delta=9, patience=1)
    store = fit(compiled(), tmp_path, epochs, extra=[stop], steps_per_epoch=np.int64(2))
    assert store.epochs == [1, 2]


def test_a_loop_of_ones_own_must_tell_its_epochs(tmp_path):
    callbacks = keras.callbacks.CallbackList([PredecessorCheckpoint(tmp_path)], model=compiled())
    with pytest.raises(ValueError, match="pass `epochs`"):
        callbacks.on_train_begin()


def test_a_folder_that_cannot_be_made_fails_before_training(tmp_path):
    (tmp_path / "file").touch()
    model = compiled()
    with pytest.raises(OSError, match="Cannot keep predecessors"):
        fit(model, tmp_path / "file" / "run", 1)
    assert toys.same_weights(model.get_weights(), compiled().get_weights())


@pytest.mark.parametrize(
    "options",
    [{"num_predecessors": 0}, {"sampling": "piecewise"}, {"save_freq": "batch"}, {"blocks": []}],
)
def test_bad_arguments_fail_before_training(tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PredecessorCheckpoint(tmp_path, **options)


def test_piecewise_laplace_needs_its_drops():
    with pytest.raises(ValueError, match="drops"):
        PiecewiseLaplace([])


def test_initial_epoch_does_not_let_another_run_in(tmp_path):
    fit(compiled(), tmp_path, 3)
    with pytest.raises(ValueError, match="another run"):
        fit(compiled(1), tmp_path, 3, initial_epoch=1, store={"overwrite": True})


def test_going_back_sets_the_abandoned_epochs_aside(tmp_path):
    model = compiled()
    store = fit(model, tmp_path, 5)
    fifth = model.get_weights()
    model.set_weights(stored(store, 2))
    with pytest.warns(UserWarning, match="goes back from epoch 5"):
        assert fit(model, tmp_path, 3, initial_epoch=2).epochs == [1, 2, 3]
    aside = PredecessorStore(tmp_path / "interrupted-1")
    assert aside.epochs == [3, 4, 5]
    assert toys.same_weights(stored(aside, 5), fifth)


@pytest.mark.parametrize(("initial_epoch", "epochs"), [(0, 1), (2, 3)])
def test_ctrl_c_inside_an_epoch_loses_nothing(tmp_path, initial_epoch, epochs):
    model, batches = compiled(), []

    def interrupt(batch, logs):
        batches.append(batch)
        if len(batches) == 10:
            raise KeyboardInterrupt

    settings = {"overwrite": True, "save_freq": "epoch"}
    crash = keras.callbacks.LambdaCallback(on_train_batch_end=interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(model, tmp_path, 5, extra=[crash], store=settings)
    store = fit(model, tmp_path, epochs, initial_epoch=initial_epoch, store=settings)
    assert store.epochs == [1, 2, 3]


def test_several_steps_for_each_call(tmp_path):
    if keras.backend.backend() == "torch":
        pytest.skip("PyTorch runs one step for each call")
    assert fit(compiled(steps_per_execution=3), tmp_path, 2, store={}).epochs == [0.75, 1, 1.75, 2]


def test_a_regression_is_warned_of_before_its_first_step(tmp_path):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(UserWarning, match="looks like a regression model"):
            model.fit(np.eye(2), np.ones(2), callbacks=[PredecessorCheckpoint(tmp_path)])
    assert int(model.optimizer.iterations) == 0
