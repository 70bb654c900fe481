import base64
import re
import runpy
import sys
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import numpy as np

from keras_pcs import report
from keras_pcs.report.compare.subgroups import Membership
from keras_pcs.report.comparison import findings_of, for_page, with_facts
from keras_pcs.report.page.gains import chart_of
from keras_pcs.report.page.illustrations import SearchHistory
from keras_pcs.report.page.render import render_fragment, render_page

SCRIPT, MATH = "<script>alert(1)</script>", r"$\bad$"


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_page_is_self_contained_and_keeps_names_as_text(make_rows, compare):
    comparison = compare(
        make_rows({SCRIPT: 2, MATH: 0}, k=2),
        notes=[f"Note {SCRIPT}"],
        name=SCRIPT,
        class_names=[SCRIPT, MATH],
        by=Membership([MATH, "<link>"], np.arange(600) % 2),
    )
    comparison = with_facts(comparison, [("Model", f"</title>{SCRIPT}")])
    combination = {SCRIPT: {1: 0.5, 2.5: 0.5}, MATH: 3, "卷积\x00": 1}
    trials = [SimpleNamespace(score=1.0, failed=False, screened=True)]
    with matplotlib.rc_context({"text.usetex": True}):
        findings = findings_of(for_page(comparison, f"</title>{SCRIPT}`x`", 0))
        page = Document(render_page(findings, SearchHistory(combination, trials)))

    assert not page.tags & {"script", "style", "iframe"}
    assert page.links.pop(0) == "data:,"
    for text in (
        findings.recommendation,
        f"Note {SCRIPT}",
        MATH,
        "AUROC",
        "<link>",
        f"{SCRIPT} (",
        f"</title>{SCRIPT}`x`",
    ):
        assert text in page.text
    images = [base64.b64decode(x.removeprefix("data:image/svg+xml;base64,")) for x in page.links]
    assert not any(re.search(rb'<script|href="(?!#|data:)', image) for image in images)
    texts = (set(ElementTree.fromstring(x).itertext()) for x in images)
    parts, _, _, reliability, abstaining, benefit, epochs, progress = texts
    assert {"The result", f'share of class "{MATH}"'} <= reliability
    assert {MATH, "<link>"} <= parts
    assert {"baseline", "result"} <= abstaining & benefit
    assert {SCRIPT, MATH, "卷积 "} <= epochs
    assert "trial" in progress


def test_notebook_html_has_no_style_sheet_and_no_text_colour(make_rows, compare):
    comparison = compare(make_rows({SCRIPT: 0}))
    fragment = render_fragment(findings_of(comparison), SearchHistory(None, []))
    for html in (fragment, comparison._repr_html_()):
        assert not Document(html).tags & {"html", "body", "style", "script"}
        assert set(re.findall(r"color:(\w+|#)", html)) == {"inherit"}
        assert findings_of(comparison).recommendation in Document(html).text
    assert "your own model's weights" in Document(fragment).text
    assert "no trials" in fragment
    assert fragment in render_page(findings_of(comparison), SearchHistory(None, []))


def test_modules_import_without_matplotlib(monkeypatch):
    for name in [name for name in sys.modules if name.partition(".")[0] == "matplotlib"]:
        monkeypatch.setitem(sys.modules, name, None)
    modules = [runpy.run_path(str(path)) for path in Path(report.__path__[0]).rglob("*.py")]
    assert any("render_page" in module for module in modules)


def test_each_term_and_row_is_explained_once_where_it_first_appears(make_rows, compare):
    noises = {"your model": 2, "greedy average": 1, "blend": 0}
    html = compare(make_rows(noises, k=2), name="the validation data")._repr_html_()
    text = " ".join(Document(html).text.split())
    for term, use in [("Log loss", "log loss"), ("ECE", "ECE"), ("Epoch", "epochs")]:
        assert text.count(f"{term}: ") == 1
        assert 0 < text.index(f"{term}: ") - text.index(use) < 700
    assert text.count("An average of the network's weights at a few good epochs.") == 1
    assert "IoU" not in text


def test_a_picture_of_the_gains_takes_the_place_of_the_table_of_brackets(make_rows, compare):
    comparison = compare(make_rows({"your model": 1, "early stopping": 30, "blend": 0}))
    *_, zero, (lost, won) = chart_of(findings_of(comparison))
    change = comparison.to_dict()["differences"]["blend"]["nll"]
    estimate, low, high = (-x / comparison.rows["your model"]["objective"] for x in change.values())
    assert won.figure == f"{estimate:.1%} better"
    assert won.range == f"{high:.1%} to {low:.1%} better"
    lengths = np.array([won.at, won.right, won.left]) - zero
    np.testing.assert_allclose(
        lengths / lengths[0], np.array([estimate, low, high]) / estimate, 0.02
    )
    assert (won.tag, lost.tag) == ("the result", "free alternative")
    assert 0 < lost.at == lost.left < zero < won.left < won.right < 100  # It runs off the edge.
    assert "Difference from" in str(comparison)
    assert "Difference from" not in comparison._repr_html_()


def test_a_name_keeps_its_backticks_and_code_loses_them(make_rows, compare):
    notes = ['Class "a`b`c" needs `result.candidate("blend")`.']
    html = compare(make_rows({"own": 0}), notes=notes)._repr_html_()
    assert 'Class "a`b`c" needs result.candidate("blend").' in Document(html).text
