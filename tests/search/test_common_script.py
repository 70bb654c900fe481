"""`validation_split`, `EarlyStopping` and `ReduceLROnPlateau`, with our two statements."""

import types

import keras
import numpy as np
import pandas as pd
import pytest

import keras_pcs
from keras_pcs.data.validation_split import split_off
from keras_pcs.engine.training import Trainer
from keras_pcs.engine.working import WorkingModel
from keras_pcs.search.search import study_of
from keras_pcs.stages.rates import needs_probe
from tests import toys

X, Y = toys.problem(503, 1)
CUT = 402
Search = keras_pcs.PredecessorCombinationSearch


def fitted(folder, *callbacks, rate=0.01, **fit):
    model = toys.network()
    model.compile(keras.optimizers.Adam(rate), toys.LOSS)
    checkpoint = keras_pcs.PredecessorCheckpoint(folder, save_freq="epoch")
    model.fit(X, Y, callbacks=[*callbacks, checkpoint], verbose=0, **fit)
    return model


def text(result):
    return " ".join(result.summary().split())


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    folder = tmp_path_factory.mktemp("script")
    stopping = keras.callbacks.EarlyStopping(patience=6, restore_best_weights=True)
    lowering = keras.callbacks.ReduceLROnPlateau(patience=1)
    model = fitted(folder, stopping, lowering, epochs=40, validation_split=0.2)
    return types.SimpleNamespace(model=model, folder=folder, best=stopping.best_epoch + 1)


def search(script, **given):
    arguments = {"train_data": (X, Y), "validation_split": 0.2, "blend": False} | given
    return Search(script.model, script.folder, **arguments)


def test_the_split_is_that_of_fit(script):
    by_hand = search(script, train_data=(X[:CUT], Y[:CUT]), validation_data=(X[CUT:], Y[CUT:]))
    weights = script.model.get_weights()
    for data in [
        (X, Y),
        (pd.DataFrame(X).astype({0: object}), pd.Series(Y)),
        [X.tolist(), Y.tolist()],
    ]:
        found = study_of(search(script, train_data=data)).identity.settings
        assert found == study_of(by_hand).identity.settings
    assert toys.same_weights(weights, script.model.get_weights())


def test_the_cool_down_goes_by_the_rate_before_it_was_lowered(script, tmp_path, monkeypatch):
    rates, train = [], Trainer.train
    monkeypatch.setattr(
        Trainer, "train", lambda own, b, r, **k: (rates.extend(r), train(own, b, r, **k))
    )
    result = search(script, journal_directory=tmp_path, perturb=None).search(0, verbose=0)
    assert float(script.model.optimizer.learning_rate) < 1e-5
    assert 1e-3 < max(rates) <= 3e-3
    assert "The learning rate had been lowered from 0.01 to" in text(result)
    assert "still learning" not in text(result)


def test_early_stopping_is_not_run_again_on_weights_that_were_restored(tmp_path, monkeypatch):
    stopping = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    model = fitted(tmp_path, stopping, rate=0.03, epochs=40, validation_split=0.2)
    opened = Search(model, tmp_path, train_data=(X, Y), validation_split=0.2, fine_tune=None)
    with toys.opened(study := study_of(opened)), monkeypatch.context() as patch:
        patch.delattr(WorkingModel, "predict")
        toys.stage_of(study, "early stopping").run(study)
        assert study.leaders("early stopping")[0].standing == study.own_record.standing
    toys.replan(monkeypatch, blend=None)
    said = f"has the weights of epoch {stopping.best_epoch + 1} of {stopping.stopped_epoch + 1},"
    assert said in text(opened.search(0, verbose=0))


def test_a_run_that_was_still_learning_is_told_so(tmp_path):
    model = fitted(tmp_path, rate=1e-3, epochs=4, validation_split=0.2)
    losses = model.history.history["val_loss"]
    quick = {"fine_tune": None, "blend": False}
    result = Search(model, tmp_path, train_data=(X, Y), validation_split=0.2, **quick).search(0)
    opening = text(result).split("Next:")[0]
    assert "still learning when it stopped, after 4 epochs" in opening
    assert f"fell by {1 - losses[3] / losses[1]:.0%} in the last 2" in opening


