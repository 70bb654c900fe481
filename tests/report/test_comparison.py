import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from keras_pcs.report.comparison import Row
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

RIVAL = "temperature scaling on the holdout"


def test_figures_match_scikit_learn(make_rows, compare):
    rows = make_rows({"before": 1, "blend": 0}, k=2, weighted=True, bias=[0, -1])
    figures = compare(rows).rows["blend"]
    y, weighted = rows[1].raw.labels, {"sample_weight": rows[1].raw.weights}
    for prefix, p in (("", rows[1].raw), ("calibrated_", rows[1].calibrated)):
        positive = softmax(p.logits, axis=1)[:, 1]
        expected = {
            "error": metrics.zero_one_loss(y, positive > 0.5, **weighted),
            "nll": metrics.log_loss(y, positive, **weighted),
            "brier": 2 * metrics.brier_score_loss(y, positive, **weighted),
            "ece": scores.ece(p),
            "classwise_ece": scores.classwise_ece(p),
        }
        assert {key: figures[prefix + key] for key in expected} == pytest.approx(expected)
    assert figures["auroc"] == pytest.approx(metrics.roc_auc_score(y, positive, **weighted))
    assert figures["objective"] == figures["calibrated_nll"]
    assert {type(value) for value in figures.values()} == {float}


@pytest.mark.parametrize(
    ("noises", "result", "expected"),
    [
        ((2, 1, 0), 2, f"better than {RIVAL}."),
        ((2, 0, 1), 1, f"better than {RIVAL}."),
        ((0, 0, 0), 2, f"no better than {RIVAL}."),
        ((0, 2, 2), 2, f"worse than {RIVAL}."),
        ((0, 1, 2), 0, f"no better than {RIVAL}: it is your own model."),
        ((0,), 0, f"no better than {RIVAL}: it is your own model."),
        ((3, 0, 1), 2, f'better than {RIVAL}, but "average" clearly beats it.'),
        ((0, 0, 2), 2, f'worse than {RIVAL}, and "average" clearly beats it.'),
        (
            (2, 0, 0),
            0,
            'your own model, measured on the holdout, and "average" and "blend" clearly beat it.',
        ),
    ],
)
def test_verdict(make_rows, compare, noises, result, expected):
    rows = make_rows(dict(zip(("before", "average", "blend"), noises, strict=False)))
    comparison = compare(rows, result=result, notes=["A note."])
    assert comparison.verdict == f"The result is {expected}"
    assert " ".join(str(comparison).split()).endswith(f"A note. {comparison.verdict}")
    assert f"\n* {rows[result].name} " in str(comparison)


@pytest.mark.parametrize(
    ("noises", "settings", "outcome", "step"),
    [
        ((2, 0), {}, "better than the baseline. NLL changes by -", "score it once on test data"),
        ((2, 0), {"final": True}, "better than", "ship `result.model`"),
        ((2, 0), {"final": True, "independent": False}, "these figures are optimistic", "score it"),
        ((0, 2), {}, "worse than", 'take `result.candidate("your model")`'),
        (
            (2, 0),
            {"result": 0},
            'the row "blend" clearly beats it',
            'take `result.candidate("blend")`',
        ),
        ((0, 2), {"result": 0}, "no row gains over 1%", "score it"),
        ((0.3, 0), {"final": True}, "too few samples to tell. NLL", "compare on more samples"),
        ((4, 2), {"final": True}, "better than", "ship `result.model`. If that fault matters"),
    ],
)
def test_the_summary_opens_with_five_lines(make_rows, compare, noises, settings, outcome, step):
    rows = make_rows(dict(zip(("your model", "blend"), noises, strict=True)))
    longest = "confidence-dependent temperature and bias scaling with a probability floor"
    comparison = compare(rows, calibration_name=longest, **settings)
    got, baseline, weighed, _, advice = str(comparison).split("\n\n")[0].splitlines()
    assert got.endswith(f'the row "{comparison.to_dict()["result"]}".')
    assert baseline.startswith(f"Baseline: your model with {longest[:50]}")
    assert weighed.startswith(f"Outcome: {outcome}")
    assert advice.startswith(f"Next: {step}")


