import numpy as np
import pytest
from scipy import special
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from keras_pcs.report.compare import calibration_tests
from keras_pcs.report.compare.reliability import noise_floor
from keras_pcs.report.compare.rows import Row
from keras_pcs.report.text.calibration import describe_fault
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.origins import Origin, Part
from keras_pcs.scoring.predictions import Predictions


def clauses(p, names):
    return [describe_fault(fault, names) for fault in calibration_tests.find_faults(p)]


def true_model(seed, n, k, scale=2.0, prior=0.0, copies=1, weighted=False):
    rng = np.random.default_rng(seed)
    logits = scale * rng.normal(size=(n, k)) + prior
    labels = (logits + rng.gumbel(size=(n, k))).argmax(axis=1)
    weights = rng.exponential(size=n) if weighted else np.ones(n)
    units = np.arange(n) if copies > 1 else None
    return Predictions(logits, labels, weights, units).take(np.repeat(np.arange(n), copies))


@pytest.mark.parametrize(
    "case",
    [
        {"n": 2000, "k": 2},
        {"n": 100, "k": 2, "scale": 0.5, "prior": [0, -6]},
        {"n": 300, "k": 20, "scale": 5},
        {"n": 500, "k": 3, "weighted": True},
        {"n": 100, "k": 3, "copies": 10},
    ],
    ids=str,
)
def test_true_probabilities_are_flagged_in_at_most_1_run_of_20(case):
    assert sum(bool(clauses(true_model(s, **case), None)) for s in range(100)) <= 5


def test_a_wrong_mean_is_named_although_top_label_errors_cancel(compare):
    # Too sure of class 0 and too unsure of class 1, at the same confidence.
    stated = np.repeat([0.2, 0.8, 0.2], [217, 217, 566])
    labels = np.r_[np.arange(217) < 66, np.ones(217), np.arange(566) < 177]
    p = read_predictions(labels, stated, from_logits=False)
    assert (round(stated.mean(), 2), labels.mean()) == (0.33, 0.46)
    assert scores.ece(p) < 0.05
    comparison = compare([Row("own", p, p)], class_names=["well", "ill"])
    text = " ".join(str(comparison).split())
    assert 'miscalibrated: its probabilities of class "ill" average 33%, against 46%' in text
    assert "Confidence: clearly off, by" in text
    assert "within that range" not in text
    assert len(comparison.to_dict()["faults"]) == 1


def test_an_ece_within_the_noise_does_not_vouch_for_a_miscalibrated_model(compare):
    labels = np.r_[np.arange(500) < 165, np.arange(500) < 465]
    p = read_predictions(labels, np.repeat([0.2, 0.8], 500), from_logits=False)
    assert scores.ece(p) < noise_floor(p, 0)[2]
    assert "ECE of 0.00% does not show this" in " ".join(str(compare([Row("own", p, p)])).split())


@pytest.mark.parametrize(("factor", "word"), [(1.6, "extreme"), (0.6, "cautious")])
def test_a_wrong_slope_is_named(factor, word):
    p = true_model(0, 2000, 2)
    p = p.with_logits(factor * p.logits)
    line = LogisticRegression(C=1e9, tol=1e-8).fit(np.diff(p.logits), p.labels)
    (fault,) = clauses(p, None)
    assert f"too {word} (slope {line.coef_.item():.2f}," in fault


def test_one_class_of_many_is_named():
    p = true_model(0, 3000, 10)
    faults = clauses(p.with_logits(p.logits + np.eye(10)[7]), list("abcdefghij"))
    assert 'class "h" average' in faults[0]


def test_a_fault_in_a_later_output_has_that_outputs_names():
    p, outputs = true_model(0, 4000, 2), np.arange(4000) % 2
    origin = Origin((Part("a", 2), Part("b", 2)), np.arange(4000) // 2, outputs, 0 * outputs)
    p = Predictions(p.logits + np.outer(outputs, [0, 1]), p.labels, p.weights, origin=origin)
    (fault,) = clauses(p, ["no", "yes", "well", "ill"])
    assert 'of class "ill" in output "b" average' in fault


def test_a_bend_that_keeps_the_mean_and_the_slope_is_found_in_a_band():
    stated = np.repeat([0.2, 0.5, 0.8], 1000)
    labels = np.concatenate([np.arange(1000) < count for count in (150, 600, 750)])
    (fault,) = clauses(read_predictions(labels, stated, from_logits=False), None)
    assert "from 30% to 50% average 50%, against 60% observed" in fault


def test_copies_in_one_unit_are_no_more_evidence_than_one():
    def faults(shift, **changes):
        p = true_model(0, 300, 2, **changes)
        return clauses(p.with_logits(p.logits + np.array([0, shift])), None)

    found = [faults(shift) for shift in np.linspace(0, 1.5, 16)]
    assert found == [faults(shift, copies=10) for shift in np.linspace(0, 1.5, 16)]
    assert found[-1]
    assert not found[0]


def test_certain_predictions_are_flagged_only_if_they_are_wrong():
    stated = special.expit(np.repeat([-800, 800], 50))
    for labels, count in [(stated, 0), (stated[::-1], 1)]:
        p = read_predictions(labels, stated, from_logits=False)
        assert len(clauses(p, None)) == count


def drifting(rate, blocks, size, seed=0):
    """Days whose rates differ, in blocks of successive samples. The model says 28.6% on average."""
    rng, units = np.random.default_rng(seed), np.arange(blocks).repeat(size)
    odds = rng.normal(0, 0.6, blocks * size)
    true = expit(logit(rate) + odds + rng.normal(0, 0.5, blocks)[units])
    logits = np.column_stack([0 * odds, logit(0.27) + odds])
    return Predictions(
        logits, (rng.random(len(true)) < true).astype(int), np.ones(len(true)), units
    )


def opening(p, compare):
    text = " ".join(str(compare([Row("own", p, p)], final=True)).split())
    return text[text.index("Confidence:") : text.index("Measured on")], text


@pytest.mark.parametrize("rate", [0.115, 0.5])
def test_a_large_fault_is_clear_in_a_few_large_groups(compare, rate):
    lines, _ = opening(drifting(rate, 10, 800), compare)
    assert "clearly off, by" in lines
    assert "ship" not in lines


def test_groups_that_merely_differ_raise_few_alarms():
    alarms = [clauses(drifting(0.262, 10, 300, seed), None) for seed in range(60)]
    assert sum(map(bool, alarms)) <= 3


@pytest.mark.parametrize(
    "p", [drifting(0.115, 3, 800), drifting(0.2, 40, 1)], ids=["groups", "few"]
)
def test_a_test_without_power_says_that_it_cannot_tell(compare, p):
    lines, text = opening(p, compare)
    assert "too few samples to check it" in lines
    assert "no clear fault" not in text
    stated, observed = calibration_tests.main_event(p).means()
    assert calibration_tests.assess(p).size > abs(stated - observed)


@pytest.mark.parametrize(
    ("stated", "observed", "words", "step"),
    [
        (0.907, 0.9, "off by 0.7 points on average, which is too little to matter", "ship"),
        (0.012, 0.005, "by 0.7 points on average, which is enough to matter", "before you rely"),
        (0.9, 0.9, "no fault is clear, and on average it is off by at most 0.3 points", "ship"),
    ],
)
def test_the_size_of_a_fault_is_given_with_whether_it_matters(
    compare, stated, observed, words, step
):
    p = read_predictions(np.arange(40_000) < 40_000 * observed, np.full(40_000, stated), False)
    lines, _ = opening(p, compare)
    assert words in lines
    assert f"Next: {step}" in lines
