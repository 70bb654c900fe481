import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from keras_pcs.decisions.thresholds import fit_thresholds
from keras_pcs.report.compare.rows import Row
from keras_pcs.report.comparison import to_state
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions

RIVAL = "your model after calibration alone on the holdout"
FINAL, OWN = {"final": True}, {"result": 0}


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
    ("noises", "given", "gain", "step", "headline"),
    [
        ((2, 0), {}, "its log loss is 4", "score it once on test data", "Test this model"),
        (
            (2, 0),
            FINAL,
            "more than chance",
            "ship `result.model`",
            "Ship this model. It is clearly",
        ),
        ((2, 0), FINAL | {"independent": False}, "that is optimistic", "score it", "Test this"),
        ((0, 2), {}, "none. Its", 'take `result.candidate("your model")`', "Do not ship"),
        ((2, 0), OWN, '"blend" clearly does', 'take `result.candidate("blend")`', "Do not ship"),
        ((0, 2), OWN, "no other variant gains over 1%", "score it", "Test this model"),
        ((0, 2), OWN | FINAL, "none over", "ship", "Ship this model. The search added nothing"),
        ((0.3, 0), FINAL, "too few samples to tell", "ship `result.model`. Only more", "Ship"),
        ((4, 2), FINAL, "more than chance", "before you rely on its", "Do not rely"),
        ((0, 1), FINAL, "none. Its", "do not ship it", "Do not ship"),
        ((2, 0), FINAL | OWN, '"blend" clearly does better', "before you", "Do not rely"),
    ],
)
def test_the_summary_opens_with_the_answer(make_rows, compare, noises, given, gain, step, headline):
    rows = make_rows(dict(zip(("your model", "blend"), noises, strict=True)))
    comparison = compare(rows, baseline="matrix scaling with a probability floor", **given)
    lines = to_state(comparison)["answer"]
    got, weighed, _, _, advice = lines
    labels = [line.partition(":")[0] for line in lines]
    assert labels == ["Result", "Gain", "Confidence", "Decisions", "Next"]
    assert " ".join(str(comparison).split()).startswith(" ".join(lines))
    assert "candidate" not in advice or not given.get("final")
    assert ("your own model" if "result" in given else "a mix of the network's epochs") in got
    assert not {"NLL", "ECE", "scaling", "baseline"} & set(" ".join(lines).split())
    assert gain in weighed
    assert advice.startswith(f"Next: {step}")
    assert to_state(comparison)["recommendation"].startswith(headline)


def free_line(comparison):
    return next((line for line in to_state(comparison)["answer"] if line.startswith("Free")), None)


def test_the_result_is_also_set_against_the_best_free_row(make_rows, compare):
    noises = {
        "your model": 2,
        "early stopping": 0.5,
        "plain average": 1,
        "cool-down": 0,
        "blend": 0.3,
    }
    rows = make_rows(noises)
    own, stop, _, _, blend = (scores.nll(row.calibrated) for row in rows)
    line = free_line(compare(rows))
    assert f'the best is "early stopping", whose log loss is {1 - stop / own:.1%} lower' in line
    assert f"The result's is {1 - blend / stop:.1%} lower than that. That " in line
    assert "the result is one of them" in free_line(compare(rows, result=1))
    assert free_line(compare(rows, result=0)) is None
    assert free_line(compare([rows[0], rows[-1]])) is None
    rows = make_rows({"your model": 1, "plain average": 2, "blend": 0})
    assert "none does better here" in free_line(compare(rows))


def test_a_model_that_is_not_calibrated_is_not_said_to_be(make_rows, compare):
    rows = [Row(row.name, row.raw, row.raw) for row in make_rows({"your model": 2, "blend": 0})]
    result, gain, *_ = to_state(compare(rows))["answer"]
    assert "calibration" not in result + gain


