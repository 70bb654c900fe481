"""Soft labels are distributions, counts are counts, and an ignored class is in no mean."""

import keras
import numpy as np
import pytest
from scipy.special import expit, logit, softmax, xlogy

import keras_pcs
from keras_pcs import fit_calibration, metrics
from keras_pcs.report.compare import confusion
from keras_pcs.scoring import labels
from keras_pcs.scoring.arrays import read_predictions
from tests import toys

RNG = np.random.default_rng(0)
LOGITS = 1.5 * RNG.normal(size=(2000, 4))
TRUTH = softmax(LOGITS, axis=1)
VOTES = RNG.multinomial(10, TRUTH)
SCORES = [getattr(metrics, name) for name in metrics.__all__[1:]]


def spelled_out(votes, outputs):
    rows, classes = np.nonzero(votes)
    return classes.repeat(votes[rows, classes]), outputs[rows.repeat(votes[rows, classes])]


@pytest.mark.parametrize("score", SCORES)
def test_shares_score_as_their_votes_do(score):
    stated = softmax(2 * LOGITS, axis=1)
    assert score(VOTES / 10, stated) == pytest.approx(score(*spelled_out(VOTES, stated)))
    two = np.column_stack([10 - VOTES[:, 0], VOTES[:, 0]])
    assert score(two[:, 1] / 10, stated[:, 0]) == pytest.approx(
        score(*spelled_out(two, stated[:, 0]))
    )


def test_the_streaming_ece_reads_shares_too():
    for y, stated in [
        (VOTES / 10, softmax(2 * LOGITS, axis=1)),
        (VOTES[:, 0] / 10, TRUTH[:, 0] ** 2),
    ]:
        expected = metrics.expected_calibration_error(y, stated)
        assert float(metrics.ExpectedCalibrationError()(y, stated)) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("method", ["temperature", "matrix"])
@pytest.mark.parametrize(
    ("y", "stated"),
    [
        (VOTES / 10, TRUTH),
        (TRUTH, TRUTH),
        (VOTES[:, 0] / 10, TRUTH[:, 0]),
        (RNG.binomial(5, expit(LOGITS)) / 5, expit(LOGITS)),
        ((VOTES / 10).reshape(100, 20, 4), TRUTH.reshape(100, 20, 4)),
    ],
    ids=["votes", "a teacher", "one sigmoid", "several labels", "tokens"],
)
def test_a_calibrated_model_stays_as_it_is_under_soft_labels(y, stated, method):
    assert np.abs(fit_calibration(y, stated, method=method).apply(stated) - stated).mean() < 0.01


def test_label_smoothing_does_not_make_a_fit_unsure():
    hard = np.eye(4)[RNG.multinomial(1, TRUTH).argmax(axis=1)]
    for y, stated in [(hard, TRUTH), (hard[:, 0], TRUTH[:, 0])]:
        even = 1 / 4 if y.ndim > 1 else 1 / 2
        assert fit_calibration(0.9 * y + 0.1 * even, stated) == fit_calibration(y, stated)


def test_very_many_shares_are_sampled_without_bias(monkeypatch):
    monkeypatch.setattr(labels, "_MOST_LOGITS", 1)
    assert len(read_predictions(TRUTH, TRUTH, False)) == 2 * len(TRUTH)
    entropy = -xlogy(TRUTH, TRUTH).sum(axis=1).mean()
    assert metrics.negative_log_likelihood(TRUTH, TRUTH) == pytest.approx(entropy, rel=0.01)


def cells():
    """Twelve cells, and a model that was trained with balanced class weights."""
    rng = np.random.default_rng(1)
    x, sizes = np.linspace(-1, 1, 12), rng.integers(500, 5000, 12)
    return x[:, None], rng.binomial(sizes, expit(x - 2.1)), sizes


@pytest.mark.parametrize("form", ["a row for each label", "a share for each cell"])
def test_a_table_of_counts_calibrates_as_its_copied_rows_do(form):
    x, events, sizes = cells()
    data = x, events / sizes, sizes
    if form == "a row for each label":
        data = np.vstack([x, x]), np.repeat([1, 0], 12), np.r_[events, sizes - events]
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, "sigmoid")])
    model.set_weights([np.ones((1, 1)), np.zeros(1)])
    fitted = fit_calibration(data[1], expit(data[0]), sample_weight=data[2], method="matrix")
    for stated in (fitted.apply(expit(x)), keras_pcs.calibrate(model, data).predict_on_batch(x)):
        mean = np.average(stated[:, 0], weights=sizes)
        assert mean == pytest.approx(events.sum() / sizes.sum(), abs=1e-3)


def test_whole_weights_of_a_survey_add_no_evidence():
    x, y = toys.problem(300, 0)
    weights = np.random.default_rng(0).integers(500, 5000, 300)
    stated = softmax(2 * x[:, :3], axis=1)
    for rows in (np.arange(300), np.arange(300) % 10):
        fits = (
            fit_calibration(y, stated[rows], sample_weight=w, method="matrix").apply(stated)
            for w in (weights, weights / 7.3)
        )
        np.testing.assert_allclose(*fits, atol=1e-4)


@pytest.mark.parametrize("shape", [(2000,), (100, 20)], ids=["samples", "tokens"])
def test_an_ignored_class_is_in_no_mean(shape):
    y, stated = RNG.multinomial(1, TRUTH).argmax(axis=1), softmax(2 * LOGITS, axis=1)
    each = [metrics.classwise_calibration_error(y[y > 0] == k, stated[y > 0, k]) for k in (1, 2, 3)]
    y, stated = y.reshape(shape), stated.reshape(*shape, 4)
    found = metrics.classwise_calibration_error(y, stated, ignore_label=0)
    assert found == pytest.approx(np.mean(each))
    f1, _ = confusion.overlaps(read_predictions(y, stated, False, ignore_label=0))
    assert np.isnan(f1).tolist() == [True, False, False, False]


def test_a_calibration_knows_its_axis():
    y = RNG.multinomial(1, TRUTH).argmax(axis=1).reshape(125, 4, 4)
    last = 3 * LOGITS.reshape(125, 4, 4, 4)
    first = np.moveaxis(last, -1, 1)
    expected = fit_calibration(y, last, from_logits=True).apply(last, from_logits=True)
    found = fit_calibration(y, first, from_logits=True, axis=1).apply(first, from_logits=True)
    np.testing.assert_allclose(np.moveaxis(found, 1, -1), expected)

    stated = TRUTH[:, 0].reshape(y.shape)
    fitted = fit_calibration(y == 0, 2 * logit(stated), from_logits=True, axis=None)
    assert np.abs(fitted.apply(2 * logit(stated), from_logits=True) - stated).mean() < 0.02