def test_samples_that_chose_the_winner_show_no_gain(make_rows, compare):
    comparison = compare(make_rows({"before": 2, "blend": 0}), independent=False)
    assert "optimistic" in comparison.verdict
    assert "is better than" not in str(comparison)


def test_the_objective_decides_and_has_a_column_unless_it_is_the_nll(make_rows, compare):
    rows = make_rows({"before": 2, "blend": 0})
    assert str(compare(rows)).count("NLL") == 3
    contrary = compare(rows, objective_name="accuracy", objective=lambda r, _: -scores.error(r))
    assert "is worse than" in contrary.verdict
    assert str(contrary).count("accuracy") == 3
    raw_nll = compare(rows, objective=lambda raw, _: scores.nll(raw))
    assert str(raw_nll).count("objective") == 3


def test_class_figures_are_for_two_classes_or_rare_ones(make_rows, compare):
    noises = {"before": 1, "blend": 0}
    assert "AUROC" not in str(compare(make_rows(noises)))
    rare = str(compare(make_rows(noises, prior=np.array([0, 0, -4]))))
    assert "AUROC" in rare
    assert "Calibration changed no decision of the result." in rare
    assert "classwise" not in rare
    assert "did not move the decision threshold" in str(compare(make_rows(noises, k=2)))


def test_a_bias_is_reported_as_a_threshold_or_a_count(make_rows, compare):
    text = " ".join(str(compare(make_rows({"before": 0}, k=2, bias=[0, -1]))).split())
    # z / 2 - 1 is 0 at z = 2, and -1 at z = 0.
    assert "probability of 0.881 now maps to 0.5" in text
    assert "predict class 1 above 0.269" in text
    (row,) = make_rows({"before": 0}, bias=[0, 1, 0])
    changed = sum(row.raw.logits.argmax(1) != (row.raw.logits + np.array([0, 2, 0])).argmax(1))
    assert f"changed {changed} of the result's 600 decisions" in str(compare([row]))


def test_text_fits_100_columns(make_rows, compare):
    rows = make_rows({"b" * 150: 1, "blend\nof all": 0}, n=100, k=300, bias=np.arange(300) % 3)
    text = str(
        compare(
            rows,
            objective_name="o" * 120,
            objective=lambda raw, _: scores.error(raw),
            notes=["word " * 60],
        )
    )
    assert max(map(len, text.splitlines())) <= 100
    assert "The 12 rarest are shown" in text
    assert text.isascii()


@pytest.mark.parametrize("weights", [[1.0], [1.0] * 5, [0.0] * 9 + [2.0]])
def test_one_class_and_constant_predictions(compare, weights):
    n = len(weights)
    before, after = (
        Predictions.read([0] * n, [p] * n, from_logits=False, sample_weight=weights)
        for p in (0.4, 0.0)
    )
    comparison = compare([Row("before", before, before), Row("blend", after, after)])
    assert np.isnan(comparison.rows["blend"]["auroc"])
    assert "nan" not in str(comparison)
    assert "slope is" not in " ".join(str(comparison).split())
    assert comparison.outcome == "undecided"


def test_a_comparison_is_seeded_and_keeps_no_predictions(make_rows, compare):
    rows = make_rows({"before": 1, "blend": 0})
    comparison = compare(rows)
    assert str(comparison) == repr(compare(rows)) != str(compare(rows, seed=1))
    assert len(pickle.dumps(comparison)) < rows[0].raw.logits.nbytes
    public = [name for name in dir(comparison) if name[0] != "_"]
    assert public == ["outcome", "rows", "save_report", "to_dict", "verdict"]


def test_rows_need_their_own_names(make_rows, compare):
    with pytest.raises(ValueError, match="name of its own"):
        compare(make_rows({"before": 0}) * 2)