def test_the_headline_names_a_class_that_is_never_found_or_far_less_often(make_rows, compare):
    def headline(**made):
        comparison = compare(make_rows({"own": 0}, k=2, **made), class_names=["paid", "lost"])
        return to_state(comparison)["recommendation"]

    assert 'finds none of class "lost"' in headline(n=5000, prior=np.array([0, -12]))
    assert "Note" not in headline()
    (true,) = make_rows({"own": 0}, k=2)
    weighted = true.raw.with_logits(true.raw.logits + np.array([0, 4]))
    comparison = compare([Row("own", weighted, true.calibrated)])
    after, before = (
        metrics.recall_score(p.labels, p.logits.argmax(1)) for p in (true.calibrated, weighted)
    )
    said = f"Note that this model finds {after:.0%} of class 1, down from {before:.0%}."
    assert to_state(comparison)["recommendation"].endswith(said)


def test_samples_that_chose_the_winner_show_no_gain(make_rows, compare):
    comparison = compare(make_rows({"before": 2, "blend": 0}), independent=False)
    assert "optimistic" in comparison.verdict
    assert comparison.outcome == "undecided"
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
    assert "classwise" not in rare
    assert "all are the same as those of your model" in str(compare(make_rows({"before": 1}, k=2)))


def decisions(rows, compare):
    thresholds = [fit_thresholds(rows[0].raw, rows[-1].calibrated)]
    return " ".join(str(compare(rows, thresholds=thresholds)).split())


def test_a_bias_is_reported_in_the_first_lines_and_as_a_threshold(make_rows, compare):
    (row,) = make_rows({"before": 0}, k=2, bias=[0, -1])
    text, y = decisions([row], compare), row.raw.labels
    before, after = (metrics.recall_score(y, p.logits.argmax(1)) for p in (row.raw, row.calibrated))
    assert (
        f"class 1 that is found (its recall) goes from {before:.0%} to {after:.0%}."
        in text.split("Next:")[0]
    )
    assert "That of class 0 goes from" in text.split("Next:")[0]
    assert "do so above 0.269" in text  # z / 2 - 1 is -1 at z = 0.
    (row,) = make_rows({"before": 0}, bias=[0, 1, 0])
    changed = np.mean(row.raw.logits.argmax(1) != (row.raw.logits + np.array([0, 2, 0])).argmax(1))
    assert f"Decisions: {changed:.1%} differ from those of your model" in decisions([row], compare)


def test_decisions_are_set_against_the_users_model_and_not_the_results_own_logits(
    make_rows, compare
):
    own, result = make_rows({"own": 0, "cool-down": 0}, k=2)
    weighted = own.raw.with_logits(own.raw.logits + np.array([0, 4]))
    text = decisions([Row("own", weighted, own.calibrated), result], compare)
    assert "(its recall) goes from" in text
    assert "do so above 0.119" in text
    assert "No class is chosen clearly" in decisions(
        make_rows({"own": 0.3, "other": 0}, k=2), compare
    )


def test_no_range_reaches_below_a_loss_of_nothing(make_rows, compare):
    rows = make_rows({"before": 6, "blend": 0}, n=12)
    told = compare([rows[0], Row("blend", rows[1].raw, rows[1].calibrated, 600)], chosen_here=True)
    assert told.to_dict()["differences"]["blend"]["nll"]["low"] == -told.rows["before"]["objective"]
    assert "from 100.0% lower to" in " ".join(str(told).split())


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
        read_predictions([0] * n, [p] * n, from_logits=False, sample_weight=weights)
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
    assert public == [
        "models",
        "outcome",
        "rows",
        "save_report",
        "to_dict",
        "to_metrics",
        "verdict",
    ]


def test_rows_need_their_own_names(make_rows, compare):
    with pytest.raises(ValueError, match="name of its own"):
        compare(make_rows({"before": 0}) * 2)


def test_the_next_step_includes_a_threshold_where_a_class_is_never_found(make_rows, compare):
    def step(**made):
        return to_state(compare(make_rows({"own": 0}, k=2, **made), final=True))["answer"][-1]

    assert "with a threshold of your own" in step(n=5000, prior=np.array([0, -12]))
    assert "threshold" not in step()


@pytest.mark.parametrize(("result", "is_said"), [(1, True), (2, False)])
def test_the_page_explains_a_row_that_looks_better(make_rows, compare, tmp_path, result, is_said):
    rows = make_rows({"your model": 2, "blend": 1, "cool-down": 0})
    compare(rows, result=result).save_report(page := tmp_path / "page.html")
    assert ("Another row looks better" in page.read_text()) == is_said
