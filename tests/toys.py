"""Small problems and networks that train in a moment."""

import dataclasses
import itertools
from pathlib import Path

import keras
import numpy as np
import scipy.special
from keras import layers

import keras_pcs
from keras_pcs.search import runner
from keras_pcs.stages.further.race import Race
from keras_pcs.stages.plan import plan

FEATURES = 6
LOSS = "sparse_categorical_crossentropy"


def problem(size, seed, classes=3):
    """Noisy labels, so that a network can overfit and no calibration runs into its bound."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, FEATURES)).astype("float32")
    return x, (2 * x[:, :classes] + rng.gumbel(size=(size, classes))).argmax(axis=1)


def network(units=3, activation="softmax", *, norm=False, dropout=0.0, seed=0):
    keras.utils.set_random_seed(seed)
    inputs = keras.Input((FEATURES,))
    x = layers.Dense(32, name="first")(inputs)
    x = layers.BatchNormalization(name="norm")(x) if norm else x
    x = layers.Dense(32, "relu", name="second")(layers.ReLU()(x))
    x = layers.Dropout(dropout)(x) if dropout else x
    return keras.Model(inputs, layers.Dense(units, activation, name="head")(x))


def oracle():
    """A network whose logits are those that the labels are drawn from."""
    model = network()
    first = np.eye(6, 32) - np.eye(6, 32, 6)
    head = 2 * (np.eye(32, 3) - np.eye(32, 3, -6))
    model.set_weights([first, np.zeros(32), np.eye(32), np.zeros(32), head, np.zeros(3)])
    return model


def true_nll(model):
    """Scores a model against the probabilities that the labels are drawn from."""
    x = problem(5000, 99)[0]
    truth = scipy.special.softmax(2 * x[:, :3], axis=1)
    return -scipy.special.xlogy(truth, model.predict_on_batch(x)).sum(axis=1).mean()


def drifted_store(model, folder, epochs=4):
    """Fills a store without training: each epoch nudges every weight."""
    rng, store = np.random.default_rng(0), keras_pcs.PredecessorStore(folder)
    for epoch in range(1, epochs + 1):
        model.set_weights([w + rng.uniform(0, 0.02, w.shape) for w in model.get_weights()])
        store.add(model, epoch)
    return store


def same_weights(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


@dataclasses.dataclass
class Run:
    model: keras.Model
    folder: Path
    train: tuple
    validation: tuple

    def search(self, journal, **options):
        arguments = {"train_data": self.train, "validation_data": self.validation, **options}
        return keras_pcs.PredecessorCombinationSearch(
            self.model, self.folder, journal_directory=journal, **arguments
        )


def train(model, folder, train_data, validation, *, loss=LOSS, epochs=6, **fit):
    model.compile(keras.optimizers.Adam(0.01), loss)
    callback = keras_pcs.PredecessorCheckpoint(folder, save_freq="epoch")
    model.fit(*train_data, epochs=epochs, callbacks=[callback], verbose=0, **fit)
    return Run(model, folder, train_data, validation)


def stage_of(study, kind):
    return next(step.stage for step in runner.plan_of(study).steps if step.stage.kind == kind)


def opened(study):
    return study.opened(runner.plan_of(study).recipes)


def replan(monkeypatch, **changes):
    """Changes the fields of some kinds of stage in every plan. None leaves the stage out."""

    def changed(facts, budget):
        made = plan(facts, budget)
        steps = [
            step._replace(stage=dataclasses.replace(step.stage, **fields))
            for step in made.steps
            if (fields := changes.get(step.stage.kind, {})) is not None
        ]
        return made._replace(steps=steps)

    monkeypatch.setattr(runner, "plan", changed)


def script_race(monkeypatch, rounds):
    """Has every budget buy these rounds of cycles, whatever they show."""
    starts = itertools.accumulate(map(len, rounds), initial=0)
    by_count = dict(zip(starts, rounds, strict=False))
    monkeypatch.setattr(
        Race, "next_cycles", lambda _, so_far, __: by_count.get(len(so_far.cycles), [])
    )
