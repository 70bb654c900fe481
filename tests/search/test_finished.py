"""A model that comes without a store."""

import gc

import keras
import numpy as np
import pytest
from keras import layers

import keras_pcs
from keras_pcs.data.reading import open_training
from keras_pcs.search.search import study_of
from keras_pcs.stages.facts import facts_of
from keras_pcs.stages.further.cycle import Cycle
from keras_pcs.stages.further.starts import sibling_start
from keras_pcs.stages.rates import RateProbe, needs_probe
from tests import toys

TRAIN, VALIDATION = toys.problem(600, 1), toys.problem(600, 2)


def search(model, **options):
    data = {"train_data": TRAIN, "validation_data": VALIDATION}
    return keras_pcs.PredecessorCombinationSearch(model, **data | options)


def fitted(model, optimizer, epochs=4, **fit):
    model.compile(optimizer, toys.LOSS)
    model.fit(*TRAIN, epochs=epochs, verbose=0, **fit)
    return model


@pytest.fixture(scope="module")
def unripe():
    """It stopped long before it had learned what it can."""
    return fitted(toys.network(), keras.optimizers.Adam(3e-4))


def test_an_uncompiled_model_from_an_h5_file_gains_from_a_budget(unripe, tmp_path):
    unripe.save(tmp_path / "old.h5")
    model = keras.saving.load_model(tmp_path / "old.h5", compile=False)
    before = model.get_weights()
    random = keras_pcs.strategies.RandomSearch()
    result = search(model, strategy=random, perturb=None).search(budget=40, verbose=0)
    rows, summary = result.to_dict()["rows"], " ".join(result.summary().split())
    assert list(rows)[:3] == ["your model", "cool-down", "further training"]
    assert toys.true_nll(result.model) < 0.9 * toys.true_nll(result.candidate("your model"))
    assert "Your model has no store" in summary
    assert "a short probe chose" in summary
    assert result.to_dict()["budget"]["spent"] <= 40 + 1e-6
    assert toys.same_weights(before, model.get_weights())
    assert not model.compiled


def test_its_further_training_supplies_the_predecessors(unripe, monkeypatch):
    toys.script_race(monkeypatch, [[Cycle("training on", 12, 0)]])
    random = keras_pcs.strategies.RandomSearch()
    result = search(unripe, strategy=random, blend=False).search(budget=40, verbose=0)
    assert "best further trial" in result.to_dict()["rows"]


def test_it_resumes_from_a_journal_directory_and_otherwise_leaves_nothing(
    unripe, tmp_path, monkeypatch
):
    first = search(unripe, journal_directory=tmp_path).search(verbose=0)
    assert list(first.to_dict()["rows"]) == ["your model", "cool-down"]
    monkeypatch.setattr("keras_pcs.stages.cool_down.Cooling.cool", None)
    again = search(unripe, journal_directory=tmp_path).search(verbose=0)
    assert toys.same_weights(first.model.get_weights(), again.model.get_weights())

    study = study_of(search(unripe))
    folders = study.journals, study.run.reader.folder
    assert all(folder.is_dir() for folder in folders)
    del study
    gc.collect()
    assert not any(folder.exists() for folder in folders)


def test_a_rate_is_probed_unless_a_schedule_shows_it(unripe):
    falling = keras.optimizers.schedules.CosineDecay(0.02, 38)
    study = study_of(search(fitted(toys.network(), keras.optimizers.Adam(falling), 2)))
    assert not needs_probe(study)
    assert RateProbe().rates(study).peak == pytest.approx(0.02)

    model = fitted(toys.network(), keras.optimizers.Adam(0.005))
    assert RateProbe().rates(study_of(search(model))) == pytest.approx((0.005, 0.005, False))
    model.optimizer.learning_rate.assign(1e-7)  # As `ReduceLROnPlateau` leaves it.
    _, peak, is_found = RateProbe().rates(study_of(search(model)))
    assert is_found
    assert 1e-3 <= peak <= 0.04


@pytest.mark.parametrize(
    ("limit", "found"), [(0.02, 0.01), (2e-3, 1e-3), (2e-5, 1e-5), (9, 10**-1.5)]
)
def test_the_probe_finds_the_highest_harmless_rate(limit, found):
    assert RateProbe().highest_harmless(
        lambda r: 1 if r < limit else np.inf, 1e-3
    ) == pytest.approx(found)


@pytest.mark.parametrize(
    ("samples", "size", "epochs"), [(48_000, 128, 12), (7_000, 32, 50), (9_001, 100, 7)]
)
def test_the_batch_size_is_read_from_the_optimizers_steps(samples, size, epochs):
    data, steps = (np.zeros((samples, 1)), np.zeros(samples)), epochs * -(-samples // size)
    assert open_training(data, None, None, None, steps_in_all=steps).batch_size == size


def test_only_what_training_changes_is_trained_or_drawn_anew():
    scaling = layers.Normalization()
    scaling.adapt(TRAIN[0] * 3 + 1)
    stack = [scaling, layers.Dense(8, trainable=False), layers.BatchNormalization()]
    model = keras.Sequential([keras.Input((6,)), *stack, layers.Dense(3, "softmax")])
    study = study_of(search(fitted(model, "adam", 3, batch_size=50), batch_size=50))
    assert study.run.reader.constants == {0, 1, 2, 3, 4}
    assert len(study.working.norms) == 1
    assert facts_of(study).last_epoch == 3
    start, is_new = sibling_start(study, 1)
    assert is_new
    assert list(start.weights) == [5, 6, 9, 10]


def test_a_frozen_model_is_only_calibrated(unripe):
    model = toys.network()
    model.set_weights(unripe.get_weights())
    model.trainable = False
    result = search(model).search(budget=20, verbose=0)
    assert list(result.to_dict()["rows"]) == ["your model"]
    assert "There was no cool-down: every weight is frozen" in result.summary()


def test_what_needs_predecessors_says_so(unripe):
    with pytest.raises(ValueError, match="`evaluate` needs the model's predecessors"):
        search(unripe).evaluate({"head": 1})
    with pytest.raises(ValueError, match="`PredecessorTuner` needs the model's predecessors"):
        keras_pcs.tuner.PredecessorTuner(search(unripe))
