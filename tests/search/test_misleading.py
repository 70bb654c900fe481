"""Whole searches on data that once led to a wrong result."""

import keras
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score, recall_score

import keras_pcs
from keras_pcs.search.search import study_of
from tests import toys
from tests.data.test_checks import draw, patients
from tests.scoring.test_labels import cells
from tests.search.test_verdict import QUICK, leaning

nll = keras_pcs.metrics.negative_log_likelihood


def text(result):
    return " ".join(result.summary().split())


def linear(folder, kernel, bias, activation="sigmoid"):
    """A model of one layer, whose earlier epoch is half as sure."""
    model = keras.Sequential(
        [keras.Input((len(kernel),)), keras.layers.Dense(len(bias), activation)]
    )
    store = keras_pcs.PredecessorStore(folder)
    for epoch, share in enumerate([0.5, 1], 1):
        model.set_weights([share * np.array(kernel), np.array(bias)])
        store.add(model, epoch)
    return model


def test_loose_groups_teach_nothing_and_the_range_holds_the_truth(tmp_path):
    rng = np.random.default_rng(0)
    train, validation, (x, y) = (
        patients(rng, *n, 100, 0.7) for n in [(300, 6)] * 2 + [(20_000, 1)]
    )
    keras.utils.set_random_seed(0)
    layers = keras.layers.Dense(64, "relu"), keras.layers.Dense(3, "softmax")
    model = keras.Sequential([keras.Input((100,)), *layers])
    run = toys.train(model, tmp_path, train, validation, batch_size=128)
    result = run.search(None).search(0, verbose=0)
    assert "no blend: the validation samples have groups" in text(result)
    own, got = (
        nll(y, m.predict_on_batch(x)) for m in (result.candidate("your model"), result.model)
    )
    assert got < 1.01 * nll(y, keras_pcs.calibrate(model, validation).predict_on_batch(x))
    for name, row in result.to_dict()["differences"].items():
        change = nll(y, result.candidate(name).predict_on_batch(x)) - own
        assert row["nll"]["low"] - 1e-6 < change < row["nll"]["high"] + 1e-6


