import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.predictions import Predictions

SCORES = [
    scores.error,
    scores.nll,
    scores.brier,
    scores.ece,
    scores.mce,
    scores.adaptive_ece,
    scores.classwise_ece,
]
quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


@st.composite
def predictions(draw):
    """Few distinct logits, so that confidences tie; whole weights, some of them zero."""
    n, k = draw(st.integers(1, 40)), draw(st.integers(2, 4))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    weights = np.append(1.0, rng.integers(0, 4, n - 1))
    return Predictions(rng.integers(0, 3, (n, k)).astype(float), rng.integers(0, k, n), weights)


def all_scores(p):
    return np.array([score(p) for score in SCORES])


def ece_by_loop(probabilities, outcomes, weights, num_bins):
    total = 0.0
    for b in range(num_bins):
        inside = (b / num_bins < probabilities) & (probabilities <= (b + 1) / num_bins)
        if inside.any():
            frequency = np.average(outcomes[inside], weights=weights[inside])
            mean = np.average(probabilities[inside], weights=weights[inside])
            total += weights[inside].sum() / weights.sum() * abs(frequency - mean)
    return total


@pytest.mark.parametrize("num_bins", [1, 4, 15])
def test_binned_scores_match_their_definitions(num_bins):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(5), 300)
    labels, weights = rng.integers(0, 5, 300), rng.uniform(0.1, 2, 300)
    p = read_predictions(labels, probabilities, from_logits=False, sample_weight=weights)
    top = ece_by_loop(probabilities.max(1), probabilities.argmax(1) == labels, weights, num_bins)
    each = [ece_by_loop(probabilities[:, c], labels == c, weights, num_bins) for c in range(5)]
    assert scores.ece(p, num_bins) == pytest.approx(top)
    assert scores.classwise_ece(p, num_bins) == pytest.approx(np.mean(each))


def test_error_is_weighted():
    p = read_predictions([0, 0], [0.2, 0.9], from_logits=False, sample_weight=[3, 1])
    assert scores.error(p) == 0.25


def test_adaptive_bins_hold_equal_counts():
    # The gaps are 1 - 0.65 and 0.85 - 0.5; equal-width bins would let them cancel.
    p = read_predictions([1, 1, 0, 1], [0.6, 0.7, 0.8, 0.9], from_logits=False)
    assert scores.adaptive_ece(p, 2) == pytest.approx(0.35)
    assert scores.ece(p, 2) == pytest.approx(0)


def test_adaptive_bins_do_not_split_equal_confidences_by_position():
    p = read_predictions([1] * 24 + [0] * 6, [0.8] * 30, from_logits=False)
    assert scores.adaptive_ece(p) == pytest.approx(0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("num_bins", [5, 10, 15, 100])
def test_a_value_on_an_edge_is_in_the_bin_that_it_closes(dtype, num_bins):
    edges = (np.arange(num_bins + 1) / num_bins).astype(dtype)
    p = read_predictions(np.zeros_like(edges), edges, from_logits=False)
    bins = scores.bin_indices(p.probabilities, num_bins)
    assert bins[:, 1].tolist() == [0, *range(num_bins)]
    assert bins[::-1, 0].tolist() == [0, *range(num_bins)]
    assert scores.bin_indices(edges[:-1] + 1e-6, num_bins).tolist() == list(range(num_bins))


def test_classwise_ece_of_a_thousand_classes():
    p = Predictions(np.zeros((50, 1000)), np.zeros(50, "int64"), np.ones(50))
    assert scores.classwise_ece(p) == pytest.approx((0.999 + 999 * 0.001) / 1000)


@quick
@given(predictions())
def test_whole_weights_equal_repeated_samples(p):
    repeated = p.take(np.repeat(np.arange(len(p)), p.weights.astype(int)))
    unweighted = Predictions(repeated.logits, repeated.labels, np.ones(len(repeated)))
    np.testing.assert_allclose(all_scores(p), all_scores(unweighted), atol=1e-12)


@quick
@given(predictions())
def test_order_and_the_unit_of_the_weights_do_not_matter(p):
    other = Predictions(p.logits[::-1], p.labels[::-1], p.weights[::-1] * 1e-3)
    np.testing.assert_allclose(all_scores(p), all_scores(other), atol=1e-12)


@quick
@given(predictions())
def test_ece_lies_between_the_overall_gap_and_the_largest(p):
    overall = abs(1 - scores.error(p) - np.average(p.confidences, weights=p.weights))
    assert overall - 1e-12 <= scores.ece(p) <= scores.mce(p) + 1e-12
    assert overall - 1e-12 <= scores.adaptive_ece(p) <= 1
