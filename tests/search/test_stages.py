"""The baselines, the blend and the verdict."""

import json

import numpy as np
import pytest

import keras_pcs
from keras_pcs import metrics
from tests import toys

TEST = toys.problem(4000, 9)


def records(journals, kind):
    (path,) = journals.glob("*/records.jsonl")
    return [r for r in map(json.loads, path.read_text().splitlines()) if r["kind"] == kind]


def nll_on_test(model):
    return metrics.negative_log_likelihood(TEST[1], model.predict_on_batch(TEST[0]))


@pytest.fixture(scope="module")
def default(run, tmp_path_factory):
    journals = tmp_path_factory.mktemp("journals")
    return run.search(journals).search(verbose=0), journals


def test_the_default_beats_temperature_scaling_and_says_so(run, default):
    result, _ = default
    assert nll_on_test(result.model) < 0.95 * nll_on_test(
        keras_pcs.calibrate(run.model, run.validation)
    )
    comparison = result.compare(TEST)
    assert "is better than" in comparison.verdict
    assert list(comparison.rows) == ["your model", "early stopping", "plain average", "blend"]
    assert comparison.rows["blend"]["calibrated_nll"] == pytest.approx(
        nll_on_test(result.model), abs=1e-5
    )
    assert comparison.rows["your model"]["nll"] == pytest.approx(nll_on_test(run.model), abs=1e-4)


def test_no_gain_is_claimed_on_data_that_chose_the_winner(run, default):
    assert "is better than" not in default[0].compare(run.validation).verdict


def test_the_default_screens_and_tries_few_epochs(default):
    result, journals = default
    assert [trial.screened for trial in result.trials] == [True] * 30
    assert 1 < len(records(journals, "early stopping")) <= 8
    assert "120 samples" in result.summary()


def test_the_report_is_one_page(default, tmp_path):
    default[0].save_report(tmp_path / "new" / "report.html")
    assert "plain average" in (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert "plain average" in default[0]._repr_html_()


def test_logged_scores_name_the_early_stopped_epoch(tmp_path):
    validation = toys.problem(300, 1)
    data = (toys.problem(60, 0), validation)
    run = toys.train(toys.network(), tmp_path, *data, epochs=15, validation_data=validation)
    run.search(tmp_path / "j", blend=False).search(0, verbose=0)
    (record,) = records(tmp_path / "j", "early stopping")
    best = np.argmin(run.model.history.history["val_loss"]) + 1
    assert set(record["trial"]["combination"].values()) == {best}


def oracle():
    """A network whose logits are those that the labels are drawn from."""
    model = toys.network()
    first = np.eye(6, 32) - np.eye(6, 32, 6)
    head = 2 * (np.eye(32, 3) - np.eye(32, 3, -6))
    model.set_weights([first, np.zeros(32), np.eye(32), np.zeros(32), head, np.zeros(3)])
    return model


def test_the_blend_finds_shares_that_no_combination_has(tmp_path):
    model, store = oracle(), keras_pcs.PredecessorStore(tmp_path)
    head = model.get_layer("head").kernel
    true, noise = head.numpy(), np.random.default_rng(0).normal(size=head.shape)
    for epoch, offset in [(1, 3), (2, -1)]:  # Their errors cancel at shares of 1/4 and 3/4.
        head.assign(true + offset * noise)
        store.add(model, epoch)
    run = toys.Run(model, store, toys.problem(50, 0), toys.problem(2000, 1))
    result = run.search(None, fine_tune=None, batch_size=128).search(0, verbose=0)
    assert result.combination == {"head/kernel": pytest.approx({1: 0.25, 2: 0.75}, abs=0.04)}
    rebuilt = toys.network()
    store.load_into(rebuilt, result.combination)
    kernel = rebuilt.get_weights()[4] / result.calibration.temperature
    np.testing.assert_allclose(result.model.get_weights()[4], kernel, atol=1e-5)


def test_a_winner_that_loses_on_the_holdout_gives_way_to_the_users_model(tmp_path):
    store, model = keras_pcs.PredecessorStore(tmp_path), oracle()
    store.add(model, 1)
    head = model.get_weights()[4]
    head[3, 0], head[9, 0] = 4, -4  # The user's model also reads a feature that is noise...
    model.get_layer("head").kernel.assign(head)
    store.add(model, 2)
    x = toys.problem(300, 2)[0]
    holdout = x, model.predict_on_batch(x).argmax(axis=1)  # ...everywhere but in this holdout.
    run = toys.Run(model, store, toys.problem(50, 0), toys.problem(300, 1))
    options = {"calibration": "temperature", "blend": False}
    assert run.search(None, **options).search(0, verbose=0).combination == {"head": 1}
    result = run.search(None, holdout=holdout, **options).search(0, verbose=0)
    assert result.combination is None
    assert "lost on the holdout" in result.summary()
    kernel = model.get_weights()[4] / result.calibration.temperature
    np.testing.assert_allclose(result.model.get_weights()[4], kernel, atol=1e-6)


def test_pure_noise_between_candidates_is_rarely_called_a_gain(tmp_path):
    model, store = oracle(), keras_pcs.PredecessorStore(tmp_path)
    head, angles = model.get_weights()[4], np.random.default_rng(0).uniform(0, 2 * np.pi, 12)
    # Each epoch leans on two useless features, equally hard but in a direction of its own. The
    # later half lean alike, because a mean of different directions would really be better.
    for epoch, angle in enumerate([*angles, *[0] * 12], 1):
        head[3:5, 0] = np.cos(angle), np.sin(angle)
        head[9:11] = -head[3:5]
        model.get_layer("head").kernel.assign(head)
        store.add(model, epoch)
    options = {"strategy": keras_pcs.strategies.RandomSearch(), "fine_tune": None, "blend": False}
    summaries = []
    for seed in range(20):
        run = toys.Run(model, store, toys.problem(9, 0), toys.problem(500, 100 + seed))
        result = run.search(None, batch_size=400, **options).search(verbose=0)
        summaries.append(" ".join(result.summary().split()))
    assert sum("* your model" not in summary for summary in summaries) > 3
    assert sum("is better than" in summary for summary in summaries) <= 1


def test_a_cache_too_small_for_the_blend_is_reported(run, tmp_path):
    result = run.search(tmp_path, cache_bytes=100).search(0, verbose=0)
    assert "no blend: it needs `cache_bytes`" in result.summary()


def test_the_users_own_model_is_calibrated_on_all_the_validation_data(tmp_path):
    store, model = keras_pcs.PredecessorStore(tmp_path), oracle()
    store.add(toys.network(), 1)
    store.add(model, 2)
    run = toys.Run(model, store, toys.problem(50, 0), toys.problem(300, 1))
    result = run.search(None, blend=False).search(0, verbose=0)
    assert result.combination is None
    free = keras_pcs.calibrate(model, run.validation)
    assert toys.same_weights(result.model.get_weights(), free.get_weights())


def test_the_best_screened_trial_is_fine_tuned_where_no_blend_is_ahead(run, tmp_path):
    *screened, last = run.search(tmp_path, blend=False).search(5, verbose=0).trials
    assert [trial.screened for trial in [*screened, last]] == [True] * 5 + [False]
    assert last.combination == min(screened, key=lambda trial: trial.score).combination
