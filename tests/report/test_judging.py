import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from keras_pcs.report.compare.intervals import Interval
from keras_pcs.report.compare.outcome import Judgement
from keras_pcs.report.compare.rows import Row
from keras_pcs.report.text.closing import verdict
from keras_pcs.scoring.predictions import Predictions


@pytest.mark.parametrize(
    ("low", "high", "result", "independent", "expected", "words"),
    [
        (-0.3, -0.1, "blend", True, "better", "is better than scaling on the holdout."),
        (0.1, 0.3, "blend", True, "worse", "is worse than scaling on the holdout."),
        (-0.019, 0.019, "blend", True, "same", "is no better than scaling on the holdout."),
        (-0.021, 0.019, "blend", True, "undecided", "too few samples to tell whether the result"),
        (-0.019, 0.021, "blend", True, "undecided", "too few samples to tell whether the result"),
        (-0.3, -0.1, "blend", False, "undecided", "only fresh data can show a gain over scaling"),
        (-0.01, 0.01, "blend", False, "undecided", "only fresh data can show a gain over scaling"),
        (0.1, 0.3, "blend", False, "worse", "is worse than scaling on the holdout."),
        (-0.019, 0.5, "own", True, "same", "is no better than scaling on the holdout: it is your"),
        (-0.021, 0.5, "own", True, "undecided", 'too few samples to tell whether "blend" would'),
        (0.1, 0.3, "own", False, "undecided", "only fresh data can show what could be gained."),
    ],
)
@pytest.mark.parametrize("baseline", [2.0, -2.0])
def test_outcome_and_its_words(low, high, result, independent, expected, words, baseline):
    changes = {"average": Interval(1, 0.5, 1.5), "blend": Interval((low + high) / 2, low, high)}
    differences = {name: {"objective": change} for name, change in changes.items()}
    judgement = Judgement(result, differences, [], "NLL", baseline, independent)
    assert judgement.outcome == expected
    assert words in verdict(judgement, "scaling", "the holdout")


def test_an_undecided_verdict_gives_the_change_in_percent(make_rows, compare):
    comparison = compare(make_rows({"before": 0.5, "blend": 0.4}, n=100))
    change = comparison.to_dict()["differences"]["blend"]["nll"]
    expected = [100 * x / comparison.rows["before"]["calibrated_nll"] for x in change.values()]
    found = re.findall(r"([\d.]+)% (lower|higher)", comparison.verdict)
    stated = [float(size) * (-1 if way == "lower" else 1) for size, way in found]
    assert comparison.outcome == "undecided"
    assert stated == pytest.approx(expected, abs=0.05)


def test_a_choice_stretches_each_interval_by_its_share_of_the_level(make_rows, compare):
    own, average, blend = make_rows({"before": 1, "average": 0.8, "blend": 0.5})
    rows = [own, average, replace(blend, tried=50)]
    plain, chosen = compare(rows), compare(rows, chosen_here=True)
    for name, stretch in [("average", 1), ("blend", stats.norm.isf(0.05 / 100) / 1.959964)]:
        a, b = (
            np.array([*c.to_dict()["differences"][name]["nll"].values()]) for c in (plain, chosen)
        )
        assert b == pytest.approx(a[0] + stretch * (a - a[0]))
    assert (str(plain).count("widened"), str(chosen).count("widened")) == (0, 2)


def test_the_best_of_very_many_needs_a_larger_lead_to_beat_the_result(make_rows, compare):
    own, average, blend = make_rows({"before": 3, "average": 0, "blend": 1})
    rows = [own, replace(average, tried=10**30), blend]
    assert "clearly beats" in compare(rows).verdict
    assert "clearly beats" not in compare(rows, chosen_here=True).verdict


def equally_good_rows(seed, *, size, copies, grouped):
    """Seven models that see the truth through equal noise, on `copies` near copies of samples."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(size, 3))
    units = np.repeat(np.arange(size), copies)
    labels = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)[units]
    rows = []
    for name in "abcdefg":
        logits = (truth + 0.5 * rng.normal(size=truth.shape))[units]
        logits += 0.02 * rng.normal(size=logits.shape)
        p = Predictions(logits, labels, np.ones(len(units)), units if grouped else None)
        rows.append(Row(name, p, p))
    return rows


def count_claims(compare, runs, chosen_here, **data):
    claims = 0
    for seed in range(runs):
        rows = equally_good_rows(seed, **data)
        fits = [r.raw.log_probabilities[np.arange(len(r.raw)), r.raw.labels].sum() for r in rows]
        best = 1 + int(np.argmax(fits[1:]))
        claims += compare(rows, result=best, chosen_here=chosen_here, seed=seed).outcome == "better"
    return claims


def test_the_best_of_six_equal_rows_is_called_better_in_at_most_one_run_of_20(compare):
    data = {"size": 500, "copies": 1, "grouped": False}
    assert count_claims(compare, 60, True, **data) <= 3 < count_claims(compare, 60, False, **data)


def test_near_copies_in_units_are_called_better_in_at_most_one_run_of_20(compare):
    data = {"size": 200, "copies": 10}
    assert count_claims(compare, 40, True, grouped=True, **data) <= 2
    # Taken as independent, they pass that allowance in a quarter of the runs.
    assert count_claims(compare, 10, True, grouped=False, **data) > 2
