import numpy as np
import pytest
from scipy import stats
from sklearn.calibration import calibration_curve

from keras_pcs.report.compare.reliability import noise_floor, reliability_curve
from keras_pcs.scoring.arrays import read_predictions


@pytest.mark.parametrize("k", [2, 4])
def test_curve_matches_scikit_learn_and_wilson(make_rows, k):
    p = make_rows({"model": 1}, k=k)[0].raw
    outcomes = (p.labels, p.probabilities[:, 1]) if k == 2 else (p.correct, p.confidences)
    observed, predicted = calibration_curve(*outcomes, n_bins=10)
    curve = reliability_curve(p, 10)
    np.testing.assert_allclose([curve.observed, curve.predicted], [observed, predicted])
    bands = [
        stats.binomtest(round(share * n), round(n)).proportion_ci(method="wilson")
        for share, n in zip(observed, np.multiply(curve.shares, len(p)), strict=True)
    ]
    np.testing.assert_allclose(np.column_stack([curve.low, curve.high]), bands, atol=1e-6)


def test_a_band_rests_on_the_effective_number_of_samples():
    # (Σw)² / Σw² = 6² / 12 = 3, and two thirds of the weight is positive.
    p = read_predictions([1, 1, 0, 0], [0.5] * 4, from_logits=False, sample_weight=[3, 1, 1, 1])
    curve = reliability_curve(p)
    expected = stats.binomtest(2, 3).proportion_ci(method="wilson")
    assert (*curve.low, *curve.high) == pytest.approx(expected)


@pytest.mark.parametrize(("n", "least", "most"), [(30, 1, 1), (200, 3, 5), (20_000, 20, 20)])
def test_a_diagram_has_as_many_bins_as_the_samples_can_fill(make_rows, n, least, most):
    shares = reliability_curve(make_rows({"model": 0}, n=n, k=2)[0].calibrated).shares
    assert least <= len(shares) <= most
    assert round(min(shares) * n) >= min(n, 40)


def test_noise_floor_of_one_confidence_is_half_normal():
    weights = np.tile([0.0, 1.0, 3.0], 1000)
    p = read_predictions([0] * 3000, [0.77] * 3000, from_logits=False, sample_weight=weights)
    ece = stats.halfnorm(scale=np.sqrt(0.77 * 0.23) * np.linalg.norm(weights) / weights.sum())
    mean, low, high = noise_floor(p, 0)
    assert (mean, high) == pytest.approx((ece.mean(), ece.ppf(0.975)), rel=0.08)
    assert 0 <= low < ece.ppf(0.05)
