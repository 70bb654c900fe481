import numpy as np
import pytest
from scipy import optimize, special, stats

from keras_pcs.report.compare import resampling
from keras_pcs.report.compare.intervals import Bootstrap
from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions


def rows_of(labels, *logits):
    models = [Predictions(z, labels, np.ones(len(labels))) for z in logits]
    return [Row(str(index), p, p) for index, p in enumerate(models)]


def equally_good_models(kind, rng):
    """Returns a population's true logits, and two models with the same expected NLL."""
    if kind == "noise":
        truth = 2 * rng.normal(size=(20_000, 10))
        return truth, *(truth + 0.5 * rng.normal(size=truth.shape) for _ in range(2))
    mean, deviation = (-5, 1) if kind == "rare" else (0, 12)
    truth = np.column_stack([np.zeros(20_000), rng.normal(mean, deviation, 20_000)])

    def distort(t):
        return truth + np.array([0, t]) if kind == "rare" else truth * np.exp(-t)

    def loss(t):
        return -(special.softmax(truth, 1) * special.log_softmax(distort(t), 1)).sum()

    # The second model is the bolder: it gains a little on most samples and loses much on a few.
    return truth, distort(0.7), distort(optimize.brentq(lambda t: loss(t) - loss(0.7), -4, 0))


@pytest.mark.parametrize(("kind", "plain_at_least"), [("noise", 0), ("rare", 20), ("sharp", 10)])
def test_noise_is_called_a_gain_in_at_most_one_run_of_20(compare, kind, plain_at_least):
    rng = np.random.default_rng(0)
    truth, first, second = equally_good_models(kind, rng)
    claims = plain_claims = 0
    for seed in range(120):
        drawn = rng.integers(len(truth), size=100)
        labels = (truth[drawn] + rng.gumbel(size=truth[drawn].shape)).argmax(axis=1)
        rows = rows_of(labels, first[drawn], second[drawn])
        claims += compare(rows, seed=seed).outcome == "better"
        before, after = (-row.raw.log_probabilities[np.arange(100), labels] for row in rows)
        plain_claims += np.quantile(rng.choice(after - before, (400, 100)).mean(1), 0.975) < 0
    assert claims <= 6
    # These cases are hard: a percentile bootstrap fails them.
    assert plain_claims >= plain_at_least


def test_with_many_samples_the_interval_is_the_normal_one(make_rows):
    rows = make_rows({"before": 1, "blend": 0.5}, n=4000, weighted=True)
    y, w = rows[0].raw.labels, rows[0].raw.weights
    before, after = (-special.log_softmax(r.calibrated.logits, 1)[np.arange(4000), y] for r in rows)
    mean = np.average(after - before, weights=w)
    half = 1.96 * np.linalg.norm(w * (after - before - mean)) / w.sum()
    interval = Bootstrap(rows, None, 0).differences(1, 0)["nll"]
    assert interval.estimate == pytest.approx(mean)
    assert interval[1:] == pytest.approx((mean - half, mean + half), abs=0.2 * half)


@pytest.mark.parametrize("wins", [1, 4, 9])
def test_a_few_mended_errors_are_judged_as_by_a_sign_test(wins):
    before = np.tile([0.0, -1.0], (200, 1))
    after = before.copy()
    before[:wins, 1] = 1
    rows = rows_of(np.zeros(200, int), before, after)
    interval = Bootstrap(rows, None, 0).differences(1, 0)["error"]
    assert interval.estimate == pytest.approx(-wins / 200)
    assert (interval.high < 0) == (stats.binomtest(wins, wins).pvalue < 0.05)


@pytest.mark.parametrize("reweight", [True, False])
@pytest.mark.parametrize("score", [scores.nll, scores.error, scores.ece])
def test_every_route_scores_a_resample_alike(make_rows, score, reweight):
    rows = make_rows({"before": 1}, n=50, weighted=True)
    slow = resampling.resample_objective(rows, lambda _, p: score(p), reweight=reweight, seed=3)
    fast = resampling.resample_figures(rows, 3)[score.__name__]
    np.testing.assert_allclose(slow, fast[: len(slow)], atol=1e-12)


def test_an_objective_that_ignores_weights_is_still_resampled(make_rows):
    rows = make_rows({"before": 1, "blend": 1}, n=200)
    assert resampling.counts_weights(rows[0], lambda _, p: scores.error(p))
    differences = Bootstrap(rows, lambda _, p: 1 - p.correct.mean(), 0).differences(1, 0)
    assert differences["objective"] == pytest.approx(differences["error"], abs=0.015)


def test_resamples_that_the_objective_refuses_count_against_a_claim():
    def positives_loss(_, p):
        if not p.weights[p.labels == 1].any():
            raise ValueError("Only one class is present.")
        return -p.log_probabilities[p.labels == 1, 1].mean()

    labels = (np.arange(50) == 0).astype(int)
    rows = rows_of(labels, np.zeros((50, 2)), 5.0 * np.eye(2)[labels])
    interval = Bootstrap(rows, positives_loss, 0).differences(1, 0)["objective"]
    assert interval.estimate < 0
    assert interval[1:] == (-np.inf, np.inf)
