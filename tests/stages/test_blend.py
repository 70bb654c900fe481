"""The blend's shares, and which polish of it is kept."""

import dataclasses
import json
from unittest import mock

import numpy as np
import pytest

import keras_pcs
from keras_pcs.search.search import study_of
from keras_pcs.stages.blend import stage
from keras_pcs.stages.blend.mixing import Mixing
from keras_pcs.stages.blend.polishing import Polisher, Polishing
from keras_pcs.stages.cross_fit import Crossed, CrossFitting
from keras_pcs.study.candidate import Candidate
from tests import toys


def test_the_blend_finds_shares_that_no_combination_has(tmp_path):
    model, store = toys.oracle(), keras_pcs.PredecessorStore(tmp_path)
    head = model.get_layer("head").kernel
    true, noise = head.numpy(), np.random.default_rng(0).normal(size=head.shape)
    for epoch, offset in [(1, 3), (2, -1)]:  # Their errors cancel at shares of 1/4 and 3/4.
        head.assign(true + offset * noise)
        store.add(model, epoch)
    run = toys.Run(model, store, toys.problem(50, 0), toys.problem(2000, 1))
    options = {"fine_tune": None, "batch_size": 128, "calibration": "temperature"}
    result = run.search(None, **options).search(0, verbose=0)
    assert result.combination == {"head/kernel": pytest.approx({1: 0.25, 2: 0.75}, abs=0.04)}
    rebuilt = toys.network()
    store.load_into(rebuilt, result.combination)
    kernel = rebuilt.get_weights()[4] / result.calibration.temperature
    np.testing.assert_allclose(result.model.get_weights()[4], kernel, atol=1e-5)


@pytest.fixture(scope="module")
def study(run, tmp_path_factory):
    return study_of(run.search(tmp_path_factory.mktemp("journal"), batch_size=128))


def crossed(study, name, quality):
    """Copies whose predictions are better by about two standard errors for each 0.1 of quality."""
    rng, labels = np.random.default_rng(list(name.encode())), study.samples.labels
    shared = np.random.default_rng(0).normal(size=(600, 3))
    logits = shared + 0.3 * rng.normal(size=(600, 3)) + (1 + quality) * np.eye(3)[labels]
    raw = study.samples.predictions(logits)
    return Crossed([name], raw, study.score(Candidate("blend", {}), raw))


@pytest.mark.parametrize(
    ("qualities", "further", "kept"),
    [
        pytest.param([-0.5], 9, "mixed", id="the lowest rate clearly harms"),
        pytest.param([-0.03], 9, "0", id="it harms within the noise"),
        pytest.param([0.2, 0.4, 0.2], 9, "1", id="a higher rate is too high"),
        pytest.param([0.2, np.nan], 9, "0", id="a higher rate diverges"),
        pytest.param([np.nan], 9, "mixed", id="the lowest rate diverges"),
        pytest.param([0.2, 0.4, 0.6, 0.8], 1, "further", id="every rate helps, and more samples"),
        pytest.param([0.2, 0.4, 0.6, 0.8], 0.6, "3", id="more samples go too far"),
        pytest.param([0.2, 0.4, 0.6, 0.8], np.nan, "3", id="more samples diverge"),
    ],
)
def test_which_polish_is_kept(study, monkeypatch, qualities, further, kept):
    outcomes = [crossed(study, str(n), quality) for n, quality in enumerate(qualities)]
    monkeypatch.setattr(CrossFitting, "apart", tried := mock.Mock(side_effect=outcomes))
    monkeypatch.setattr(CrossFitting, "together", lambda *_: crossed(study, "further", further))
    monkeypatch.setattr(stage, "Polisher", mock.Mock())
    best = stage.polished(study, crossed(study, "mixed", 0), 1, Polishing(), CrossFitting())
    assert (best.copies, tried.call_count) == ([kept], len(qualities))


def test_gains_within_the_noise_do_not_earn_a_polish_on_more_samples(study, monkeypatch):
    mixed, slightly = crossed(study, "mixed", 0), crossed(study, "polished", 0.02)
    assert mixed.record.trial.score - slightly.record.trial.score > 0
    monkeypatch.setattr(CrossFitting, "apart", lambda *_: slightly)
    monkeypatch.setattr(CrossFitting, "together", lambda *_: crossed(study, "further", 1))
    monkeypatch.setattr(stage, "Polisher", mock.Mock())
    assert stage.polished(study, mixed, 1, Polishing(rates=(1,)), CrossFitting()) is slightly


def test_a_polished_copy_is_judged_only_on_labels_that_it_never_saw(study, monkeypatch):
    polisher = Polisher(study.working, Polishing(passes=30))
    noise = np.random.default_rng(0).integers(3, size=600)
    monkeypatch.setattr(study, "samples", dataclasses.replace(study.samples, labels=noise))
    fit = lambda part: polisher.polish(0.03, None, 0, part)  # noqa: E731
    apart = CrossFitting().apart(study, [Candidate("blend", {})] * 3, fit)
    together = CrossFitting().together(study, apart.copies, fit)
    first_part = study.samples.take(study.samples.folds(3, study.settings.seed) == 0)
    for taught in (apart.copies[0], *together.copies[1:]):  # Chance is a third.
        assert study.predict(study.refresh(taught, 2048), first_part).correct.mean() > 0.48
    assert max(apart.raw.correct.mean(), together.raw.correct.mean()) < 0.4
    idle = CrossFitting().together(
        study, apart.copies, lambda rest: None
    )  # Its starts are strangers too.
    np.testing.assert_allclose(idle.raw.logits, apart.raw.logits, atol=1e-5)


def test_a_changed_blend_is_redone_and_the_other_stages_are_kept(run, tmp_path, monkeypatch):
    search = run.search(tmp_path, fine_tune=None, batch_size=128)
    counts = []
    for change in [{}, {}, {"sets": 3}, {"sets": 3}, None]:
        if change is None:
            monkeypatch.setattr(stage.Blend, "version", stage.Blend.version + 1)
        else:
            toys.replan(monkeypatch, blend=change)
        search.search(2, verbose=0)
        lines = next(tmp_path.glob("*/records.jsonl")).read_text().splitlines()
        kinds = [json.loads(line)["kind"] for line in lines]
        counts.append((kinds.count("blend"), len(kinds) - kinds.count("blend")))
    assert counts == [(blends, counts[0][1]) for blends in (1, 1, 2, 2, 3)]


@pytest.mark.parametrize(
    ("count", "batch_size", "steps"), [(100, 128, 10), (100, 50, 20), (129, 128, 25)]
)
def test_few_samples_take_few_steps(count, batch_size, steps):
    assert Mixing().count_steps(count, batch_size, worth=1) == steps
