import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn import metrics

from keras_pcs import plots
from keras_pcs.data.ids import read_ids
from keras_pcs.report.compare import calibration_tests, subgroups
from keras_pcs.report.compare.rows import Row
from keras_pcs.report.comparison import findings_of
from keras_pcs.report.text.names import name_subgroups, read_class_names
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from tests.report.test_calibration_tests import true_model


def members(values):
    return name_subgroups(*read_ids(values, "by", "data"), values)


def test_figures_match_scikit_learn_and_the_shifted_subgroup_is_named(compare):
    own, sites = true_model(0, 3000, 2), np.array(["north", "south", "east"] * 1000)
    p = own.with_logits(own.logits + np.outer(sites == "south", [0, 1]))
    comparison = compare([Row("own", own, own), Row("blend", p, p)], by=members(sites))
    found = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["subgroups"]
    assert list(found) == ["east", "north", "south"]
    for name, figures in found.items():
        y, stated = p.labels[sites == name], p.probabilities[sites == name, 1]
        wilson = stats.binomtest(int(y.sum()), 1000).proportion_ci(method="wilson")
        assert (figures["num_samples"], bool(figures["faults"])) == (1000, name == "south")
        assert figures["predicted"] == pytest.approx(stated.mean())
        assert list(figures["observed"].values()) == pytest.approx([y.mean(), *wilson])
        assert figures["nll"]["estimate"] == pytest.approx(metrics.log_loss(y, stated))
        before = metrics.log_loss(y, own.probabilities[sites == name])
        assert figures["baseline_nll"] == pytest.approx(before)
        assert (figures["calibration_error"]["low"] > 0) == (name == "south")
    text = " ".join(str(comparison).split())
    assert "in 1 of 3 subgroups" in text
    assert 'miscalibrated in subgroup "south": its probabilities of class 1 average' in text


@pytest.mark.parametrize("case", [{"n": 2000, "k": 2}, {"n": 400, "k": 3, "copies": 5}], ids=str)
def test_20_calibrated_subgroups_are_flagged_in_at_most_1_run_of_20(monkeypatch, case):
    monkeypatch.setattr(subgroups, "_NUM_DRAWS", 2)
    by, alarms = members(np.arange(2000) // 100), 0
    for seed in range(60):
        p = true_model(seed, **case)
        alarms += any(part.faults for part in subgroups.measure(p, p, by, 0))
    assert alarms <= 3


def test_a_fault_that_is_clear_alone_is_not_among_many_subgroups():
    p = true_model(0, 200, 2)
    shifted = (p.with_logits(p.logits + np.array([0, shift])) for shift in np.linspace(0, 2, 100))
    p = next(p for p in shifted if calibration_tests.find_faults(p))
    more = p.take(np.r_[:200, :19])
    assert not subgroups.measure(more, more, members([0] * 200 + [*range(1, 20)]), 0)[0].faults


@pytest.mark.parametrize(
    ("size", "copies", "case"),
    [(200, 1, {}), (200, 5, {}), (40, 1, {"scale": 0.5, "prior": [0, -4]})],
    ids=["plain", "copies", "rare"],
)
def test_intervals_hold_the_true_values(monkeypatch, size, copies, case):
    monkeypatch.setattr(subgroups, "_NUM_DRAWS", 300)
    truth = scores.nll(true_model(0, 200_000, 2, **case))
    p = true_model(1, size * 100, 2, copies=copies, **case)
    parts = subgroups.measure(p, p, members(np.arange(len(p)) // (size * copies)), 0)
    assert 90 <= sum(part.nll[1] <= truth <= part.nll[2] for part in parts) < 100
    assert sum(part.calibration_error[1] == 0 for part in parts) >= 95


def test_a_tiny_subgroup_has_no_interval_and_one_of_four_that_count_is_left_out(compare):
    p = true_model(0, 100, 3)
    p.weights[[-1, 90]] = 0, 3
    comparison = compare([Row("own", p, p)], by=members(["a"] * 90 + ["b"] * 5 + ["c"] * 5))
    found = comparison.to_dict()["subgroups"]
    assert list(found) == ["a", "b"]
    assert found["b"]["nll"]["low"] is None
    assert "[too few]" in str(comparison)


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([10, 9, 10], ["10", "9", "10"]),
        (np.array([b"caf\xc3\xa9", b"b", b"b"]), ["café", "b", "b"]),
        (pd.Series(["x", None, np.nan], index=[5, 3, 1]), ["x", "(missing)", "(missing)"]),
        (pd.Series([1, pd.NA, 1], dtype="Int64"), ["1", "(missing)", "1"]),
        (pd.cut([1, 50, 70], [0, 60, 90]), ["(0, 60]", "(0, 60]", "(60, 90]"]),
        (
            pd.DataFrame({"sex": ["F", "M", None], "old": True}),
            ["F, True", "M, True", "(missing), True"],
        ),
        ([1, "1", "a"], ["1", "1", "a"]),
        (np.array([0.1, 2], "float32"), ["0.1", "2"]),
        (np.array(["2024-01", "NaT"], "datetime64[M]"), ["2024-01", "(missing)"]),
        (
            pd.Series(["2024-01-02", None], dtype="datetime64[ns]"),
            ["2024-01-02", "(missing)"],
        ),
    ],
    ids=range(10),
)
def test_subgroups_as_users_bring_them(values, names):
    by = members(values)
    assert [by.names[number] for number in by.numbers] == names
    assert len(by.names) == len(set(names))


def test_numbers_sort_as_numbers_and_too_many_are_refused():
    assert members([10, np.nan, 9]).names == ["9", "10", "(missing)"]
    bands = pd.DataFrame({"age": pd.cut([50, 7], [5, 10, 100]), "sex": "F"})
    assert members(bands).names == ["(5, 10], F", "(10, 100], F"]
    levels = pd.Categorical(["high", "low"], ["low", "mid", "high"])
    assert members(pd.Series(levels)).names == ["low", "high"]
    with pytest.raises(ValueError, match=r"201 different values.*into bands"):
        members(np.arange(201) / 7)


@pytest.mark.parametrize(
    "given",
    [
        ("no", "yes"),
        np.array([b"no", b"yes"]),
        {1: "yes", 0: "no"},
        {"yes": 1, "no": 0},
        pd.Index(["no", "yes"]),
    ],
    ids=range(5),
)
def test_class_names_as_users_bring_them(given):
    assert read_class_names(given, 2) == ["no", "yes"]


@pytest.mark.parametrize("given", [["yes"], "no", {"no", "yes"}, {"no": 1, "yes": 2}], ids=range(4))
def test_class_names_that_leave_the_order_open_are_refused(given):
    with pytest.raises((TypeError, ValueError), match="`class_names`"):
        read_class_names(given, 2)


DAYS = pd.Series(pd.to_datetime(["2013-10-01", "2014-01-01", "2013-09-01"]))


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (DAYS, ["2013-09-01", "2013-10-01", "2014-01-01"]),
        (DAYS.to_numpy(), ["2013-09-01", "2013-10-01", "2014-01-01"]),
        (DAYS.dt.to_period("M"), ["2013-09", "2013-10", "2014-01"]),
        (DAYS.dt.to_period("Q"), ["2013Q3", "2013Q4", "2014Q1"]),
        (DAYS.dt.month, ["1", "9", "10"]),  # Nothing says that these are months.
        (DAYS.dt.month.rename("Month"), ["9", "10", "1"]),
        (DAYS.dt.strftime("%b").astype("category"), ["Sep", "Oct", "Jan"]),
        (DAYS.dt.strftime("%B %Y"), ["September 2013", "October 2013", "January 2014"]),
        (pd.DataFrame({"year": [2014, 2013], "month": [1, 10]}), ["2013, 10", "2014, 1"]),
        (pd.DataFrame({"month": [1, 10], "year": [2014, 2013]}), ["10, 2013", "1, 2014"]),
        (["2013-10", None, "2013-9"], ["(missing)", "2013-9", "2013-10"]),
        (pd.Categorical(["Dec", None, "Jan"], ["Jan", "Dec"], True), ["(missing)", "Jan", "Dec"]),
    ],
    ids=range(12),
)
def test_periods_are_put_in_order_of_time(values, names):
    by = members(values)
    assert by.names == names
    assert by.in_time == (names[0] != "1")


