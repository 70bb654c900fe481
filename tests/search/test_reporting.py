"""What a result's summary and page say of the model that the user gets."""

import datetime
import re
import zipfile
from unittest import mock

import keras
import numpy as np
import pytest

import keras_pcs
from keras_pcs.engine.working import WorkingModel
from tests import toys
from tests.report.test_page import SCRIPT, Document
from tests.search.test_verdict import QUICK, leaning

TEST = toys.problem(600, 9)
NAMES = ["cat", SCRIPT, "dog"]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """It has been saved and loaded."""
    folder = tmp_path_factory.mktemp("reporting")
    run = leaning(folder / "run", 0, 3)
    run.model.name = "pets_v2"
    search = run.search(None, class_names=NAMES, seed=7, **QUICK)
    search.search(0, verbose=0).save(folder / "result")
    return keras_pcs.load_result(folder / "result")


def test_every_page_says_which_model_and_search_it_is_about(result, tmp_path):
    for report in (result, result.compare(TEST)):
        report.save_report(tmp_path / "page.html")
        page = Document((tmp_path / "page.html").read_text("utf-8"))
        temperature = f"temperature {result.calibration.temperature:.3g}"
        for text in ["pets_v2", f"1: {SCRIPT}", "seed=7", f"keras={keras.version()}", temperature]:
            assert text in page.text
        date = datetime.date.fromisoformat(re.search(r"([\d-]+) \(UTC\)", page.text)[1])
        assert abs(date - datetime.date.today()).days <= 1
        assert "script" not in page.tags
        assert "your model, early stopping, plain average" in page.text
        assert not re.search("blend|strategy", page.text)  # Neither ran.
        assert ("these_data=" in page.text) == (report is not result)


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return tuple(part[256 * index :][:256] for part in TEST)


@pytest.mark.parametrize("form", ["arrays", "weighted", "stream"])
def test_each_sample_lands_in_its_subgroup(result, form):
    (x, y), weights = TEST, (np.arange(600) % 3 > 0) | (form != "weighted")
    data = {"arrays": TEST, "weighted": (x, y, weights), "stream": Batches()}[form]
    by = np.where(x[:, 0] > 0.5, "high", "low")
    found = result.compare(data, by=by, groups=np.arange(600) // 2).to_dict()["subgroups"]
    for name in ("high", "low"):
        rows = (by == name) & weights
        nll = keras_pcs.metrics.negative_log_likelihood(y[rows], result.model(x[rows]))
        assert found[name]["num_samples"] == rows.sum()
        assert found[name]["nll"]["estimate"] == pytest.approx(nll, abs=1e-5)


@pytest.mark.parametrize(
    ("by", "message"),
    [("site", "`by` is a str"), (["a"] * 599, "`by` has 599 ids"), (TEST[0][:, 0], "into bands")],
    ids=["a column's name", "too short", "a number"],
)
def test_bad_subgroups_are_refused_before_anything_is_predicted(result, by, message):
    never = mock.patch.object(WorkingModel, "predict", side_effect=AssertionError)
    with never, pytest.raises(ValueError, match=message):
        result.compare(TEST, by=by)


def test_a_name_for_each_class_is_checked_at_the_start(tmp_path):
    with pytest.raises(ValueError, match="has 2 names, and the model has 3 classes"):
        leaning(tmp_path, 0, 3).search(None, class_names=["a", "b"])


def test_one_baseline_is_named_although_more_data_calibrate_it_differently(tmp_path):
    run, (x, y) = leaning(tmp_path, 0.1, 0), toys.problem(3000, 1)
    run.model.get_layer("head").bias.assign([0.4, 0, 0])
    run.validation = x, y
    result = run.search(None, holdout=0.97, **QUICK).search(0, verbose=0)
    for told in (result.to_dict(), result.compare(TEST).to_dict()):
        assert told["baseline"] == "your calibrated model"


@pytest.mark.parametrize("holdout", ["auto", 0.5])
def test_the_threshold_is_that_of_the_returned_model(tmp_path, holdout):
    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1, "sigmoid")])
    store, slopes = keras_pcs.PredecessorStore(tmp_path), np.array([[-2, 2, 0, 0, 0, 0]]).T
    for epoch, sign in enumerate([-1, 1], 1):
        model.set_weights([sign * slopes, np.ones(1)])  # The bias is as class weights leave it.
        store.add(model, epoch)
    run = toys.Run(model, store, toys.problem(50, 0, 2), toys.problem(600, 1, 2))
    result = run.search(None, holdout=holdout, **QUICK).search(0, verbose=0)
    stated = re.search(r"do so above ([\d.]+) ", " ".join(result.summary().split()))[1]
    on_the_edge = np.array([[0.5, 0, 0, 0, 0, 0]], "float32")
    assert float(stated) == pytest.approx(result.model.predict_on_batch(on_the_edge).item(), 3e-3)
    assert result.thresholds == pytest.approx([float(stated)], 3e-3)


