"""What a comparison says of the models that a user sets against the result."""

import numpy as np
import pytest

from keras_pcs.report.compare.rows import Row
from keras_pcs.report.comparison import findings_of, from_state, to_state
from keras_pcs.scoring import scores


@pytest.fixture
def judge(make_rows, compare):
    """The result has the first noise, and its rivals the others."""

    def judge(deployed, *others, n=3000, **data):
        names = [f"new {number}" for number in range(len(others))]
        noises = {"your model": 3, "blend": deployed} | dict(zip(names, others, strict=True))
        rows = make_rows(noises, n=n)
        rows[2:] = [Row(r.name, r.calibrated, r.calibrated, eligible=False) for r in rows[2:]]
        return rows, compare(rows, result=1, rivals=names, **{"final": True} | data)

    return judge


@pytest.mark.parametrize(
    ("noises", "outcomes", "headline"),
    [
        (
            (2, 1, 0),
            ["better", "better"],
            'Replace the deployed model with "new 1", whose',
        ),
        ((0, 1), ["worse"], "Keep the deployed model: no other"),
        ((0, 0), ["same"], "Keep the deployed model: no other"),
        ((2, 3), ["worse"], "The deployed model's probabilities are clearly off on recent"),
    ],
)
def test_each_is_judged_against_the_result(judge, noises, outcomes, headline):
    rows, comparison = judge(*noises)
    assert list(comparison.models.values()) == outcomes
    assert comparison.outcome == "better"  # That is still the result's, against the baseline.
    assert findings_of(comparison).recommendation.startswith(headline)
    gap = scores.nll(rows[2].calibrated) - scores.nll(rows[1].calibrated)
    assert comparison.to_dict()["models"]["new 0"]["objective"]["estimate"] == pytest.approx(gap)
    assert from_state(to_state(comparison)).to_dict() == comparison.to_dict()
    assert "takes your word" in " ".join(str(comparison).split())


def test_samples_that_made_the_result_decide_nothing(judge):
    _, comparison = judge(2, 0, independent=False)
    assert comparison.models == {"new 0": "undecided"}
    assert findings_of(comparison).recommendation.startswith("Do not decide")


def test_many_rivals_share_the_chance_of_a_false_claim(judge):
    def width(*others):
        found = judge(0.3, 0.3, *others)[1].to_dict()["models"]["new 0"]["objective"]
        return found["high"] - found["low"]

    assert width(*[0.3] * 5) == pytest.approx(1.22 * width(), rel=0.05)


def test_a_model_that_is_clearly_off_is_replaced_without_proof(make_rows, compare):
    (true,) = make_rows({"true": 0}, k=2, n=4000)
    off = true.calibrated.with_logits(true.calibrated.logits + np.array([0, 0.5]))
    noise = np.random.default_rng(0).normal(0, 0.17, off.logits.shape)
    new = off.with_logits(true.calibrated.logits + noise)
    rows = [Row("your model", off, off), Row("new", new, new, eligible=False)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "keras_pcs.report.compare.intervals.Interval.widened", lambda own, _: own.stretched(5)
        )
        comparison = compare(rows, result=0, rivals=["new"], final=True)
    assert comparison.models == {"new": "undecided"}
    assert "the best guess, and not a proven gain" in findings_of(comparison).recommendation
