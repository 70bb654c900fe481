"""A search takes its own run's store, whatever became of the model, and no other."""

import types

import keras
import numpy as np
import pytest

import keras_pcs
from keras_pcs.search.search import study_of
from tests import toys

X, Y = toys.problem(480, 0)
Y = np.where(np.arange(480) % 5, Y, np.random.default_rng(0).integers(3, size=480))
FOLD = np.arange(480) % 3
EPOCHS = 8


@pytest.fixture(scope="module")
def runs():
    """One compiled network, and its weights at each epoch of several runs."""
    model = toys.network()
    model.compile(keras.optimizers.Adam(0.02), toys.LOSS)
    model.optimizer.build(model.trainable_variables)
    fresh = [variable.numpy() for variable in model.optimizer.variables]

    def train(start, fold, epochs=EPOCHS, rate=0.02):
        model.set_weights(start)
        model.optimizer.set_weights(fresh)
        model.optimizer.learning_rate = rate
        states, rng = [start], np.random.default_rng(fold)
        for _ in range(epochs):
            for rows in rng.choice(np.flatnonzero(fold != FOLD), (20, 64)):
                model.train_on_batch(X[rows], Y[rows])
            states.append(model.get_weights())
        return states

    start, other = model.get_weights(), toys.network(seed=1).get_weights()
    own = train(start, 0, 4 * EPOCHS)
    # A backbone that has seen other data, with a new head for each fold.
    backbone = toys.oracle().get_weights()[:4]
    backbone = [a + b for a, b in zip(backbone, start, strict=False)]
    return types.SimpleNamespace(
        model=model,
        own=own,
        fold=train(start, 1),
        seed=train(other, 0),
        recompiled=train(own[EPOCHS], 0),
        rolled_back=train(own[3], 0),
        tuned=train(backbone + start[4:], 0),
        tuned_fold=train(backbone + other[4:], 2),
    )


def stored(runs, folder, states, epochs=range(2, EPOCHS + 1, 2)):
    store = keras_pcs.PredecessorStore(folder)
    for epoch in epochs:
        runs.model.set_weights(states[epoch])
        store.add(runs.model, epoch)
    return store


def search(runs, store, weights):
    runs.model.set_weights(weights)
    train, validation = ((X[rows], Y[rows]) for rows in (FOLD != 0, FOLD == 0))
    return toys.Run(runs.model, store, train, validation).search(None, batch_size=160)


@pytest.mark.parametrize(
    ("other", "own", "message"),
    [
        ("fold", "own", "another run, such as another fold's: epoch 8"),
        ("tuned_fold", "tuned", "another run, such as another fold's: epoch 8"),
        ("seed", "own", "another run: its epochs grew from other initial weights"),
    ],
)
def test_another_runs_store_is_refused(runs, tmp_path, other, own, message):
    store = stored(runs, tmp_path, getattr(runs, other))
    with pytest.raises(ValueError, match=message):
        search(runs, store, getattr(runs, own)[EPOCHS])


@pytest.mark.parametrize(("rebuilt", "first"), [("own", 2), ("seed", 2), ("own", 0)])
def test_a_model_that_was_never_loaded_is_refused(runs, tmp_path, rebuilt, first):
    store = stored(runs, tmp_path, runs.own, [first, EPOCHS])
    with pytest.raises(ValueError, match=r"untrained.*another run.*load_weights"):
        search(runs, store, getattr(runs, rebuilt)[0])


def test_folds_that_were_added_to_one_store_are_refused(runs, tmp_path):
    states = runs.fold + runs.own[1 : EPOCHS + 1]
    store = stored(runs, tmp_path, states, range(2, len(states), 2))
    with pytest.raises(ValueError, match="another run, such as another fold's"):
        search(runs, store, states[-1])


LATER = {
    "trained on a little": lambda runs: runs.own[EPOCHS + 1],
    "trained on for long": lambda runs: runs.own[-1],
    "trained on with a new optimizer": lambda runs: runs.recompiled[-1],
    "trained on from an early epoch": lambda runs: runs.rolled_back[-1],
    "restored to before the first stored epoch": lambda runs: runs.own[1],
    "averaged": lambda runs: [np.mean(each, 0) for each in zip(*runs.own[5:9], strict=True)],
    "mixed": lambda runs: runs.own[EPOCHS][:2] + runs.own[0][2:4] + runs.own[4][4:],
    "rounded": lambda runs: [weight.astype("float16") for weight in runs.own[EPOCHS]],
}


@pytest.mark.parametrize("name", LATER)
def test_the_runs_own_model_is_searched_as_it_is(runs, tmp_path, name):
    epochs = {"mixed": [0, 4, EPOCHS], "trained on for long": [EPOCHS - 1, EPOCHS]}
    store = stored(runs, tmp_path, runs.own, epochs.get(name, [2, 4, EPOCHS]))
    study = study_of(search(runs, store, weights := LATER[name](runs)))
    assert toys.same_weights(study.working.network.get_weights(), weights)
