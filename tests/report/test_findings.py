import json

import numpy as np
import pytest

from keras_pcs.report.compare.subgroups import Membership
from keras_pcs.report.comparison import findings_of, from_state, to_state
from keras_pcs.report.page.illustrations import SearchHistory
from keras_pcs.report.page.render import render_page, save_page


@pytest.fixture
def comparison(make_rows, compare):
    """One with unbounded intervals, and no AUROC because one class is present."""
    return compare(make_rows({"own": 1, "blend": 0}, n=3, k=2, prior=np.array([50, 0])))


def test_to_dict_is_strict_json(comparison):
    fields = comparison.to_dict()
    assert json.loads(json.dumps(fields, allow_nan=False)) == fields
    assert fields.pop("rows")["blend"]["auroc"] is None
    assert fields.pop("differences")["blend"]["error"] == {"estimate": 0, "low": None, "high": None}
    assert fields == {
        "verdict": comparison.verdict,
        "outcome": "undecided",
        "result": "blend",
        "baseline": "temperature scaling",
        "faults": [],
        "class_names": None,
        "subgroups": {},
        "models": {},
        "labels": {},
        "num_samples": 3,
        "num_units": 3,
        "num_classes": 2,
    }


def test_a_state_gives_back_the_same_comparison_and_page(comparison, make_rows, compare):
    for original in (comparison, compare(make_rows({"own": 1, "blend": 0}))):
        text = json.dumps(to_state(original), allow_nan=False, sort_keys=True)
        restored = from_state(json.loads(text))
        assert (str(restored), restored.to_dict()) == (str(original), original.to_dict())
        assert list(restored.rows) == ["own", "blend"]
        np.testing.assert_equal(restored.rows, original.rows)
        assert to_state(restored) == to_state(original) == json.loads(text)
    assert render_page(findings_of(restored)) == render_page(findings_of(original))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (["outcome"], "great"),
        (["verdict"], None),
        (["result"], "nobody"),
        (["num_units"], -1),
        (["rows", 0, "name"], "blend"),
        (["rows", 0, "figures", "nll"], "low"),
        (["rows", 0, "figures", "nll"], 10**400),
        (["rows", 1, "differences", "nll"], [0.0]),
        (["sections", 0], 3),
        (["sections", 1, "names"], ["own"]),
        (["class_names"], ["one"]),
        (["abstaining", 0, "x"], []),
        (["benefits", 0, "y", 0], 1e300),
        (["curves"], []),
        (["curves", 0, "low"], []),
        (["curves", 0, "shares", 0], 1e300),
        (["curves", 0], {}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_state_is_refused(comparison, place, value):
    state = holder = to_state(comparison)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    with pytest.raises(ValueError, match="damaged"):
        from_state(state)


def test_a_subgroups_faults_must_be_text(make_rows, compare):
    by = Membership(["all"], np.zeros(600, int))
    state = to_state(compare(make_rows({"own": 3}), by=by))
    assert from_state(state).to_dict()["subgroups"]["all"]["faults"]
    state["subgroups"][0]["faults"] = [3]
    with pytest.raises(ValueError, match="damaged"):
        from_state(state)


def test_markup_in_a_state_stays_text(comparison, tmp_path):
    text = "<b>{{ 6 * 7 }}\x1b"
    state = to_state(comparison)
    table = {"caption": text, "names": [text], "columns": [[text, [text]]], "marked": 0}
    restored = from_state(state | {"recommendation": text, "sections": [text, table]})
    restored.save_report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("&lt;b&gt;{{ 6 * 7 }}") == 6
    assert "\x1b" not in str(restored)


def test_only_a_searchs_page_has_the_combination_and_trials(comparison, tmp_path):
    comparison.save_report(tmp_path / "new" / "alone.html")
    save_page(tmp_path / "search.html", findings_of(comparison), SearchHistory(None, []))
    for name, headings in [("new/alone.html", 6), ("search.html", 8)]:
        assert (tmp_path / name).read_text("utf-8").count("<h2") == headings
