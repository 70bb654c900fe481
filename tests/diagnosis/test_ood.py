import numpy as np
import pytest
import scipy.special
import scipy.stats
from sklearn.metrics import roc_auc_score

from keras_pcs.diagnosis import out_of_distribution_auroc


def test_it_agrees_with_scikit_learn_on_logits_and_probabilities():
    rng = np.random.default_rng(0)
    logits = np.vstack([3 * rng.normal(size=(70, 5)), 2 * rng.normal(size=(40, 5))])
    logits[-5:] = logits[:5]  # Ties.
    p, strange = scipy.special.softmax(logits, 1), np.arange(110) >= 70
    expected = {
        "entropy": roc_auc_score(strange, scipy.stats.entropy(p, axis=1)),
        "confidence": roc_auc_score(strange, -p.max(axis=1)),
    }
    assert expected["entropy"] != expected["confidence"]
    assert out_of_distribution_auroc(p[:70], p[70:]) == pytest.approx(expected)
    found = out_of_distribution_auroc(logits[:70], logits[70:], from_logits=True)
    assert found == pytest.approx(expected)


def test_confidences_that_round_to_one_are_still_ranked():
    found = out_of_distribution_auroc([90.0, -80.0], [70.0, -60.0], from_logits=True)
    assert found == {"entropy": 1, "confidence": 1}


def test_the_bad_argument_is_named():
    with pytest.raises(ValueError, match="`y_pred_strange` holds NaN"):
        out_of_distribution_auroc([0.5], [np.nan])
    with pytest.raises(ValueError, match="one model's outputs"):
        out_of_distribution_auroc([0.5], [[0.2, 0.3, 0.5]])
