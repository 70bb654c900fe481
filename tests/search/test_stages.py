"""The default search from end to end, its baselines and its trials."""

import json

import numpy as np
import pytest

import keras_pcs
from keras_pcs import metrics
from keras_pcs.engine import training
from keras_pcs.search.search import study_of
from keras_pcs.study.records import decode_line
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
    assert comparison.outcome == result.to_dict()["outcome"] == "better"
    assert list(comparison.rows) == [
        *("your model", "early stopping", "plain average", "greedy average"),
        *("best trial", "cool-down", "blend"),
    ]
    assert comparison.rows[result.to_dict()["result"]]["calibrated_nll"] == pytest.approx(
        nll_on_test(result.model), abs=1e-5
    )
    assert comparison.rows["your model"]["nll"] == pytest.approx(nll_on_test(run.model), abs=1e-4)


def test_no_gain_is_claimed_on_data_that_chose_the_winner(run, default):
    assert default[0].compare(run.validation).outcome != "better"


def test_the_default_screens_and_tries_few_epochs(default):
    result, journals = default
    assert [trial.screened for trial in result.trials] == [True] * 30 + [False]
    assert 1 < len(records(journals, "early stopping")) <= 8
    assert "validation data: 600 samples" in result.summary()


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


def test_the_best_screened_trial_is_completed_with_its_windows(run, default):
    *screened, last = default[0].trials
    assert last.combination == min(screened, key=lambda trial: trial.score).combination
    (finalist,) = records(default[1], "finalist")
    rebuilt = toys.network(norm=True)
    keras_pcs.PredecessorStore(run.folder).load_into(rebuilt, decode_line(json.dumps(finalist)).mix)
    kernels = (m.get_layer("second").kernel for m in (rebuilt, default[0].candidate("best trial")))
    np.testing.assert_allclose(*kernels, atol=1e-6)


def test_a_window_widens_with_its_epoch_and_ends_at_the_last(run, tmp_path):
    trials = toys.stage_of(study := study_of(run.search(tmp_path)), "trial")
    picks = {"first..norm": 2, "second": 12, "head": 29}
    assert trials.windows(study, picks) == {
        "first..norm": 2,
        "second": dict.fromkeys(range(8, 17), 1 / 9),
        "head": dict.fromkeys([28, 29, 30], 1 / 3),
    }
    assert trials.windows(study, picks, 4)["second"] == dict.fromkeys([9, 12, 14, 16], 1 / 4)


def test_the_first_trials_are_the_last_epoch_and_the_mean_of_the_second_half(default):
    assert [set(trial.combination.values()) for trial in default[0].trials[:2]] == [{30}, {22}]


def test_the_greedy_average_leaves_out_the_epochs_that_would_spoil_the_mean(tmp_path):
    model, store = toys.oracle(), keras_pcs.PredecessorStore(tmp_path)
    head = model.get_layer("head").kernel
    true, noise = head.numpy(), np.random.default_rng(0).normal(size=head.shape)
    for epoch, offset in enumerate([5, 0.7, 4, -0.7, 3], 1):
        head.assign(true + offset * noise)
        store.add(model, epoch)
    run = toys.Run(model, store, toys.problem(50, 0), toys.problem(1000, 1))
    result = run.search(None, fine_tune=None, blend=False, batch_size=500).search(0, verbose=0)
    assert result.to_dict()["result"] == "greedy average"
    assert result.combination == {"head": {2: 0.5, 4: 0.5}}


def test_a_search_that_goes_on_ends_as_an_unbroken_one(run, tmp_path):
    options = {"strategy": keras_pcs.strategies.RandomSearch(), "blend": False, "batch_size": 150}
    whole = run.search(tmp_path / "whole", **options).search(12, verbose=0)
    search = run.search(tmp_path / "continued", **options)
    for count in (3, 11, 12):
        continued = search.search(count, verbose=0)
    assert continued.to_dict() == whole.to_dict()


def test_a_search_resumes_after_an_interrupt_within_a_step(tmp_path, monkeypatch):
    model = toys.network()
    model.get_layer("first").trainable = False
    run = toys.train(model, tmp_path, toys.problem(200, 1), toys.problem(100, 2), epochs=4)
    search = run.search(None, blend=False)

    def interrupted(model, rest):
        step = model.train_function

        def step_and_stop(*arguments):
            step(*arguments)
            raise KeyboardInterrupt

        patch.setattr(model, "train_function", step_and_stop)
        go_on(model, rest)

    go_on = training._go_on
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(training, "_go_on", interrupted)
        search.search(0, verbose=0)
    assert "cool-down" in search.search(0, verbose=0).to_dict()["rows"]
