"""Beside callbacks that swap weights, the scores in a store describe the weights in it."""

import keras
import pytest

from keras_pcs import PredecessorCheckpoint, PredecessorStore
from keras_pcs.predecessors.manifest import read_manifest
from tests import toys

TRAIN, VALIDATION = toys.problem(64, 0), toys.problem(64, 1)


class Shrinking(keras.callbacks.Callback):
    """Changes the weights once they are validated, as a rollback or an averaging does."""

    def on_epoch_end(self, epoch, logs=None):
        self.model.set_weights([0.8 * weight for weight in self.model.get_weights()])


SWAPS = {
    "averages for validation": keras.callbacks.SwapEMAWeights,
    "averages between epochs": lambda: keras.callbacks.SwapEMAWeights(swap_on_epoch=True),
    "shrinking": Shrinking,
}


def fit(model, callbacks, epochs=2, batch_size=16):
    options = {"validation_data": VALIDATION, "batch_size": batch_size, "verbose": 0}
    model.fit(*TRAIN, epochs=epochs, callbacks=callbacks, **options)


def averaging(model):
    model.compile(keras.optimizers.Adam(0.03, use_ema=True, ema_momentum=0.9), toys.LOSS)
    return model


def check_scores(model, folder, epochs):
    store = PredecessorStore(folder)
    logged = {e.epoch: e.logs["val_loss"] for e in read_manifest(folder).entries if e.logs}
    assert list(logged) == epochs
    for epoch, loss in logged.items():
        store.load_into(model, dict.fromkeys(store.blocks, epoch))
        found = keras.losses.SparseCategoricalCrossentropy()(VALIDATION[1], model(VALIDATION[0]))
        assert float(found) == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])
@pytest.mark.parametrize("swap", SWAPS)
def test_logged_scores_are_those_of_the_stored_weights(tmp_path, swap, order):
    model = averaging(toys.network())
    fit(model, [PredecessorCheckpoint(tmp_path), SWAPS[swap]()][::order])
    check_scores(model, tmp_path, [1, 2])


def test_also_for_a_model_that_is_built_by_its_only_batch(tmp_path):
    model = averaging(keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(3, "softmax")]))
    fit(model, [Shrinking(), PredecessorCheckpoint(tmp_path)], epochs=1, batch_size=64)
    check_scores(model, tmp_path, [1])


def test_a_second_fit_continues_from_restored_weights_that_were_never_validated(tmp_path):
    model = averaging(toys.network())
    stop = keras.callbacks.EarlyStopping(min_delta=9, patience=1, restore_best_weights=True)
    callbacks = [PredecessorCheckpoint(tmp_path), keras.callbacks.SwapEMAWeights(), stop]
    fit(model, callbacks, epochs=9)
    model.compile("adam", toys.LOSS)
    fit(model, [PredecessorCheckpoint(tmp_path)], epochs=1)
    check_scores(model, tmp_path, [1, 2, 3])


def test_evaluating_with_the_same_callbacks_stores_nothing(tmp_path):
    model, callbacks = averaging(toys.network()), [PredecessorCheckpoint(tmp_path / "run")]
    model.evaluate(*VALIDATION, callbacks=callbacks, verbose=0)
    assert not (tmp_path / "run").exists()
