"""Runs the manual's code, and holds its names and links to what exists."""

import ast
import functools
import inspect
import re
import types
from pathlib import Path

import keras
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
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
    apart = {"README.md", "predecessors.md", "metrics.md", "paper.md", "recipes.md"}
    for page in sorted(set(CODE) - apart):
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


def loans(size, seed, share=0.1):
    rng = np.random.default_rng(seed)
    y = (rng.permutation(size) < share * size).astype(int)
    return (rng.normal(size=(size, 6)) + 1.8 * y[:, None] * np.eye(6)[0]).astype("float32"), y


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    """The names that the recipes leave behind, and their folder."""
    folder = tmp_path_factory.mktemp("recipes")
    names = {"folder": folder, "x_new": loans(3000, 5, share=0.4)[0]}
    for seed, (part, size) in enumerate(
        {"": 256, "_val": 1000, "_spare": 1500, "_test": 2000}.items()
    ):
        x, names[f"y{part}"] = loans(size, seed)
        region = np.where(x[:, 1] > 0, "north", "south")
        names |= {
            f"x{part}": x,
            f"table{part}": pd.DataFrame({"income": x[:, 0], "region": region}),
        }
    data = (names["x"], names["y"]), (names["x_val"], names["y_val"])
    run = toys.train(
        toys.network(1, "sigmoid"), folder / "run", *data, loss="binary_crossentropy", epochs=12
    )
    search = keras_pcs.PredecessorCombinationSearch
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder / 'mlflow.db'}")
        brief = functools.partialmethod(
            search.__init__, fine_tune=None, blend=False, batch_size=256
        )
        patch.setattr(search, "__init__", brief)
        patch.setattr(search, "search", functools.partialmethod(search.search, 0))
        names["result"] = run.search(None).search()
        plt.switch_backend("agg")
        run_page("recipes.md", names)
        plt.close("all")
        names["logged"] = names["mlflow"].get_run(names["run"].info.run_id).data
    return types.SimpleNamespace(**names, truth=names["names"][names["y_test"]])


def test_the_recipes_decide_as_they_promise(recipes):
    def cost(decisions):
        return np.mean((decisions != recipes.truth) * np.where(recipes.y_test, 4, 1))

    plain, x, truth = recipes.classifier, recipes.x_test, recipes.truth
    assert recipes.auroc > 0.8
    assert cost(recipes.decisions) < 0.95 * cost(plain.predict(x))
    assert recipes.f1(recipes.tuned, x, truth) > recipes.f1(plain, x, truth)

    assert np.mean(recipes.answers != truth[recipes.answered]) < 0.05 < 1 - plain.score(x, truth)
    assert recipes.answered.mean() > 0.6
    covered = [label in members for label, members in zip(truth, recipes.sets, strict=True)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)

    assert recipes.result.model.predict_on_batch(recipes.x_new).mean() < 0.3
    assert recipes.known.predict_on_batch(recipes.x_new).mean() == pytest.approx(0.4, abs=0.03)
    assert recipes.new_prevalence == pytest.approx(0.4, abs=0.05)


def test_the_recipes_keep_the_result(recipes):
    assert recipes.logged.tags["outcome"] == recipes.result.to_dict()["outcome"]
    assert recipes.logged.metrics["calibrated_nll"] == recipes.figures["calibrated_nll"]
    artifacts = {path.name for path in recipes.folder.glob("mlruns/**/artifacts/*")}
    assert artifacts == {"result.json", "report.html", "calibrated.keras"}

    scored = recipes.table_result.model.predict_on_batch(recipes.encoded_val)[:, 0]
    loaded = keras_pcs.as_sklearn(keras.saving.load_model(recipes.folder / "inference.keras"))
    for risks in (recipes.risks, loaded.predict_proba(recipes.table_val)[:, 1]):
        np.testing.assert_allclose(risks, scored, atol=1e-6)
    defaults = recipes.from_wrapper.predict_proba(recipes.x_test)[:, 0]
    assert defaults.mean() == pytest.approx(0.1, abs=0.02)


def test_the_recipe_for_ci_fails_a_result_that_is_worse(recipes):
    (code,) = (code for code in CODE["recipes.md"] if "sys.exit" in code)
    result, x = recipes.result, recipes.x_test
    own = result.candidate(next(iter(recipes.found["rows"])))
    # These labels side with the user's model wherever the two disagree.
    y = own.predict_on_batch(x) > result.model.predict_on_batch(x)
    with pytest.raises(SystemExit) as ending:
        exec(code, names := {"result": result, "x_test": x, "y_test": y})
    assert ending.value.code == names["comparison"].verdict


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
