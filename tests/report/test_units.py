from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from keras_pcs.report.compare.intervals import Bootstrap, standard_error
from keras_pcs.report.compare.reliability import noise_floor, reliability_curve
from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring import scores


def copied(rows, copies):
    indices = np.tile(np.arange(len(rows[0].raw)), copies)
    return [
        Row(r.name, *(replace(p.take(indices), units=7 * indices) for p in (r.raw, r.calibrated)))
        for r in rows
    ]


def brier(_, p):
    return scores.brier(p)


@pytest.mark.parametrize("objective", [None, brier])
def test_copies_in_a_unit_change_no_interval(make_rows, objective):
    rows = make_rows({"before": 1, "blend": 0.5}, n=40, weighted=True)
    once, tenfold = (Bootstrap(r, objective, 0).differences(1, 0) for r in (rows, copied(rows, 10)))
    np.testing.assert_allclose([*tenfold.values()], [*once.values()], atol=1e-9)


def test_four_groups_are_too_few_however_many_samples_they_hold(make_rows, compare):
    comparison = compare(copied(make_rows({"before": 9, "blend": 0}, n=4), 50))
    assert "200 samples in 4 groups, 3 classes" in str(comparison)
    assert comparison.outcome == "undecided"
    assert "may be anything" in comparison.verdict


def test_the_noise_floor_follows_how_alike_a_units_samples_are(make_rows):
    rows = make_rows({"model": 0}, n=400)
    p, copies = rows[0].calibrated, copied(rows, 10)[0].calibrated
    unrelated = replace(p, units=np.arange(400) // 10)
    for grouped in (copies, unrelated):
        assert noise_floor(grouped, 0) == pytest.approx(noise_floor(p, 0), rel=0.15)
    assert reliability_curve(copies).low == pytest.approx(reliability_curve(p).low)


@pytest.mark.parametrize("copies", [1, 5])
def test_standard_error_is_that_of_the_units_paired_losses(make_rows, copies):
    rows = make_rows({"before": 1, "blend": 0.5}, n=300)
    a, b = (r.calibrated.log_probabilities[np.arange(300), r.raw.labels] for r in rows)
    pair = copied(rows, copies)
    assert standard_error(*pair, None, 0) == pytest.approx(stats.sem(a - b))
    resampled = standard_error(*pair, lambda _, p: scores.nll(p), 0)
    assert resampled == pytest.approx(stats.sem(a - b), rel=0.15)


def test_standard_error_is_zero_where_there_is_none(make_rows):
    noises = {"before": 1, "blend": 0.5}
    assert standard_error(*copied(make_rows(noises, n=1), 9), None, 0) == 0
    assert standard_error(*make_rows(noises, n=20), lambda *_: np.nan, 0) == 0
