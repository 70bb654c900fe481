"""Holds the manual's names, messages and links to what exists."""

import ast
import functools
import re
import types

import nbformat
import pytest

import keras_pcs
from docs.tools import render_tutorial
from tests.manual import DOCS, PAGES, ROOT, TEXTS


def anchors(text):
    titles = re.findall(r"^#+ (.*)", text, re.M)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", TEXTS[name]):
        target = PAGES[name].parent / file if file else PAGES[name]
        assert target.exists()
        assert not anchor or anchor in anchors(target.read_text(encoding="utf-8"))


def test_the_reference_has_every_public_name():
    entries = re.findall(r"^::: keras_pcs\.(\w+)$", TEXTS["api.md"], re.M)
    assert sorted(entries) == sorted(keras_pcs.__all__)
    # A module's entry shows what its `__all__` lists, except for what has no docstring.
    for name in entries:
        value = getattr(keras_pcs, name)
        inner = value.__all__ if isinstance(value, types.ModuleType) else []
        assert all(shown.__doc__ for shown in [value, *(getattr(value, n) for n in inner)]), name


def test_the_names_that_the_manual_uses_exist():
    names = set(re.findall(r"\bkeras_pcs\.([\w.]*\w)", "".join(TEXTS.values())))
    assert len(names) > 20
    for name in names:
        functools.reduce(getattr, name.split("."), keras_pcs)


def test_the_list_of_recipes_has_every_recipe():
    listed = set(re.findall(r"^- \[.*\]\((.*)\)$", TEXTS["recipes/README.md"], re.M))
    pages = [name for name in TEXTS if re.fullmatch(r"recipes/[a-z]+\.md", name)]
    assert listed >= {f"{PAGES[p].name}#{a}" for p in pages for a in anchors(TEXTS[p])[1:]}


def test_the_messages_under_troubleshooting_are_in_the_source():
    def strings(path):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        return "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))

    def exists(message):
        parts = [part.strip() for part in message.split("…")]
        return any(all(part in module for part in parts) for module in modules)

    modules = [strings(path) for path in (ROOT / "keras_pcs").rglob("*.py")]
    messages = re.findall("“(.*?)”", TEXTS["troubleshooting.md"])
    assert len(messages) > 40
    assert [message for message in messages if not exists(message)] == []


def test_the_notebook_is_the_tutorial():
    notebook = nbformat.read(DOCS / "tutorial.ipynb", as_version=4)
    nbformat.validate(notebook)
    expected = render_tutorial.as_notebook(TEXTS["tutorial.md"])
    assert notebook.cells == expected.cells, "Run `python docs/tools/render_tutorial.py`."


def test_the_prose_fits_the_output_that_it_shows():
    tutorial, flights = TEXTS["tutorial.md"], TEXTS["recipes/monitoring.md"]
    assert re.findall(r"^Gain: (.*?)\.", tutorial, re.M) == ["too few samples to tell"] * 2
    assert re.findall(r"^Confidence: ([\w ]+)", tutorial, re.M) == [
        "no fault is clear",
        "clearly off",
    ]
    assert 'Next: ship "recalibrated"' in flights