@pytest.mark.parametrize("rows", [1, 6])
def test_several_labels_show_groups_only_where_there_are_some(tmp_path, rows):
    rng = np.random.default_rng(0)

    def sample(count, rows):
        x = rng.normal(size=(count, 40))
        y = (rng.random((count, 3)) < expit(x[:, :3] - 1)).astype("float32")
        ids = rng.permutation(count * rows) % count
        return x[ids] + rng.normal(size=x[ids].shape), y[ids]

    model = linear(tmp_path, np.eye(40, 3), np.zeros(3))
    run = toys.Run(model, tmp_path, sample(6000, 1), sample(1200 // rows, rows))
    assert (study_of(run.search(None, **QUICK)).samples.redundancy > 1) == (rows > 1)


def test_a_holdout_is_checked_as_the_validation_data_are(tmp_path):
    run = leaning(tmp_path, 1, 0)
    run.train = x, y = toys.problem(500, 0)
    with pytest.raises(ValueError, match="`holdout` and `train_data` overlap"):
        run.search(None, holdout=(x.round(3), y), **QUICK)
    run.search(None, holdout=(x.round(3), y), allow_overlap=True, **QUICK)


@pytest.fixture(scope="module")
def balanced(tmp_path_factory):
    """The true model of a 5% class, and validation data that were balanced by hand."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("balanced")
    x, y = draw(rng, 20_000, 2, 2, lead=4.6)
    rows = np.r_[np.flatnonzero(y)[:500], np.flatnonzero(y == 0)[:500]]
    model = linear(folder, [[-1.5], [1.5]], [-4.6])
    return toys.Run(model, folder, draw(rng, 4000, 2, 2, lead=4.6), (x[rows], y[rows])), x


@pytest.mark.parametrize(
    ("shares", "mean"),
    [("training", 0.05), ({0: 95, 1: 5}, 0.05), (0.05, 0.05), ("validation", 0.26)],
)
def test_class_shares_settle_how_common_the_classes_are(balanced, shares, mean):
    run, x = balanced
    result = run.search(None, class_shares=shares, **QUICK).search(0, verbose=0)
    assert result.model.predict_on_batch(x).mean() == pytest.approx(mean, rel=0.2)


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        (None, "Class 1 is 50.0% of `validation_data`"),
        ("train", "must be"),
        ([1, 2, 3], "2 classes"),
        ([1, 0], "above 0 for every class"),
    ],
)
def test_shares_that_are_left_open_are_refused(balanced, shares, message):
    with pytest.raises(ValueError, match=message):
        balanced[0].search(None, class_shares=shares, **QUICK)


def test_no_weight_makes_up_for_a_missing_class(balanced):
    x, y = balanced[0].validation
    with pytest.raises(ValueError, match="has no sample of class 1"):
        balanced[0].search(None, validation_data=(x[y == 0], y[y == 0]), class_shares=0.05, **QUICK)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: np.array([0, 2, 1])[y], "takes class [12] for class [12]"),
        (lambda y: (y + 1) % 3, "Number the classes in the same way"),
        (lambda y: y[::-1], "no better than chance"),
    ],
)
def test_labels_that_do_not_fit_their_inputs_are_refused(tmp_path, change, message):
    rng, model = np.random.default_rng(0), linear(tmp_path, np.eye(3), np.zeros(3), "softmax")
    (x, y), (x_train, y_train) = draw(rng, 1000, 3), draw(rng, 1000, 3)
    run = toys.Run(model, tmp_path, (x_train, y_train), (x, change(y)))
    with pytest.raises(ValueError, match=f"`validation_data` do not fit.*{message}"):
        run.search(None, **QUICK)
    with pytest.raises(ValueError, match="`holdout` do not fit"):
        run.search(None, validation_data=draw(rng, 200, 3), holdout=run.validation, **QUICK)
    run.search(None, allow_shift=True, **QUICK)
    run.search(None, train_data=(x_train, change(y_train)), **QUICK)  # A bad model, on sound data.


def frames(seed, order=slice(None)):
    x, y = toys.problem(300, seed)
    labels = pd.DataFrame(np.eye(3)[y], columns=["cat", "dog", "fox"])
    return pd.DataFrame(x, columns=list("abcdef")).iloc[:, order], labels.iloc[:, order]


def test_columns_of_inputs_and_of_labels_are_matched_by_name(tmp_path):
    run, backwards = leaning(tmp_path / "run", 1, 0), slice(None, None, -1)
    run.train = frames(0)
    expected = run.search(tmp_path / "a", validation_data=frames(1), **QUICK).search(0, verbose=0)
    x, y = frames(1, backwards)
    search = run.search(tmp_path / "b", validation_data=(x.assign(id=7), y), **QUICK)
    search.search(0, verbose=0).save(tmp_path / "result")
    result = keras_pcs.load_result(tmp_path / "result")
    assert result.to_dict()["rows"] == expected.to_dict()["rows"]
    assert result.compare(frames(2, backwards)).rows == expected.compare(frames(2)).rows
    unnamed = tuple(pd.DataFrame(frame.to_numpy()) for frame in frames(2))
    assert result.compare(unnamed).rows == expected.compare(frames(2)).rows
    with pytest.raises(ValueError, match=r"lacks the columns \['c'\]"):
        run.search(None, validation_data=(x.rename(columns={"c": "C"}), y), **QUICK)


def test_a_search_on_soft_labels_gains_what_it_says(run, tmp_path):
    x = run.validation[0]
    votes = np.random.default_rng(0).multinomial(10, softmax(2.0 * x[:, :3].astype(float), axis=1))
    search = run.search(tmp_path, validation_data=(x, votes / 10), batch_size=100)
    result = search.search(0, verbose=0)
    told = result.to_dict()
    assert (told["num_samples"], told["outcome"]) == (600, "better")
    assert {"cool-down", "blend"} <= set(told["rows"])
    for name, row in told["rows"].items():
        assert row["calibrated_nll"] == pytest.approx(
            toys.true_nll(result.candidate(name)), rel=0.08
        )
    by = np.arange(600) % 2
    parts = result.compare((x, votes / 10), by=by).to_dict()["subgroups"]
    assert parts["1"]["nll"]["estimate"] == pytest.approx(
        nll(votes[1::2] / 10, result.model(x[1::2])), 1e-4
    )


def test_a_search_reads_a_table_of_counts_as_its_rows(tmp_path):
    x, events, sizes = cells()
    data = np.vstack([x, x]), np.repeat([1, 0], 12), np.r_[events, sizes - events] // 10
    run = toys.Run(linear(tmp_path, [[1]], [0]), tmp_path, data, data)
    result = run.search(None, **QUICK).search(0, verbose=0)
    assert result.to_dict()["num_samples"] == data[2].sum()
    mean = np.average(result.model.predict_on_batch(x)[:, 0], weights=sizes)
    assert mean == pytest.approx(events.sum() / sizes.sum(), abs=0.005)
    parts = result.compare(data, by=data[0][:, 0] > 0).to_dict()["subgroups"]
    assert parts["True"]["num_samples"] == data[2][data[0][:, 0] > 0].sum()


@pytest.mark.parametrize(("count", "fewest", "most"), [(12, 500, 2000), (200, 5, 25)])
@pytest.mark.filterwarnings("error::UserWarning")
def test_cells_with_rounded_rates_are_no_leak_and_no_sequence(tmp_path, count, fewest, most):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 6)).astype("float32")

    def table():
        sizes = rng.integers(fewest, most, count)
        return x, (rng.binomial(sizes, expit(x[:, 0] - 2)) / sizes).round(3), sizes

    run = toys.Run(linear(tmp_path, np.eye(6, 1), [0]), tmp_path, table(), table())
    result, (_, rates, sizes) = run.search(None, **QUICK).search(0, verbose=0), run.validation
    assert result.to_dict()["num_units"] == sizes.sum()
    for model in result.model, keras_pcs.calibrate(run.model, run.validation):
        assert sizes @ model.predict_on_batch(x) == pytest.approx(sizes @ rates, rel=0.02)


def test_a_cool_down_that_undoes_class_weights_says_so_and_the_thresholds_restore_them(
    tmp_path, monkeypatch
):
    rng = np.random.default_rng(0)
    train, validation, (x, y) = (draw(rng, n, 6, 2, lead=3.5) for n in (2000, 1500, 20_000))
    fit = {"loss": "binary_crossentropy", "class_weight": {0: 1, 1: 9}, "batch_size": 100}
    run = toys.train(toys.network(1, "sigmoid"), tmp_path, train, validation, epochs=8, **fit)
    search = run.search(None, calibration="temperature")
    toys.replan(monkeypatch, blend=None)
    result = search.search(0, verbose=0)
    assert result.to_dict()["result"] == "cool-down"
    assert "class 1 that is found (its recall) goes from" in text(result).split("Next:")[0]
    own, stated = (model.predict_on_batch(x) for model in (run.model, result.model))
    assert recall_score(y, stated > 0.5) < recall_score(y, own > 0.5) - 0.2
    assert np.mean(stated > result.thresholds) == pytest.approx(np.mean(own > 0.5), abs=0.02)
    assert recall_score(y, stated > result.thresholds) > 0.9 * recall_score(y, own > 0.5)


def test_rare_labels_that_fall_below_a_half_are_named_and_restored(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12_000, 10)).astype("float32")
    y = (rng.random(x.shape) < expit(x - 3.5)).astype("float32")
    model = linear(tmp_path / "run", np.eye(10), np.full(10, -1.5))  # As a focal loss leaves it.
    run = toys.Run(model, tmp_path / "run", (x[:200], y[:200]), (x[200:2000], y[200:2000]))
    names = [f"label {k}" for k in range(10)]
    run.search(None, class_names=names, **QUICK).search(0, verbose=0).save(tmp_path / "result")
    result, (x, y) = keras_pcs.load_result(tmp_path / "result"), (x[2000:], y[2000:])
    own, stated = (each.predict_on_batch(x) for each in (model, result.model))
    before, plain, restored = (
        f1_score(y, said, average="macro")
        for said in (own > 0.5, stated > 0.5, stated > result.thresholds)
    )
    assert plain < 0.1 * before
    assert restored == pytest.approx(before, abs=0.003)
    comparison = result.compare((x, y))
    line = f"goes from {before:.1%} to {plain:.1%}. At `result.thresholds` it is {restored:.1%}."
    assert line in " ".join(str(comparison).split()).split("Next:")[0]
    assert comparison.rows["your model"]["uncalibrated_macro_f1"] == pytest.approx(before)
    labels = comparison.to_dict()["labels"]
    assert list(labels) == names
    assert [label["threshold"] for label in labels.values()] == result.to_dict()["thresholds"]
    assert labels["label 3"]["your_f1"] == pytest.approx(f1_score(y[:, 3], own[:, 3] > 0.5))
