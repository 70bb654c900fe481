"""What a search leaves out, or shares, when the data or the model are large."""

import dataclasses
import types

import keras
import numpy as np
import pytest
from scipy import special

import keras_pcs
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.fit.temperature import TemperatureFit
from keras_pcs.data.batches import Batch
from keras_pcs.data.tables import Table
from keras_pcs.engine import cache
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models import devices, weights
from keras_pcs.models.copy import model as copying
from keras_pcs.predecessors import reader
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks import task
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.search.search import study_of
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.splits import Split
from keras_pcs.tuner import PredecessorTuner
from tests import toys


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = toys.problem(600, 1), toys.problem(100, 2)
    return toys.train(toys.network(), tmp_path_factory.mktemp("store"), *data, epochs=3)


def predictions(count, shifts, seed=0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(count, len(shifts))) + shifts
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return Predictions(logits, labels, np.ones(count))


@pytest.mark.parametrize(
    ("shift", "kind", "size"), [(0, "auto", 50_000), (-7, "auto", 200_000), (0, None, 200_000)]
)
def test_ranking_takes_a_sample_unless_a_class_is_rare(shift, kind, size):
    p = predictions(200_000, [0, shift])
    samples = Samples(Table.from_arrays(Batch(p.logits, p.labels, None), 32), p.labels, p.weights)
    split = Split(samples, samples, None, kind, (), "", None).enough(p, 0)
    assert len(split.ranking) == size
    assert split.ranking.labels.mean() == pytest.approx(p.labels.mean(), abs=1e-4)
    assert ("50,000 of the 200,000" in (split.note or "")) == (size == 50_000)


def test_ranking_keeps_every_one_of_a_few_groups():
    p = predictions(200_000, [0, 0])
    table, units = Table.from_arrays(Batch(p.logits, p.labels, None), 32), np.arange(len(p)) % 400
    samples = Samples(table, p.labels, p.weights, units)
    split = Split(samples, samples, None, "auto", (), "", None)
    assert split.enough(samples.predictions(p.logits), 0) is split


@pytest.mark.parametrize("method", ["temperature", "temperature_and_bias"])
def test_a_fit_to_many_logits_is_as_likely_as_the_exact_one(method, monkeypatch):
    p = predictions(4000, np.zeros(50))
    logits = 2 * p.logits + np.linspace(-2, 2, 50)
    logits[p.labels != 7, 7] = -1e9  # A mask.
    p = p.with_logits(logits)
    quick = fit_scaling(p, method)
    monkeypatch.setattr("keras_pcs.scoring.nll.MANY_LOGITS", 10**9)
    exact, nll = fit_scaling(p, method), TemperatureFit(p).nll
    assert nll(quick.temperature, quick.bias) == pytest.approx(
        nll(exact.temperature, exact.bias), abs=0.1
    )


def test_many_logits_are_scored_without_keeping_their_probabilities():
    p = predictions(3000, np.zeros(100))
    logs = special.log_softmax(p.logits, axis=1)
    np.testing.assert_allclose(p.losses, -logs[np.arange(len(p)), p.labels])
    np.testing.assert_allclose(p.confidences, np.exp(logs.max(axis=1)))
    assert "probabilities" not in vars(p)


@pytest.mark.parametrize(
    ("plenty", "asked", "count"), [(600, None, 14), (600, 12, 12), (601, None, 27)]
)
def test_a_run_that_gets_no_blend_gets_few_trials(run, tmp_path, monkeypatch, plenty, asked, count):
    search = run.search(tmp_path, strategy=keras_pcs.strategies.RandomSearch())
    monkeypatch.setattr("keras_pcs.stages.plan._PLENTY", plenty)
    monkeypatch.setattr("keras_pcs.stages.plan._OVERFITTED", 9)
    toys.replan(monkeypatch, **{"cool-down": {"epochs": 0.1}})
    result = search.search(asked, verbose=0)
    assert ("blend" in result.to_dict()["rows"]) == (plenty > 600)
    trials = result.trials
    assert sum(trial.screened for trial in trials) == count  # There are 27 combinations.


def test_trials_that_end_with_the_warm_up_do_not_trace_the_estimator(run, tmp_path, monkeypatch):
    monkeypatch.delattr("keras_pcs.strategies.estimator.Estimator.prepare")
    result = run.search(tmp_path, fine_tune=None, blend=False).search(10, verbose=0)
    assert len(result.trials) >= 10


