import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_pcs import Calibration, fit_calibration
from keras_pcs.calibration.calibrators import calibrator_for
from keras_pcs.calibration.fit.evidence import effective_weights
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import rescale
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

AUTO = calibrator_for("auto")
MIXING = np.random.default_rng(0).normal(size=(5, 5)) / 8
TRUTHS = {
    "bias": Calibration(2, [0, 1, -1, 0.5, 0]),
    "matrix": Calibration(2, matrix=MIXING),
    "bend": Calibration(2, bend=(1, 0.3, 0.3)),
    "floor": Calibration(0.5, floor=0.05),
}


def drawn(n, truth, *, k=5, seed=0):
    """Predictions whose labels were drawn after the calibration `truth`."""
    rng = np.random.default_rng(seed)
    p = Predictions(4 * rng.normal(size=(n, k)), np.zeros(n, int), np.ones(n))
    labels = (rescale(p, truth).logits + rng.gumbel(size=(n, k))).argmax(axis=1)
    return Predictions(p.logits, labels, p.weights)


def true_nll(calibration, truth, k=5):
    p = drawn(3000, truth, k=k, seed=999)
    terms = rescale(p, truth).probabilities * rescale(p, calibration).log_probabilities
    return -terms.sum(axis=1).mean()


@pytest.mark.parametrize("part", TRUTHS)
def test_each_part_is_learned_where_it_is_needed(part):
    truth = TRUTHS[part]
    p = drawn(4000, truth)
    fitted = fit_calibration(p.labels, p.logits, method="matrix", from_logits=True)
    best, plain = true_nll(truth, truth), true_nll(fit_scaling(p, "temperature"), truth)
    assert np.any(getattr(fitted, part))
    assert true_nll(fitted, truth) - best < (plain - best) / 4


@pytest.mark.parametrize("k", [2, 10])
def test_a_model_that_needs_only_a_temperature_loses_almost_nothing(k):
    truth, costs, with_layers = Calibration(2), [], 0
    for seed in range(30):
        p = drawn(1000, truth, k=k, seed=seed)
        fitted = AUTO.fit(p)
        costs.append(true_nll(fitted, truth, k) / true_nll(fit_scaling(p, "temperature"), truth, k))
        with_layers += bool(fitted.bend or fitted.floor)
    assert np.mean(costs) < 1.001
    assert with_layers <= 4


@pytest.mark.parametrize("part", ["matrix", "bend", "floor"])
def test_the_restricted_fits_keep_to_their_parts(part):
    p = drawn(2000, TRUTHS[part])
    in_head = calibrator_for("auto", in_head=True).fit(p)
    assert (in_head.bend, in_head.floor) == (None, 0)
    quick = fit_scaling(p, "auto")
    assert quick == Calibration(quick.temperature, quick.bias) == fit_scaling(p, "matrix")


@pytest.mark.parametrize("part", TRUTHS)
def test_auto_is_the_same_best_method_with_or_without_a_model(part):
    p = drawn(4000, TRUTHS[part])
    auto, matrix = (
        fit_calibration(p.labels, p.logits, method=method, from_logits=True)
        for method in ("auto", "matrix")
    )
    assert auto == matrix == AUTO.fit(p)
    assert np.any(getattr(auto, part))


def test_copies_count_as_one_unit_and_unrelated_rows_as_many():
    truth = Calibration(2)
    single = drawn(200, truth)
    units = np.arange(2000) // 10
    copies = single.take(units)
    grouped = Predictions(copies.logits, copies.labels, copies.weights, units)
    assert true_nll(AUTO.fit(grouped), truth) == pytest.approx(
        true_nll(AUTO.fit(single), truth), 1e-3
    )
    assert true_nll(AUTO.fit(copies), truth) > 1.02 * true_nll(AUTO.fit(grouped), truth)
    loose = drawn(2000, truth)
    assert (
        effective_weights(Predictions(loose.logits, loose.labels, loose.weights, units)).sum()
        > 1700
    )


def test_cross_fitted_rows_do_not_depend_on_their_own_unit():
    p = drawn(600, TRUTHS["matrix"])
    units = np.arange(600) // 3
    weights = np.where(units == 0, 5.0, 1.0)
    fitted, first = AUTO.cross_fit(Predictions(p.logits, p.labels, p.weights, units))
    _, second = AUTO.cross_fit(Predictions(p.logits, p.labels, weights, units))
    np.testing.assert_array_equal(first.logits[:3], second.logits[:3])
    assert not np.allclose(first.logits, second.logits)
    assert scores.nll(rescale(p, fitted)) < scores.nll(first) < scores.nll(p)


def test_a_masked_class_stays_impossible():
    p = drawn(2000, TRUTHS["floor"])
    logits = p.logits.copy()
    masked = (p.labels != 0) & (np.arange(2000) % 4 == 0)
    logits[masked, 0] = -1e9
    p = p.with_logits(logits)
    calibrated = rescale(p, AUTO.fit(p))
    assert calibrated.probabilities[masked, 0].max() == 0
    assert scores.nll(calibrated) <= scores.nll(rescale(p, fit_scaling(p, "temperature")))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.integers(1, 80), st.integers(2, 6), st.sampled_from([1e-3, 0.3, 1, 30, 1e4]), st.booleans()
)
def test_tiny_and_extreme_data_give_finite_predictions(n, k, size, weighted):
    p = drawn(n, Calibration(2, np.arange(k)), k=k, seed=n)
    weights = np.arange(1.0, n + 1) % 3 if weighted else p.weights
    _, honest = AUTO.cross_fit(Predictions(p.logits * size, p.labels, weights))
    assert np.isfinite(honest.logits).all()


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match=r"'platt'.*'matrix'"):
        calibrator_for("platt")


def test_a_bend_and_a_floor_are_learned_from_a_summary_of_many_classes():
    truth = Calibration(1.2, bend=(1, 0.2, 0.1), floor=0.05)
    p = drawn(3000, truth, k=200)
    best, plain = (true_nll(c, truth, 200) for c in (truth, fit_scaling(p, "temperature")))
    assert true_nll(AUTO.fit(p), truth, 200) - best < (plain - best) / 10


def test_a_large_bias_is_not_mistaken_for_confident_mistakes():
    truth = Calibration(4, [0, -3])
    p = drawn(1500, truth, k=2)
    fitted = AUTO.fit(p)
    assert not fitted.floor
    assert true_nll(fitted, truth, 2) < 1.002 * true_nll(fit_scaling(p, "auto"), truth, 2)
