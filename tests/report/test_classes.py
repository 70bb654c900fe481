import numpy as np
import pytest
from sklearn import metrics

from keras_pcs.report.compare import classes
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.predictions import Predictions


@pytest.mark.parametrize(("k", "present", "scored"), [(2, 2, [1]), (5, 3, [0, 1, 2])])
def test_scores_match_scikit_learn_with_ties_weights_and_absent_classes(k, present, scored):
    rng = np.random.default_rng(0)
    y, w = rng.integers(present, size=200), rng.integers(0, 4, 200).astype(float)
    p = Predictions(rng.integers(0, 3, (200, k)) + np.eye(k)[y], y, w)
    values = p.logits - p.logits[:, :1] if k == 2 else p.log_probabilities
    expected = [
        np.mean([score(y == c, values[:, c], sample_weight=w) for c in scored])
        for score in (metrics.roc_auc_score, metrics.average_precision_score)
    ]
    assert classes.ranking_scores(p) == pytest.approx(expected)
    recalls = metrics.recall_score(
        y, p.logits.argmax(1), labels=range(k), average=None, sample_weight=w, zero_division=np.nan
    )
    np.testing.assert_allclose(classes.recalls(p), recalls)


def test_ranking_tells_saturated_probabilities_apart():
    p = read_predictions([0, 1], [800.0, 900.0], from_logits=True)
    assert classes.ranking_scores(p) == (1.0, 1.0)