def test_a_trial_assigns_only_the_blocks_that_differ(run, monkeypatch):
    trials = toys.stage_of(study := study_of(run.search(None)), "trial")
    first = dict.fromkeys(study.choices, 3)
    block = next(iter(first))
    trials.attempt(study, first)
    assigned, load = [], study.working.load
    monkeypatch.setattr(
        study.working, "load", lambda given: load(w := dict(given)) or assigned.extend(w)
    )
    record = trials.attempt(study, first | {block: 1})[1]
    assert assigned == study.loader.changing[block]
    study.predict(Candidate("", dict.fromkeys(first, 2)))
    assert trials.attempt(study, first | {block: 1})[1] == record


def test_a_huge_weight_is_mixed_in_slices_and_still_verified(tmp_path, monkeypatch):
    model, shares = toys.network(), {1: 0.25, 2: 0.75}
    toys.train(model, tmp_path, toys.problem(64, 1), None, epochs=2)
    whole = dict(reader.StoreReader(tmp_path).mix({0: shares}))[0]
    monkeypatch.setattr(reader, "_HUGE", 0)
    monkeypatch.setattr(reader, "_NUMBERS_AT_ONCE", 2)
    opened = reader.StoreReader(tmp_path)
    np.testing.assert_allclose(dict(opened.mix({0: shares}))[0], whole, atol=1e-7)
    path = tmp_path / opened.entry(2).files[0]
    path.write_bytes(path.read_bytes().replace(opened.read(2, [0])[0].tobytes(), whole.tobytes()))
    with pytest.raises(ValueError, match="not what was written"):
        dict(reader.StoreReader(tmp_path).mix({0: shares}))


def address(weight):
    return np.asarray(memoryview(weight.value.read_value())).ctypes.data


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="the others copy")
def test_frozen_weights_are_shared_and_yet_do_not_follow_the_users_model(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_MANY_PARAMETERS", 0)
    model = toys.network()
    model.get_layer("first").enable_lora(2)
    run = toys.train(model, tmp_path, toys.problem(100, 1), toys.problem(200, 2), epochs=3)
    search = run.search(None, blend=False)
    result = search.search(0, verbose=0)
    frozen = next(index for index, weight in enumerate(model.weights) if not weight.trainable)
    others = study_of(search).working.network, result.model
    assert {address(other.weights[frozen]) for other in others} == {address(model.weights[frozen])}

    before = result.model.predict_on_batch(run.train[0])
    model.weights[frozen].assign_add(np.ones(model.weights[frozen].shape))
    for later in (result.model, search.search(0, verbose=0).model):
        np.testing.assert_array_equal(later.predict_on_batch(run.train[0]), before)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="the others copy")
def test_the_callback_takes_no_copy_of_frozen_weights_until_they_change():
    model = toys.network()
    model.get_layer("first").trainable = False
    before, kept = model.get_weights(), weights.copy_weights(model)
    assert kept[0].ctypes.data == address(model.weights[0])
    model.weights[0].value.assign_add(np.ones_like(before[0]))  # In place, as an optimizer does.
    assert toys.same_weights(kept.values(), before)


def test_a_large_copys_frozen_layers_can_be_trained_again(monkeypatch):
    monkeypatch.setattr(copying, "_MANY_PARAMETERS", 0)
    model = toys.network()
    model.get_layer("first").trainable = False
    copy = copying.copy_model(model)
    copy.get_layer("first").trainable = True
    copy.compile("adam", toys.LOSS)
    copy.train_on_batch(*toys.problem(32, 1))
    assert not np.array_equal(copy.get_weights()[0], model.get_weights()[0])


def test_a_large_optimizer_is_freed_and_fine_tunes_as_before(run, monkeypatch):
    monkeypatch.setattr("keras_pcs.engine.fine_tuning._MUCH_STATE", 0)
    search = run.search(None)
    fine_tuner, before = study_of(search).fine_tuner, search.evaluate({})
    fine_tuner.release()
    assert not fine_tuner.optimizer.built
    assert search.evaluate({}) == before


