"""What the search promises, for every kind of classifier."""

import json
import types

import keras
import numpy as np
import pytest

import keras_pcs
from keras_pcs.models.weights import all_layers
from keras_pcs.search.runner import plan_of
from keras_pcs.search.search import study_of
from keras_pcs.stages.further.cycle import Cycle
from keras_pcs.stages.further.race import Race
from keras_pcs.stages.pairing import steady_nll
from tests import toys
from tests.kinds.runs import CASES


@pytest.fixture(scope="module", params=CASES)
def kind(request, tmp_path_factory):
    case, folder = CASES[request.param], tmp_path_factory.mktemp("kind")
    run = case.train(folder / "store")
    before = [v.numpy() for v in run.model.weights + run.model.optimizer.variables]
    search = run.search(folder / "journal", batch_size=min(case.sizes[0], 60), **case.options)
    result, test = search.search(3, verbose=0), case.samples(8 * case.sizes[1], 3)
    comparison = result.compare(test, by=np.arange(len(test[0])) % 2)
    return types.SimpleNamespace(**locals(), name=request.param)


def outputs(model, x):
    return keras.tree.flatten(model.predict_on_batch(x))


def assert_same_outputs(first, second, x):
    for one, other in zip(outputs(first, x), outputs(second, x), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-6)


def test_every_stage_runs(kind):
    assert list(kind.comparison.rows) == [
        *("your model", "early stopping", "plain average", "greedy average"),
        *("best trial", "cool-down", "blend"),
    ]
    assert len(kind.result.trials) == 4
    assert not any(trial.failed for trial in kind.result.trials)


def test_the_model_that_comes_back_is_the_one_that_was_scored(kind):
    scored = kind.comparison.rows[kind.result.to_dict()["result"]]["calibrated_nll"]
    assert kind.case.nll(kind.result.model, kind.test) == pytest.approx(scored, rel=1e-4)


def test_another_model_is_scored_as_it_is_and_the_figures_can_be_logged(kind):
    comparison = kind.result.compare(kind.test, models={"again": kind.result.model})
    flat = comparison.to_metrics()
    assert comparison.rows["again"]["calibrated_nll"] == pytest.approx(flat["nll"], rel=1e-4)
    assert all(name.isidentifier() for name in flat)


def test_it_beats_the_users_model_and_does_no_worse_than_calibrating_it(kind):
    own, ours = kind.comparison.rows["your model"], kind.case.nll(kind.result.model, kind.test)
    assert ours < own["nll"]
    assert ours < 1.003 * own["calibrated_nll"]


def test_the_blend_learns_from_the_labels(kind):
    rows = kind.comparison.rows
    assert rows["blend"]["calibrated_nll"] < rows["plain average"]["calibrated_nll"]


def test_calibrate_returns_the_searchs_baseline(kind):
    output = kind.case.options.get("output")
    calibrated = keras_pcs.calibrate(kind.run.model, kind.run.validation, output=output)
    baseline = kind.comparison.rows["your model"]["calibrated_nll"]
    assert kind.case.nll(calibrated, kind.test) == pytest.approx(baseline, rel=2e-3)


def test_the_users_model_and_optimizer_are_unchanged(kind):
    model = kind.run.model
    assert toys.same_weights(
        kind.before, [v.numpy() for v in model.weights + model.optimizer.variables]
    )


def test_the_result_is_a_stock_model_with_the_users_outputs(kind, tmp_path):
    model, x = kind.result.model, kind.test[0][:5]
    assert all(type(layer).__module__.startswith("keras.") for layer in all_layers(model))
    assert [o.shape for o in outputs(model, x)] == [o.shape for o in outputs(kind.run.model, x)]
    model.save(tmp_path / "model.keras")
    assert_same_outputs(keras.saving.load_model(tmp_path / "model.keras"), model, x)


def test_the_same_call_resumes_without_new_work(kind):
    (lines,) = (kind.folder / "journal").glob("*/records.jsonl")
    before = lines.read_bytes()
    size = min(kind.case.sizes[0], 60)
    again = kind.run.search(kind.folder / "journal", batch_size=size, **kind.case.options)
    assert again.search(3, verbose=0).summary() == kind.result.summary()
    assert lines.read_bytes() == before


def test_a_saved_result_gives_the_same_model_summary_and_page(kind, tmp_path):
    kind.result.save(tmp_path)
    loaded = keras_pcs.load_result(tmp_path)
    assert json.dumps(loaded.to_dict(), allow_nan=False) == json.dumps(kind.result.to_dict())
    assert (loaded.summary(), loaded.calibration) == (
        kind.result.summary(),
        kind.result.calibration,
    )
    assert not loaded._verdict.comparison._findings.pictures
    assert_same_outputs(loaded.model, kind.result.model, kind.test[0][:5])