def test_a_lowered_rate_is_not_believed_of_a_store_without_rates(tmp_path):
    model = toys.network()
    toys.drifted_store(model, tmp_path)
    for rate, is_doubted in [(1e-7, True), (2e-5, False)]:
        model.compile(keras.optimizers.Adam(rate), toys.LOSS)
        opened = Search(model, tmp_path, train_data=(X, Y), validation_split=0.2)
        assert needs_probe(study_of(opened)) == is_doubted


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"validation_split": 0.3}, "does not hold out the samples that `fit` validated on"),
        ({"train_data": (X[::-1], Y[::-1])}, "does not hold out the samples"),
        ({"validation_split": None}, "pass the `validation_split` that you gave to `fit`"),
        ({"validation_split": 20}, "must be the fraction"),
        ({"validation_split": "0.2"}, "must be the fraction"),
        ({"validation_split": 0.9999}, "leaves 0 of 503 samples to train on"),
        ({"groups": np.arange(503) % 50}, "are of groups that the model was trained on"),
        ({"groups": np.arange(7)}, "`groups` has 7 ids, but `train_data` has 503"),
    ],
    ids=range(8),
)
def test_a_split_that_cannot_be_that_of_fit_is_refused(script, given, message):
    with pytest.raises(ValueError, match=message):
        search(script, **given)


def test_a_model_that_was_trained_on_everything_is_refused(tmp_path):
    model = fitted(tmp_path, epochs=2)
    for store in (tmp_path, None):
        with pytest.raises(ValueError, match="`fit` did not validate"):
            Search(model, store, train_data=(X, Y), validation_split=0.2)


def test_so_is_one_that_was_fitted_on_everything_afterwards_or_is_second_in_a_list(
    script, tmp_path
):
    model = fitted(tmp_path, epochs=2, validation_split=0.2)
    model.fit(X, Y, verbose=0, callbacks=[keras_pcs.PredecessorCheckpoint(tmp_path)])
    with pytest.raises(ValueError, match=r"model\[1\].*`fit` did not validate"):
        Search([script.model, model], train_data=(X, Y), validation_split=0.2)
    model.history = None  # As after loading it.
    with pytest.raises(ValueError, match="`fit` did not validate"):
        Search(model, tmp_path, train_data=(X, Y), validation_split=0.2)


def test_without_a_store_the_last_fit_shows_the_split(script):
    Search(script.model, train_data=(X, Y), validation_split=0.2)
    with pytest.raises(ValueError, match="does not hold out the samples"):
        Search(script.model, train_data=(X, Y), validation_split=0.5)


def test_validating_every_other_epoch_is_fine(tmp_path):
    model = fitted(tmp_path, epochs=5, validation_split=0.2, validation_freq=2)
    opened = Search(model, tmp_path, train_data=(X, Y), validation_split=0.2)
    assert len(study_of(opened).samples) == len(Y) - CUT


def test_a_saved_result_knows_the_uncut_arrays(script, tmp_path):
    search(script, fine_tune=None, journal_directory=tmp_path).search(0).save(tmp_path / "result")
    loaded = keras_pcs.load_result(tmp_path / "result")
    assert "optimistic" in str(loaded.compare((X, Y)))
    assert "optimistic" not in str(loaded.compare(toys.problem(503, 8)))


def test_batches_cannot_be_split(script):
    class Batches(keras.utils.PyDataset):
        pass

    with pytest.raises(ValueError, match="needs arrays"):
        search(script, train_data=Batches())


def test_every_array_and_the_groups_are_cut_in_one_place():
    ids = np.arange(503) // 5  # One of them lies on both sides.
    for groups in (ids, ids[CUT:]):
        train, held, own = split_off(({"a": X, "b": Y}, Y, ids), 0.2, groups, False)
        assert [len(array) for array in keras.tree.flatten(train)] == [CUT] * 4
        np.testing.assert_array_equal(held[0]["a"], X[CUT:])
        assert own == held[2].tolist() == ids[CUT:].tolist()


def test_a_second_run_is_given_the_line_to_write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(checkpoint, seed):
        model = toys.network(seed=seed)
        model.compile("adam", toys.LOSS)
        model.fit(X, Y, 503, epochs=2, callbacks=[checkpoint], verbose=0)

    given = {"num_predecessors": 5, "sampling": keras_pcs.PiecewiseLaplace([1])}
    run(keras_pcs.PredecessorCheckpoint("it's", **given), 0)
    with pytest.raises(ValueError, match="another run") as refusal:
        run(keras_pcs.PredecessorCheckpoint("it's", **given), 1)
    line = str(refusal.value).splitlines()[2].strip()
    assert line.startswith('keras_pcs.PredecessorCheckpoint("it\'s", num_predecessors=5, sampling=')
    run(eval(line), 1)
    assert keras_pcs.PredecessorStore("it's").epochs[-1] == 2
