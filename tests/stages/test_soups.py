"""Soups of runs that share a start."""

import json
import types

import keras
import numpy as np
import pytest

import keras_pcs
from keras_pcs.predecessors.combination import predecessor_of
from keras_pcs.search.search import study_of
from keras_pcs.stages.soups.admission import Admission
from tests import several, toys


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """Three fine-tunes of one start, of which two have stores, and a run from another start."""
    start, folder = (
        several.fit(toys.network(), toys.problem(600, 7), 4),
        tmp_path_factory.mktemp("s"),
    )
    models, stores = [], [folder / "0", folder / "1", None, None]
    for number, store in enumerate(stores[:3]):
        (model := toys.network()).set_weights(start.get_weights())
        callbacks = [keras_pcs.PredecessorCheckpoint(store, save_freq="epoch")] if store else []
        own = tuple(part[number::3] for part in several.TRAIN)
        models.append(several.fit(model, own, 8, 0.004, callbacks=callbacks))
    models.append(several.fit(toys.network(seed=3), toys.problem(600, 7), 4))
    search = several.search(models, stores, fine_tune=None, calibration=None)
    return types.SimpleNamespace(**locals(), result=search.search(12, verbose=0))


def test_only_runs_from_the_same_start_go_into_soups(tuned):
    found = {own.run: own.windows for own in Admission().ingredients(study_of(tuned.search))}
    assert found.keys() == {0, -1, -2}
    assert found[0] == ((8,), (4, 5, 6, 7))
    assert found[-2] == (((-2, 1),),)
    lines = [line for line in tuned.result.summary().splitlines() if "model[" in line]
    assert [line.split()[-1] for line in lines] == ["yes", "yes", "yes", "no"]


def test_averaging_is_decided_by_measuring(monkeypatch):
    """Two networks predict alike with their units in another order, and their mean is blank."""
    first, mirrored = toys.oracle(), toys.oracle()
    for name in ("first", "head"):
        mirrored.get_layer(name).kernel.assign(-first.get_layer(name).kernel)
    monkeypatch.setattr("keras_pcs.study.others.related", lambda *_: True)
    study = study_of(several.search([first, mirrored]))
    assert list(study.others.kin) == [-1]
    assert Admission().ingredients(study) == ()


def test_the_uniform_soup_is_the_mean_of_the_weights(tuned):
    each = zip(*(model.get_weights() for model in tuned.models[:3]), strict=True)
    soup = tuned.result.candidate("uniform soup").get_weights()
    for found, parts in zip(soup, each, strict=True):
        np.testing.assert_allclose(found, np.mean(parts, axis=0), atol=1e-6)


def test_trials_pick_a_run_for_each_block_and_the_blend_learns_across_runs(tuned):
    (file,) = tuned.stores[0].glob("searches/*/records.jsonl")
    records = [json.loads(line) for line in file.read_text().splitlines()]
    trials = [r["trial"]["combination"] for r in records if r["kind"] == "soup trial"]
    assert len(trials) == 12
    assert any(len(set(picks.values())) > 1 for picks in trials)
    with toys.opened(study := study_of(tuned.search)):
        (learned,) = study.records("learned soup")
    for shares in learned.trial.combination.values():
        assert {predecessor_of(reference).run for reference in shares} == {0, -1, -2}
        assert sum(shares.values()) == pytest.approx(1, abs=1e-5)
    own = toys.true_nll(tuned.result.candidate("your model"))
    assert toys.true_nll(tuned.result.candidate("learned soup")) < 0.97 * own
    assert "soup" in tuned.result.to_dict()["result"]
    assert tuned.result.combination is None


def test_a_new_search_resumes_the_soups(tuned, monkeypatch):
    monkeypatch.setattr("keras_pcs.study.study.Study.record", None)
    search = several.search(tuned.models, tuned.stores, fine_tune=None, calibration=None)
    again = search.search(12, verbose=0)
    assert toys.same_weights(again.model.get_weights(), tuned.result.model.get_weights())


def test_a_run_with_other_frozen_weights_is_only_a_teacher(tuned):
    first = keras.models.clone_model(keras.Model(tuned.models[0].input, tuned.models[0].output))
    first.set_weights(tuned.models[0].get_weights())
    first.get_layer("first").trainable = False
    assert Admission().ingredients(study_of(several.search([first, tuned.models[1]]))) == ()


def test_the_same_weights_in_another_network_are_no_ingredient(tuned):
    (other := toys.network()).set_weights(tuned.models[1].get_weights())
    other.get_layer("second").activation = keras.activations.tanh
    assert study_of(several.search([tuned.models[0], other])).others.kin == {}
