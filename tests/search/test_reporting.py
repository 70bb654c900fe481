"""What a result's summary and page say of the model that the user gets."""

import datetime
import re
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
        assert "your calibrated model on" in told["verdict"]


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
