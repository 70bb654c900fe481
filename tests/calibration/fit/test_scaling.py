import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from keras_pcs import fit_calibration
from keras_pcs.calibration.fit.scaling import METHODS, fit_scaling
from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.predictions import Predictions


def miscalibrated(n, k, *, temperature=2.0, bias=0.0, seed=0):
    """Predictions whose labels were drawn from `logits / temperature + bias`."""
    rng = np.random.default_rng(seed)
    true_logits = 2 * rng.normal(size=(n, k))
    labels = (true_logits + rng.gumbel(size=(n, k))).argmax(axis=1)
    return Predictions((true_logits - bias) * temperature, labels, np.ones(n))


def class_weighted(n):
    """The best sigmoid under balanced class weights, on data with 1% positives."""
    labels = np.arange(n) < n // 100
    x = np.random.default_rng(0).normal(size=n) + 2 * labels
    return read_predictions(labels, 2 * x - 2, from_logits=True)


def test_the_temperature_makes_confidence_equal_accuracy():
    logits, labels = np.array([[2.0, 0.0]] * 4), [0, 0, 0, 1]
    for calibration in (
        fit_calibration(labels, logits, from_logits=True),
        fit_calibration(labels, softmax(logits, axis=1)),
        fit_calibration([0, 1], logits[:2], from_logits=True, sample_weight=[3, 1]),
    ):
        assert calibration.temperature == pytest.approx(2 / np.log(3))  # 1.8205
        assert calibration.bias is None


@pytest.mark.parametrize(
    ("method", "label", "bound"),
    [
        ("temperature", 1, 100),
        ("temperature_and_bias", 1, 100),
        ("auto", 1, 100),
        ("grid", 1, 10),
        ("grid", 0, 0.1),
    ],
)
def test_only_the_public_fit_warns_at_a_bound(method, label, bound):
    with pytest.warns(UserWarning, match="reached its bound") as caught:
        calibration = fit_calibration([label], [[1, 0]], method=method, from_logits=True)
    assert caught[0].filename == __file__
    assert calibration.temperature == bound
    assert fit_scaling(read_predictions([label], [[1, 0]], from_logits=True), method) == calibration


@pytest.mark.parametrize("method", METHODS)
def test_uniform_predictions_keep_a_temperature_of_one(method):
    assert fit_calibration([0, 1, 1], [0.5] * 3, method=method).temperature == 1


@pytest.mark.parametrize("temperature", [0.05, 1, 30])
def test_a_known_temperature_and_bias_are_recovered(temperature):
    bias = np.array([0, 1.5, -1])
    p = miscalibrated(10_000, 3, temperature=temperature, bias=bias)
    calibration = fit_scaling(p, "auto")
    assert calibration.temperature == pytest.approx(temperature, rel=0.05)
    np.testing.assert_allclose(calibration.bias, bias, atol=0.15)
    assert calibration.bias[0] == 0


def test_for_two_classes_the_bias_fit_is_logistic_regression():
    p = miscalibrated(5000, 2, bias=np.array([0, 1]))
    z = p.logits[:, 1:] - p.logits[:, :1]
    reference = LogisticRegression(C=1e12, tol=1e-8).fit(z, p.labels)
    calibration = fit_scaling(p, "temperature_and_bias")
    assert 1 / calibration.temperature == pytest.approx(reference.coef_[0, 0], rel=1e-3)
    assert calibration.bias[1] == pytest.approx(reference.intercept_[0], abs=1e-3)


def test_the_grid_takes_the_tenth_of_least_ece():
    logits = [[2, 0]] * 4
    assert fit_calibration([0, 0, 0, 1], logits, method="grid", from_logits=True).temperature == 1.8


@pytest.mark.parametrize("n", [1000, 10_000])
def test_auto_undoes_class_weights(n):
    p = class_weighted(n)
    positive_rate = {
        method: rescale(p, fit_scaling(p, method)).probabilities[:, 1].mean()
        for method in ("temperature", "auto")
    }
    assert positive_rate["temperature"] > 0.1
    assert positive_rate["auto"] == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize(("n", "k"), [(50, 2), (500, 10), (200, 50)])
def test_auto_takes_no_bias_on_data_that_need_none(n, k):
    for seed in range(20):
        p = miscalibrated(n, k, seed=seed)
        assert fit_scaling(p, "auto") == fit_scaling(p, "temperature")


def test_a_few_heavy_samples_are_not_evidence_for_a_bias():
    p = miscalibrated(2000, 4)
    weights = np.where(np.arange(2000) < 30, 1000.0, 1.0)
    assert fit_scaling(Predictions(p.logits, p.labels, weights), "auto").bias is None


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("shift", [0, 2])
def test_the_unit_of_the_weights_does_not_matter(shift, unit):
    p = miscalibrated(500, 3, bias=np.array([0, shift, 0]))
    expected = fit_scaling(p, "auto")
    scaled = fit_scaling(Predictions(p.logits, p.labels, p.weights * unit), "auto")
    assert (scaled.bias is None) == (shift == 0)
    np.testing.assert_allclose(rescale(p, scaled).logits, rescale(p, expected).logits, atol=1e-3)