def test_samples_are_counted_and_not_their_labels(kind):
    told, count = kind.comparison.to_dict(), len(kind.test[0])
    assert told["num_samples"] == count
    assert told["num_units"] <= count
    assert [part["num_samples"] for part in told["subgroups"].values()] == [count // 2] * 2


def test_the_page_shows_what_suits_the_kind(kind):
    page = kind.result._repr_html_()
    assert "Confidence in each pixel" not in page
    assert ("labels, from the worst" in page) == (kind.name in ("labels", "several outputs"))
    assert ("classes, from the worst" in page) == (kind.name not in ("labels", "one label"))
    assert ("&lt;b&gt;$x$" in page) == (kind.name == "labels")


def test_images_are_shown_and_saved_only_on_request(kind, tmp_path):
    has_images = kind.name in ("pixels", "voxels", "channels first")
    assert bool(kind.result._verdict.comparison._findings.pictures) == has_images
    if has_images:
        kind.result.save(tmp_path, examples=2)
        loaded = keras_pcs.load_result(tmp_path)
        for report, examples, shown in [(kind.comparison, 0, 0), (loaded, 3, 2)]:
            report.save_report(tmp_path / "page.html", examples=examples)
            assert (tmp_path / "page.html").read_text("utf-8").count(": mistakes") == shown


def test_the_diagnosis_follows_each_block(kind, tmp_path):
    run = kind.run
    found = keras_pcs.diagnosis.block_overfitting(
        run.model,
        run.folder,
        train_data=run.train,
        validation_data=run.validation,
        fine_tune=None,
        num_epochs=2,
        journal_directory=tmp_path,
        verbose=0,
        **kind.case.options,
    )
    if kind.name != "pixels":  # Its batch norm is estimated anew.
        own = kind.result.to_dict()["rows"]["your model"]["nll"]
        assert found.whole[6].nll == pytest.approx(own, rel=1e-4)
    assert list(found.whole) == [1, 6]


def test_an_output_that_is_not_scored_is_reported(kind):
    text = " ".join(kind.result.summary().split())
    assert ('Output "size" was not scored' in text) == (kind.name == "several outputs")


@pytest.mark.filterwarnings("ignore:`holdout` and .* overlap")  # Short texts repeat.
def test_finished_folds_give_a_student_and_an_ensemble_that_were_scored(kind):
    """The second model has not seen the first one's fold either, which does no harm."""
    case, (x, y) = kind.case, kind.case.samples(kind.case.sizes[0], 5)
    keras.utils.set_random_seed(1)
    (other := case.network()).compile(keras.optimizers.Adam(0.05), case.loss())
    for _ in range(30):
        other.train_on_batch(x, y)
    folds = [case.samples(case.sizes[1], seed) for seed in (2, 6)]
    result = keras_pcs.PredecessorCombinationSearch(
        [kind.run.model, other],
        train_data=kind.run.train,
        validation_data=folds,
        holdout=kind.test,
        batch_size=min(case.sizes[0], 60),
        blend=False,
        **case.options,
    ).search(verbose=0)
    rows = result.to_dict()["rows"]
    assert list(rows)[2:] == ["student"] * (kind.name != "several outputs") + ["ensemble"]
    for name in list(rows)[2:]:
        scored = rows[name]["calibrated_nll"]
        assert case.nll(result.candidate(name), kind.test) == pytest.approx(scored, rel=1e-4)


def test_a_budget_trains_a_sibling_and_a_student_and_returns_what_was_scored(kind, monkeypatch):
    """It comes last, since it adds to the journal."""
    study = study_of(kind.search)
    mildest = 0 if study.data.menu.for_labels else None
    first = [Cycle("probe", 4, 0, mildest), Cycle("sibling", 30, None, mildest)]
    has_student = (
        kind.name != "several outputs"
    )  # It would not learn the output that is not scored.
    assert (plan_of(study).further.race.most_teachers > 0) == has_student
    toys.script_race(monkeypatch, [first, [Cycle("student", 40, 0, teachers=(0, 2))] * has_student])
    monkeypatch.setattr(Race, "has_paid", lambda *_: True)
    monkeypatch.setattr("keras_pcs.stages.plan._FEW_TRIALS", 2)
    result = kind.search.search(3, budget=10_000, verbose=0)
    rows = result.compare(kind.test).rows
    further = ["further training", "best further trial", "further cool-down"]
    assert list(rows)[7:] == further + ["ensemble"] * has_student
    for name in list(rows)[-2:]:
        scored = rows[name]["calibrated_nll"]
        assert kind.case.nll(result.candidate(name), kind.test) == pytest.approx(scored, rel=1e-4)
    if has_student:
        own = steady_nll(study, study.evidence(study.own))
        *_, sibling, student = (cycle["nll"] for cycle in result.to_dict()["budget"]["cycles"])
        assert student < max(own, sibling)
