"""A second `fit`, or further weights, in a store that holds a run."""

import keras
import pytest

from keras_pcs import PredecessorCheckpoint, PredecessorStore
from tests import toys
from tests.predecessors.stores import compiled, crash_at, fit, loaded, moved


def test_early_stopping_then_a_second_fit_from_the_restored_weights(tmp_path):
    model = compiled()
    stop = keras.callbacks.EarlyStopping("loss", min_delta=9, patience=3, restore_best_weights=True)
    assert fit(model, tmp_path, 1000, extra=[stop]).epochs == [1, 2, 3, 4]
    assert fit(model, tmp_path, 2).epochs == [1, 2, 3, 4, 5, 6]


def test_initial_epoch_goes_on_with_the_plan(tmp_path):
    model, settings = compiled(), {"num_predecessors": 4}
    with pytest.raises(KeyboardInterrupt):
        fit(model, tmp_path, 12, extra=[crash_at(7)], store=settings)
    third = loaded(PredecessorStore(tmp_path), 3)
    store = fit(model, tmp_path, 12, initial_epoch=7, store=settings)
    assert store.epochs == [3, 6, 9, 12]
    assert toys.same_weights(loaded(store, 3), third)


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
    assert toys.same_weights(loaded(store, 6), model.get_weights())


@pytest.mark.skipif(
    keras.backend.backend() == "jax", reason="Keras cannot `fit` twice with `use_ema` on JAX"
)
def test_a_second_fit_continues_from_averaged_weights(tmp_path):
    model = compiled(optimizer=keras.optimizers.Adam(use_ema=True))
    fit(model, tmp_path, 1)
    assert fit(model, tmp_path, 1).epochs == [1, 2]


def test_runs_never_mix(tmp_path):
    fit(compiled(), tmp_path, 2)
    with pytest.raises(ValueError, match=r"(?s)overwrite=True.*another folder.*initial_epoch=2"):
        fit(compiled(1), tmp_path, 2)
    assert PredecessorStore(tmp_path).epochs == [1, 2]


def test_a_run_that_died_in_its_first_epoch_is_set_aside(tmp_path):
    PredecessorStore(tmp_path).add(compiled(), 0.5)
    with pytest.warns(UserWarning, match="interrupted-1"):
        assert fit(compiled(1), tmp_path, 1).epochs == [1]
    assert toys.same_weights(
        loaded(PredecessorStore(tmp_path / "interrupted-1"), 0.5), compiled().get_weights()
    )


def test_initial_epoch_does_not_let_another_run_in(tmp_path):
    fit(compiled(), tmp_path, 3)
    with pytest.raises(ValueError, match="another run"):
        fit(compiled(1), tmp_path, 3, initial_epoch=1, store={"overwrite": True})


def test_going_back_sets_the_abandoned_epochs_aside(tmp_path):
    model = compiled()
    store = fit(model, tmp_path, 5)
    fifth = model.get_weights()
    model.set_weights(loaded(store, 2))
    with pytest.warns(UserWarning, match="goes back from epoch 5"):
        assert fit(model, tmp_path, 3, initial_epoch=2).epochs == [1, 2, 3]
    aside = PredecessorStore(tmp_path / "interrupted-1")
    assert aside.epochs == [3, 4, 5]
    assert toys.same_weights(loaded(aside, 5), fifth)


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


def test_a_loop_over_seeds_cannot_fill_one_store(tmp_path):
    (store := PredecessorStore(tmp_path)).add(moved(toys.network(seed=1), 1), 1)
    for epoch in (0.5, 2):
        with pytest.raises(ValueError, match=r"another run: its epoch 1 .* its own folder"):
            store.add(moved(toys.network(seed=2), 2), epoch)
    assert store.epochs == [1]


def test_a_run_may_blow_up_and_go_back(tmp_path):
    store = PredecessorStore(tmp_path)
    for epoch, size in enumerate([0.05, 1e9, 0.05], 1):
        store.add(moved(toys.network(), epoch, size), epoch)
    assert store.epochs == [1, 2, 3]


def test_a_fit_cannot_resume_from_weights_that_were_never_loaded(tmp_path):
    PredecessorStore(tmp_path).add(moved(toys.network(), 0), 1)
    (model := toys.network()).compile("sgd", toys.LOSS)
    resume = {"epochs": 2, "initial_epoch": 1, "callbacks": [PredecessorCheckpoint(tmp_path)]}
    with pytest.raises(ValueError, match="another run"):
        model.fit(*toys.problem(8, 0), verbose=0, **resume)
