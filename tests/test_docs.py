"""Runs the manual's code, and holds its names and links to what exists."""

import ast
import functools
import inspect
import re
import types
from pathlib import Path

import keras
import pytest

import keras_pcs
from tests import archives, toys

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
CODE = {name: re.findall(r"^```python\n(.*?)^```", t, re.M | re.S) for name, t in TEXTS.items()}


def users_names():
    """What the manual takes its reader to have."""
    model = toys.network()
    model.compile(keras.optimizers.Adam(0.01), toys.LOSS)
    names = {"keras": keras, "keras_pcs": keras_pcs, "model": model}
    for suffix, size, seed in [("", 96, 1), ("_val", 320, 2), ("_test", 320, 3)]:
        names[f"x{suffix}"], names[f"y{suffix}"] = toys.problem(size, seed)
    return names


def run_page(name, names):
    for number, code in enumerate(CODE[name], 1):
        exec(compile(code, f"block {number} of {name}", "exec"), names)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme_and_the_pages_that_go_on_from_it():
    names = users_names()
    run_page("README.md", names)
    predicted = keras.saving.load_model("calibrated.keras").predict_on_batch(names["x_test"])
    before = names["model"].predict_on_batch(names["x_test"])
    nll = functools.partial(keras_pcs.metrics.negative_log_likelihood, names["y_test"])
    assert nll(predicted) < nll(before)

    names |= {"first": names["result"], "second": names["result"], "x_strange": names["x"] / 9}
    names["test_data"] = names["x_test"], names["y_test"]
    for page in sorted(set(CODE) - {"README.md", "predecessors.md", "metrics.md", "paper.md"}):
        run_page(page, dict(names))
    assert all(Path(name).exists() for name in ["report.html", "blocks.png", "logs"])


def test_the_page_on_predecessors():
    names = users_names() | {"epoch": 1}
    Path("checkpoints").mkdir()
    for epoch in (1, 2):
        toys.network(seed=epoch).save(f"checkpoints/epoch_{epoch}.keras")
    run_page("predecessors.md", names)
    stores = map(keras_pcs.PredecessorStore, ["run", "loop", "imported"])
    assert [len(store.epochs) for store in stores] == [20, 1, 2]


def test_the_page_on_metrics():
    names = users_names()
    names["model"].fit(names["x"], names["y"], epochs=5, verbose=0)
    run_page("metrics.md", names)
    assert isinstance(names["model"].loss, keras_pcs.losses.DualFocal)


@pytest.mark.filterwarnings("ignore:The temperature fit reached its bound")
def test_the_page_on_the_paper_at_a_small_size(tmp_path, monkeypatch):
    def small(owner, name, shrink):
        whole = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: shrink(whole, *given, **named))

    def network(_, name, classes, shape):
        layers = [keras.layers.Conv2D(4, 8, 8), keras.layers.Flatten(), keras.layers.Dense(classes)]
        return keras.Sequential([keras.Input(shape), *layers])

    archives.offline(monkeypatch, tmp_path)
    archives.class_folders(tmp_path / "images", ["a", "b"], 40)
    small(keras_pcs.paper, "load_dataset", lambda load, _: load("folder", source="images"))
    small(keras_pcs.paper, "build_network", network)
    small(keras.Model, "fit", lambda fit, *given, **named: fit(*given, **named | {"epochs": 3}))
    small(keras_pcs.PredecessorCombinationSearch, "search", lambda run, own, _: run(own, 2))
    run_page("paper.md", names := {})
    assert len(names["result"].trials) == 2


def public_names():
    for name in keras_pcs.__all__:
        value = getattr(keras_pcs, name)
        is_module = isinstance(value, types.ModuleType)
        yield from [f"{name}.{inner}" for inner in value.__all__] if is_module else [name]


@pytest.mark.parametrize("name", list(public_names()))
def test_the_api_page_has_every_public_name(name):
    assert re.search(rf"`{re.escape(name)}[`(]", TEXTS["api.md"])


@pytest.mark.parametrize(("name", "listed"), re.findall(r"`([\w.]+)\((.*?)\)` \|", TEXTS["api.md"]))
def test_the_api_page_has_the_true_signatures(name, listed):
    signature = inspect.signature(functools.reduce(getattr, name.split("."), keras_pcs))
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    true = ast.unparse(ast.parse(f"def f{inspect.Signature(bare)}: pass"))
    assert ast.unparse(ast.parse(f"def f({listed}): pass")) == true


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", TEXTS[name]):
        target = PAGES[name].parent / file if file else PAGES[name]
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", TEXTS[target.name], re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