@pytest.mark.parametrize("method", ["temperature_and_bias", "auto", "matrix"])
@pytest.mark.parametrize("absent", [0, 3])
def test_an_absent_class_keeps_its_probability(absent, method):
    p = miscalibrated(3000, 4, bias=np.array([0, 1, -1, 0]))
    p = p.take(p.labels != absent)
    with pytest.warns(UserWarning, match=f"no sample of class {absent}"):
        calibration = fit_calibration(p.labels, p.logits, method=method, from_logits=True)
    assert calibration.temperature == pytest.approx(2, rel=0.1)
    assert calibration.bias[1] - calibration.bias[2] == pytest.approx(2, abs=0.3)
    before = rescale(p, Calibration(calibration.temperature)).probabilities[:, absent].mean()
    assert rescale(p, calibration).probabilities[:, absent].mean() == pytest.approx(before, 0.05)


def test_classes_that_a_small_sample_misses_by_chance_give_no_warning():
    p = miscalibrated(100, 200)
    assert fit_calibration(p.labels, p.logits, from_logits=True).temperature == pytest.approx(
        2, 0.2
    )


@pytest.mark.parametrize("method", ["temperature", "temperature_and_bias", "auto", "matrix"])
def test_logits_that_are_a_thousand_times_too_large(method):
    p = miscalibrated(3000, 4, temperature=1000)
    calibration = fit_calibration(p.labels, p.logits, method=method, from_logits=True)
    assert calibration.temperature == pytest.approx(1000, rel=0.06)


@pytest.mark.parametrize("method", ["temperature", "auto", "matrix"])
def test_a_few_labels_of_probability_zero_do_not_flatten_the_rest(method):
    p = miscalibrated(3000, 4, temperature=1)
    given = p.probabilities.copy()
    given[np.arange(30), p.labels[:30]] = 0
    calibration = fit_calibration(p.labels, given / given.sum(1, keepdims=True), method=method)
    assert scores.nll(rescale(p, calibration)) < 1.01 * scores.nll(p)


def test_probabilities_a_little_above_one_are_accepted_and_a_refusal_shows_its_cause():
    labels, given = [0, 1, 0, 1], np.array([[1, 0], [0, 1], [0.4, 0.6], [0.3, 0.7]])
    shifted = fit_calibration(labels, (given + 1e-5).astype("float32"))
    assert shifted.temperature == pytest.approx(fit_calibration(labels, given).temperature, 0.01)
    with pytest.raises(ValueError, match=r"to 1\.0002\b"):
        fit_calibration(labels, given + 2e-4)


@pytest.mark.parametrize("method", ["temperature", "temperature_and_bias"])
def test_a_masked_class_changes_nothing(method):
    p = miscalibrated(300, 3)
    masked = Predictions(np.hstack([p.logits, np.full((300, 1), -1e9)]), p.labels, p.weights)
    expected = fit_scaling(p, method).temperature
    assert fit_scaling(masked, method).temperature == pytest.approx(expected, rel=1e-3)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    st.integers(1, 60),
    st.integers(2, 6),
    st.sampled_from([1e-3, 0.3, 1, 5, 1e3]),
    st.integers(0, 1000),
)
def test_each_richer_fit_is_at_least_as_likely(n, k, temperature, seed):
    p = miscalibrated(n, k, temperature=temperature, seed=seed)
    fits = [fit_scaling(p, method) for method in (None, "temperature", "temperature_and_bias")]
    losses = [scores.nll(rescale(p, fit)) for fit in fits]
    assert (np.diff(losses) <= 1e-9).all()
    assert all(fit.temperature >= 0.01 for fit in fits)
    assert scores.error(rescale(p, fits[1])) == scores.error(p)


def test_rescale_divides_and_then_shifts():
    p = read_predictions([0], [[2, 4]], from_logits=True)
    assert rescale(p, Calibration(2, np.array([1, 4]))).logits.tolist() == [[1, 5]]
    assert p.logits.tolist() == [[2, 4]]
    assert rescale(p, fit_scaling(p, None)) is p
    with pytest.raises(ValueError, match="bias for 3 classes"):
        rescale(p, Calibration(2, np.zeros(3)))


def test_calibrations_compare_by_value():
    assert Calibration(2, [1, 3]) == Calibration(2.0, np.array([0, 2]))
    assert len({Calibration(2), Calibration(2.0), Calibration(2, [0, 1])}) == 2


@pytest.mark.parametrize(
    "arguments", [{"temperature": 0}, {"temperature": np.nan}, {"bias": [1]}, {"bias": [0, np.inf]}]
)
def test_an_impossible_calibration_is_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        Calibration(**arguments)


def test_an_unknown_method_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'platt'.*'temperature_and_bias'"):
        fit_calibration([0, 1], [0.3, 0.6], method="platt")