def test_other_models_are_scored_as_they_are_and_set_against_the_result(result):
    logits = toys.network(activation=None)
    logits.set_weights(toys.oracle().get_weights())
    models = {"itself": result.model, SCRIPT: toys.network(), "logits": logits}
    models["recalibrated"] = keras_pcs.calibrate(result.model, toys.problem(300, 5))
    comparison = result.compare(TEST, models=models, by=np.arange(600) % 2)
    for name, model in models.items():
        p = model.predict_on_batch(TEST[0])
        nll = keras_pcs.metrics.negative_log_likelihood(TEST[1], p, from_logits=name == "logits")
        assert comparison.rows[name]["calibrated_nll"] == pytest.approx(nll, abs=1e-5)
    assert (comparison.models["itself"], comparison.models[SCRIPT]) == ("same", "worse")
    alone = result.compare(TEST)
    assert comparison.outcome == alone.outcome
    assert comparison.to_metrics() == pytest.approx(alone.to_metrics())
    part = comparison.to_dict()["subgroups"]["0"]
    assert part["models"]["itself"] == pytest.approx(part["predicted"], abs=1e-5)
    assert "script" not in Document(comparison._repr_html_()).tags


def test_another_models_outputs_are_matched_by_name(tmp_path):
    inputs = keras.Input((6,))
    a, b = (keras.layers.Dense(3, "softmax", name=name)(inputs) for name in "ab")
    model, swapped = keras.Model(inputs, [a, b]), keras.Model(inputs, [b, a])
    model.set_weights([2 * np.eye(6, 3), np.zeros(3), 2 * np.eye(6, 3)[:, ::-1], np.zeros(3)])
    train, validation, test = ((x, (y, 2 - y)) for x, y in map(toys.problem, [200] * 3, range(3)))
    search = keras_pcs.PredecessorCombinationSearch(
        model, train_data=train, validation_data=validation, output=["a", "b"], **QUICK
    )
    rows = search.search(verbose=0).compare(test, models={"swapped": swapped}).rows
    assert rows["swapped"]["nll"] == pytest.approx(rows["your model"]["nll"])


def reordered():
    model = toys.oracle()
    *body, kernel, bias = model.get_weights()
    model.set_weights([*body, kernel[:, [1, 2, 0]], bias])
    return model


def diverged():
    model = toys.network()
    model.weights[0].assign(np.nan * model.weights[0])
    return model


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (lambda: [toys.oracle()], "must be a dict from a name to a model"),
        (lambda: {"your model": toys.oracle()}, "is that of another row"),
        (lambda: {"new": "model.keras"}, r"Cannot use models\['new'\]"),
        (lambda: {"new": toys.network(4)}, r"models\['new'\]. Its output has the shape \(4,\)"),
        (lambda: {"new": reordered()}, r"models\['new'\]. Its classes are in another order"),
        (lambda: {"new": diverged()}, r"models\['new'\]. Its weight"),
    ],
    ids=range(6),
)
def test_a_model_that_cannot_be_compared_is_refused_by_name(result, models, message):
    with pytest.raises((TypeError, ValueError), match=message):
        result.compare(TEST, models=models())


def test_the_folder_has_a_plain_model_and_the_page(result, tmp_path):
    result.save(tmp_path, title="Pets & co")
    keras_pcs.load_result(tmp_path).save(tmp_path)
    plain = {path.name for path in tmp_path.iterdir() if not path.name.startswith(("result", "."))}
    assert plain == {"model.keras", "report.html"}
    assert "<title>Pets &amp; co</title>" in (tmp_path / "report.html").read_text("utf-8")
    assert b"keras_pcs" not in zipfile.ZipFile(tmp_path / "model.keras").read("config.json")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(TEST[0]), result.model(TEST[0]), atol=1e-6)


def test_saving_keeps_the_users_own_file_of_that_name(result, tmp_path):
    (tmp_path / "model.keras").write_text("mine")
    for _ in range(2):
        with pytest.warns(UserWarning, match="so it was kept. This result's is 'model-2.keras'"):
            result.save(tmp_path)
    assert (tmp_path / "model.keras").read_text() == "mine"
    assert sorted(path.name for path in tmp_path.glob("model*")) == ["model-2.keras", "model.keras"]