@pytest.mark.parametrize(
    "values", [["May", "Bob"], ["1000-2000", "2000-3000"], ["2013-09"], [1, 2]]
)
def test_other_subgroups_are_no_periods(values):
    assert not members(values).in_time


@pytest.mark.parametrize("name", ["day_of_week", "hours-per-week", "age_years", "birth_year"])
def test_a_unit_of_time_in_a_name_does_not_make_periods(name):
    assert not members(pd.Series([1, 2], name=name)).in_time


@pytest.mark.parametrize(
    ("drifted", "headline", "step"),
    [(2, "Recalibrate this model", "correct its probabilities"), (0, "Keep checking", "find out")],
)
def test_drift_calls_for_recalibration_only_if_it_lasts(compare, drifted, headline, step):
    rng, month = np.random.default_rng(0), np.arange(9000) % 3
    stated = rng.uniform(0.1, 0.5, len(month))
    y = rng.random(len(month)) < stated + 0.2 * (month == drifted)
    p = read_predictions(y, stated, from_logits=False)
    by = members(np.array(["2013-08", "2013-09", "2013-10"])[month])
    comparison = compare([Row("own", p, p)], by=by, final=True)
    assert findings_of(comparison).recommendation.startswith(headline)
    assert findings_of(comparison).answer[-1].startswith(f"Next: {step}")

    rows = [Row("own", p, p), Row("same", p, p, eligible=False)]
    rivalled = compare(rows, result=0, rivals=["same"], by=by, final=True)
    assert not findings_of(rivalled).recommendation.startswith("Keep the deployed")

    happened, said, off = plots.subgroups(comparison, ax=Figure().subplots()).get_lines()
    np.testing.assert_allclose(happened.get_ydata(), [y[month == m].mean() for m in range(3)])
    np.testing.assert_allclose(said.get_ydata(), [stated[month == m].mean() for m in range(3)])
    assert list(off.get_xdata()) == [drifted]