def test_a_fine_tuned_model_is_stored_before_its_first_step(tmp_path):
    def adapted():
        keras.utils.set_random_seed(0)
        model = toys.network()
        model.get_layer("first").enable_lora(2)
        model.compile("adam", toys.LOSS)
        return model

    for _ in range(2):  # The second run starts from the same weights, and is no continuation.
        callback = keras_pcs.PredecessorCheckpoint(tmp_path, save_freq="epoch", overwrite=True)
        (model := adapted()).fit(*toys.problem(64, 1), epochs=2, callbacks=[callback], verbose=0)
    store = keras_pcs.PredecessorStore(tmp_path)
    assert store.epochs == [0, 1, 2]
    store.load_into(model, dict.fromkeys(store.blocks, 0))
    assert toys.same_weights(model.get_weights(), adapted().get_weights())


@pytest.mark.parametrize(
    ("device", "host", "expected"), [(70, 8, 16), (None, 64, 1), (None, 3, 0.5)]
)
@pytest.mark.parametrize("free", [0, 0.5, 1])
def test_free_memory_bounds_only_what_saves_time(monkeypatch, device, host, expected, free):
    whole = (device or host) * 2**30
    monkeypatch.setattr(devices, "accelerator_bytes", lambda: device and (int(free * whole), whole))
    memory = types.SimpleNamespace(available=int(free * host * 2**30), total=host * 2**30)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)
    monkeypatch.setattr(devices.cgroups, "limits", list)
    assert cache.usual_cache_bytes() == expected * 2**30
    assert cache.spare_bytes() == free * whole / 4


def test_without_room_for_the_optimizer_nothing_is_trained_and_the_summary_says_so(
    run, tmp_path, monkeypatch
):
    weights = 4 * run.model.count_params()
    monkeypatch.setattr(devices, "free_bytes", lambda: 3 * weights - 1)
    search = run.search(tmp_path)
    result = search.search(2, budget=200, verbose=0)
    assert not study_of(search).fine_tuner.optimizer.built
    assert not {"cool-down", "blend"} & result.to_dict()["rows"].keys()
    words = " ".join(result.summary().split())
    assert "There was no cool-down: its optimizer and gradients need" in words
    assert "There was no further training: its optimizer and gradients need" in words
    assert "There was no blend: its optimizer and gradients need 1 MB, and the device" in words
    assert "No further training fitted" not in words


@pytest.mark.parametrize("has_store", [False, True])
def test_a_finished_search_is_resumed_whole_without_room_to_train(
    run, tmp_path, monkeypatch, has_store
):
    run = run if has_store else dataclasses.replace(run, folder=None)
    first = run.search(tmp_path).search(1, verbose=0)
    monkeypatch.setattr(devices, "free_bytes", lambda: 100)
    again = (search := run.search(tmp_path)).search(1, verbose=0)
    assert not study_of(search).fine_tuner.optimizer.built
    assert again.to_dict()["rows"].keys() == first.to_dict()["rows"].keys()
    assert toys.same_weights(again.model.get_weights(), first.model.get_weights())


def test_fine_tuned_trials_without_room_are_refused_or_named(run, tmp_path, monkeypatch):
    options = {"fine_tune": keras_pcs.FineTuning(), "blend": False}
    run.search(tmp_path, **options).search(1, verbose=0)
    monkeypatch.setattr(devices, "free_bytes", lambda: 100)
    search = run.search(tmp_path, **options)
    assert "There were no further trials: its optimizer" in search.search(3, verbose=0).summary()
    for call in (lambda: search.evaluate({}), lambda: PredecessorTuner(search, max_trials=2)):
        with pytest.raises(ValueError, match="No trial can be fine-tuned"):
            call()


def test_more_predictions_than_memory_holds_are_refused_before_any_is_made(
    run, tmp_path, monkeypatch
):
    result, many = run.search(tmp_path, fine_tune=None, blend=False).search(0), toys.problem(101, 5)
    monkeypatch.setattr(devices, "host_bytes", lambda: (100 * 3 * task.BYTES_OF_A_LOGIT, 2**30))
    keras_pcs.calibrate(run.model, run.validation)
    monkeypatch.setattr(WorkingModel, "predict", None)
    for name, call in [
        ("validation_data", lambda: keras_pcs.calibrate(run.model, many)),
        ("validation_data", lambda: run.search(tmp_path, validation_data=many)),
        ("data", lambda: result.compare(many)),
    ]:
        with pytest.raises(ValueError, match=f"`{name}` has 101 samples of 3 classes.*at most 100"):
            call()
