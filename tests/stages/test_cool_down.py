"""Where the cool-down starts, what it trains on, and at which rates."""

import dataclasses
import random
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_pcs
from keras_pcs.engine.training import Trainer
from keras_pcs.search.search import study_of
from keras_pcs.stages.lessons import Lesson
from keras_pcs.stages.rates import RateProbe
from tests import toys


def plans(run, journal, monkeypatch, **options):
    """Returns each copy's rates and batches, and the record."""
    found = []
    monkeypatch.setattr(
        Trainer,
        "train",
        lambda _, batches, rates, perturb: found.append(list(zip(rates, batches, strict=True))),
    )
    study = study_of(run.search(journal, perturb=None, **options))
    with toys.opened(study):
        for kind in ("early stopping", "cool-down"):
            toys.stage_of(study, kind).run(study)
        return found, *study.records("cool-down")


def long_run(tmp_path, rate, epochs=12):
    model = toys.network()
    model.compile(keras.optimizers.SGD(rate), toys.LOSS)
    model.optimizer.iterations.assign(100)
    store = toys.drifted_store(model, tmp_path, epochs)
    return toys.Run(model, store, toys.problem(4000, 0), toys.problem(300, 1))


@pytest.mark.parametrize(
    ("rate", "top"), [(0.1, 0.1), (keras.optimizers.schedules.CosineDecay(0.1, 100), 0.03)]
)
def test_the_rate_falls_from_where_training_ended_or_from_a_share_of_its_peak(
    tmp_path, monkeypatch, rate, top
):
    (steps,), _ = plans(long_run(tmp_path, rate), None, monkeypatch, blend=False, batch_size=100)
    rates = np.array([rate for rate, _ in steps])
    assert len(rates) == 3 * 40
    np.testing.assert_allclose(rates[9:], top * (1 - np.arange(9, 120) / 120), rtol=1e-6)
    assert rates[0] == pytest.approx(top / 10)


def test_it_is_no_longer_than_a_quarter_of_the_training(tmp_path, monkeypatch):
    (steps,), _ = plans(long_run(tmp_path, 0.1, 2), None, monkeypatch, blend=False, batch_size=100)
    assert len(steps) == 40 / 2


def test_a_validation_sample_teaches_one_copy_and_none_if_it_has_no_weight(tmp_path, monkeypatch):
    run = long_run(tmp_path, 0.1)
    (x, y), counted = run.validation, np.arange(300) % 2 == 0
    copies, _ = plans(run, None, monkeypatch, validation_data=(x, y, counted), batch_size=20)
    seen = [np.concatenate([batch.x[:, 0] for _, batch in steps]) for steps in copies]
    np.testing.assert_array_equal(sum(np.isin(x[:, 0], inputs) for inputs in seen), counted)
    labels = dict(zip(x[:, 0], y, strict=True))
    for _, batch in copies[0]:
        assert all(labels.get(a, b) == b for a, b in zip(batch.x[:, 0], batch.y, strict=True))


def test_an_overfitted_run_is_cooled_from_earlier_in_training(run, tmp_path, monkeypatch):
    _, record = plans(run, tmp_path, monkeypatch)
    assert max(record.trial.combination.values()) < 15


def test_a_run_that_only_jitters_is_cooled_from_its_last_epoch(tmp_path, monkeypatch):
    model, store = toys.oracle(), keras_pcs.PredecessorStore(tmp_path)
    head = model.get_layer("head").kernel
    true, noise = head.numpy(), np.random.default_rng(0).normal(size=head.shape)
    for epoch in range(1, 13):
        head.assign(true + (-1) ** epoch * noise * (1 if epoch == 12 else 2))
        store.add(model, epoch)
    monkeypatch.setattr(Trainer, "train", lambda *_, **__: None)
    run = toys.Run(model, store, toys.problem(50, 0), toys.problem(1000, 1))
    strategy = keras_pcs.strategies.RandomSearch()
    result = run.search(None, blend=False, batch_size=500, strategy=strategy).search(12, verbose=0)
    nll = {name: row["nll"] for name, row in result.to_dict()["rows"].items()}
    assert nll["best trial"] < 0.9 * nll["your model"]
    assert nll["cool-down"] == nll["your model"]


