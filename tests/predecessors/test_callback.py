import sys
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_pcs import PiecewiseLaplace, PredecessorCheckpoint
from tests import toys
from tests.predecessors.stores import (
    X,
    Y,
    compiled,
    fit,
    loaded,
)


def test_stored_weights_are_the_models_at_each_epochs_end(tmp_path, capsys):
    model, seen = compiled(), []
    record = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: seen.append(model.get_weights())
    )
    store = fit(model, tmp_path, 3, extra=[record], store={}, verbose=2)
    assert store.epochs == [quarter / 4 for quarter in range(1, 13)]
    assert all(toys.same_weights(loaded(store, epoch), w) for epoch, w in enumerate(seen, 1))
    assert not toys.same_weights(loaded(store, 2.25), loaded(store, 2.5))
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
