import keras
import numpy as np
import pytest
from scipy.special import softmax

from keras_pcs import metrics

LOGITS = np.array([[2, 0, -1], [0.5, 0.2, 0.1], [-1, 3, 0], [0, 0.3, 2.5], [1, 1.2, 0], [4, 0, 0]])
LABELS = np.array([0, 1, 1, 0, 0, 0])
BINNED = [
    metrics.expected_calibration_error,
    metrics.maximum_calibration_error,
    metrics.adaptive_calibration_error,
    metrics.classwise_calibration_error,
]
FUNCTIONS = [*BINNED, metrics.negative_log_likelihood, metrics.brier_score]


# The first four are from the code of the paper's authors.
@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (metrics.negative_log_likelihood, 0.84659),
        (metrics.brier_score, 0.49579),
        (metrics.expected_calibration_error, 0.27794),
        (metrics.maximum_calibration_error, 0.47171),
        (metrics.classwise_calibration_error, 0.27700),
    ],
)
def test_reference_values(metric, expected):
    assert metric(LABELS, LOGITS, from_logits=True) == pytest.approx(expected, abs=1e-5)
    assert metric(LABELS, softmax(LOGITS, axis=1)) == pytest.approx(expected, abs=1e-5)


def test_a_confidence_of_one_is_in_the_last_bin():
    ece = metrics.expected_calibration_error([0, 1], [[0.95, 0.05], [1, 0]])
    assert ece == pytest.approx(0.475)


def test_a_sigmoids_confidence_is_that_of_the_predicted_class():
    assert metrics.expected_calibration_error([0, 0], [0.25, 0.75]) == pytest.approx(0.25)


def test_logits_must_be_declared():
    ece = metrics.expected_calibration_error([1], [[-1, 1]], from_logits=True)
    assert ece == pytest.approx(0.1192, abs=1e-4)
    with pytest.raises(ValueError, match="from_logits"):
        metrics.expected_calibration_error([1], [[-1, 1]])


def test_classwise_ece_of_a_sigmoid_is_binary_ece():
    ece = metrics.classwise_calibration_error([0, 0], [0.25, 0.75])
    assert ece == pytest.approx((0.25 + 0.75) / 2)


def test_brier_score_of_a_sigmoid_counts_both_classes():
    assert metrics.brier_score([1, 0], [0.9, 0.3]) == pytest.approx(2 * (0.01 + 0.09) / 2)


@pytest.mark.parametrize("metric", FUNCTIONS)
@pytest.mark.parametrize("convert", [np.ndarray.tolist, np.asarray, keras.ops.convert_to_tensor])
def test_every_form_of_input_gives_the_same_figure(metric, convert):
    expected = metric(LABELS, LOGITS, from_logits=True)
    for labels in (LABELS, LABELS[:, None], np.eye(3)[LABELS]):
        value = metric(convert(labels), convert(LOGITS), from_logits=True)
        assert type(value) is float
        assert value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("metric", FUNCTIONS)
def test_a_weight_of_zero_leaves_a_sample_out(metric):
    weighted = metric(LABELS, LOGITS, from_logits=True, sample_weight=[1, 1, 1, 0, 0, 0])
    assert weighted == pytest.approx(metric(LABELS[:3], LOGITS[:3], from_logits=True))


@pytest.mark.parametrize("metric", BINNED)
def test_one_bin_compares_the_means(metric):
    assert metric([1, 1, 0], [0.6, 0.7, 0.9], num_bins=1) == pytest.approx(0.2 / 3)


@pytest.mark.parametrize("metric", BINNED)
@pytest.mark.parametrize("num_bins", [0, 2.5, True])
def test_a_bad_number_of_bins_is_refused(metric, num_bins):
    with pytest.raises(ValueError, match="num_bins"):
        metric([1], [0.5], num_bins=num_bins)
