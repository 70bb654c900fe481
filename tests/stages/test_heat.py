"""Comparing epochs on a part of a large validation set."""

import numpy as np
import pytest

import keras_pcs
from keras_pcs.search.search import study_of
from keras_pcs.stages.heat import Heat
from tests import toys

PLAIN = {"fine_tune": None, "blend": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Epoch 3 is the truth, epoch 2 is nearly that, and the others are far from it."""
    model, folder = toys.oracle(), tmp_path_factory.mktemp("store")
    truth, rng = model.get_weights(), np.random.default_rng(0)
    for epoch, noise in enumerate([0.3, 0.002, 0, 0.25, 0.2], 1):
        model.set_weights([w + rng.normal(0, noise, w.shape) for w in truth])
        keras_pcs.PredecessorStore(folder).add(model, epoch)
    return toys.Run(model, folder, toys.problem(100, 1), toys.problem(4200, 2))


def test_only_epochs_that_are_clearly_behind_drop_out(run):
    study = study_of(run.search(None, batch_size=1024, **PLAIN))
    heat = toys.stage_of(study, "early stopping").heat
    order = heat.ranked(study, study.run.reader.epochs)
    assert len(heat.samples(study)) == 2048
    assert set(order[:2]) == set(heat.contenders(study, order[::-1])) == {2, 3}


def test_the_free_alternatives_are_as_good_as_on_all_samples(run, tmp_path, monkeypatch):
    def search(name):
        search = run.search(tmp_path / name, batch_size=1024, **PLAIN)
        study, counts = study_of(search), []
        predict = study.working.predict
        study.working.predict = lambda s, **k: counts.append(len(s)) or predict(s, **k)
        result = search.search(0, verbose=0)
        models = [result.candidate(row) for row in ("early stopping", "greedy average")]
        return list(map(toys.true_nll, models)), counts.count(4200)

    raced, passes = search("raced")
    resumed, later_passes = search("raced")
    toys.replan(monkeypatch, **dict.fromkeys(["early stopping", "greedy average"], {"heat": None}))  # noqa: RUF024
    whole, all_passes = search("whole")
    assert raced == resumed == pytest.approx(whole, abs=1e-4)
    assert later_passes < passes < all_passes


def test_the_best_of_the_contenders_is_decided_on_all_samples(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Heat, "contenders", lambda *_: [4, 3, 1])
    result = run.search(tmp_path, batch_size=1024, **PLAIN).search(0, verbose=0)
    assert toys.true_nll(result.candidate("early stopping")) == pytest.approx(
        toys.true_nll(toys.oracle()), abs=0.005
    )


def test_an_objective_of_the_users_own_always_gets_all_samples(run):
    search = run.search(None, objective=lambda y, p, weights: p.max(axis=1).mean(), **PLAIN)
    assert toys.stage_of(study_of(search), "early stopping").heat is None


def test_a_part_of_a_table_of_a_few_distinct_rows_has_them_all_in_their_shares(run):
    rng, x = np.random.default_rng(0), np.zeros((8000, toys.FEATURES), "float32")
    x[:, :3] = rng.integers(2, size=(8000, 3))
    y = (2 * x[:, :3] + rng.gumbel(size=(8000, 3))).argmax(axis=1)
    options = {"validation_data": (x, y), "groups": range(8000), "batch_size": 1024}
    study = study_of(run.search(None, **PLAIN | options))
    whole = study.predict(study.own)
    some = toys.stage_of(study, "early stopping").heat.samples(study)
    for part in study.predict(study.own, some), study.screen(study.own, 512):
        assert len(np.unique(part.logits, axis=0)) == 8
        assert part.correct.mean() == pytest.approx(whole.correct.mean(), abs=0.06)