def test_a_run_that_ended_at_a_high_rate_gains_from_it(tmp_path):
    model = toys.network()
    model.compile(keras.optimizers.SGD(0.4), toys.LOSS)
    train, store = toys.problem(3200, 0), keras_pcs.PredecessorStore(tmp_path)
    store.add(model, 1)
    model.fit(*train, epochs=2, verbose=0)
    store.add(model, 8)
    run = toys.Run(model, store, train, toys.problem(1000, 1))
    result = run.search(None, blend=False).search(0, verbose=0)
    assert (result.to_dict()["result"], set(result.combination.values())) == ("cool-down", {8})
    assert toys.true_nll(result.model) < 0.995 * toys.true_nll(result.candidate("your model"))


def test_the_users_random_state_survives_a_stream_that_is_left_unfinished(run, tmp_path):
    batches = tf.data.Dataset.from_tensor_slices(toys.problem(150, 1)).batch(8).take(7)
    study = study_of(run.search(tmp_path, train_data=batches))
    stage, before = (
        dataclasses.replace(toys.stage_of(study, "cool-down"), epochs=1),
        random.getstate(),
    )
    with toys.opened(study):
        stage._train(study, Lesson(study), 0.01, study.samples, 5)
    assert random.getstate() == before


def test_an_input_that_only_training_has_keeps_validation_data_out(tmp_path, monkeypatch):
    inputs = keras.Input((6,), name="x")
    model = keras.Model({"x": inputs}, toys.oracle()(inputs))
    model.compile("adam", toys.LOSS)  # Or its rate would be probed first.
    (x, y), (x_val, y_val) = toys.problem(64, 0), toys.problem(300, 1)
    store = toys.drifted_store(model, tmp_path)
    run = toys.Run(model, store, ({"x": x, "teacher": x}, y), ({"x": x_val}, y_val))
    with warnings.catch_warnings(action="ignore"):  # Keras remarks on the spare input.
        (steps,), _ = plans(run, None, monkeypatch)
    assert all("teacher" in batch.x for _, batch in steps)


@pytest.mark.filterwarnings("ignore:The temperature fit reached its bound")  # It never trained.
def test_a_cool_down_that_diverges_is_reported(tmp_path):
    run = long_run(tmp_path, 1e20, epochs=2)
    summary = run.search(None, blend=False, batch_size=500).search(0, verbose=0).summary()
    assert "There was no cool-down: its predictions were not finite" in summary


@pytest.mark.parametrize("helps", [True, False])
def test_a_perturbation_is_kept_only_if_its_probe_is_better(tmp_path, helps):
    """The training inputs are the wrong way round, or the perturbation turns them so."""
    model, (x, y), calls = toys.network(), toys.problem(2000, 0), []
    model.compile(keras.optimizers.Adam(0.01), toys.LOSS)
    model.fit(x, y, batch_size=100, verbose=0)
    store = toys.drifted_store(model, tmp_path, 12)
    run = toys.Run(model, store, (-x if helps else x, y), toys.problem(1000, 1))
    search = run.search(
        None, perturb=lambda x: calls.append(1) or -x, batch_size=100, allow_shift=True, blend=False
    )
    stage, before = toys.stage_of(study := study_of(search), "cool-down"), len(calls)
    with toys.opened(study):
        stage.run(study)
    assert len(calls) - before == pytest.approx(
        stage.probe_steps + helps * stage.epochs * 20, abs=2
    )


def test_a_rate_that_a_callback_lowered_is_known_from_the_store(tmp_path):
    model, data = toys.network(), toys.problem(100, 0)
    model.compile(keras.optimizers.Adam(0.01), toys.LOSS)
    lowering = keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 / 10**epoch)
    model.fit(
        *data, epochs=3, callbacks=[lowering, keras_pcs.PredecessorCheckpoint(tmp_path)], verbose=0
    )
    study = study_of(toys.Run(model, tmp_path, data, toys.problem(300, 1)).search(None))
    assert RateProbe().rates(study)[:2] == pytest.approx((1e-4, 1e-2))
