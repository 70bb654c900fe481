"""A result as data: its rows' models, its JSON and its folder."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_pcs
from tests import toys

TEST = toys.problem(500, 9)
QUICK = {"fine_tune": None, "blend": False, "strategy": keras_pcs.strategies.RandomSearch()}


@pytest.fixture(scope="module")
def saved(run, tmp_path_factory):
    """A result and its folder. The store and the journal that it came from are gone."""
    folder = tmp_path_factory.mktemp("saved")
    store = shutil.copytree(run.folder, folder / "store")
    copy = toys.Run(run.model, store, run.train, run.validation)
    result = copy.search(None, strategy=QUICK["strategy"], batch_size=128).search(3, verbose=0)
    shutil.rmtree(store)
    result.save(folder / "result")
    return result, folder / "result"


def test_another_process_gets_the_same_model_summary_and_page(saved, tmp_path):
    result, folder = saved
    np.save(tmp_path / "x.npy", TEST[0])
    script = (
        "import sys, pathlib, numpy as np, keras_pcs; r = keras_pcs.load_result(sys.argv[1]);"
        "np.save('p.npy', r.model.predict_on_batch(np.load('x.npy'))); r.save_report('other.html');"
        "pathlib.Path('summary').write_text(r.summary(), 'utf-8')"
    )
    root = str(Path(keras_pcs.__file__).parents[1])
    script = f"import sys; sys.path.insert(0, {root!r}); {script}"
    subprocess.run([sys.executable, "-c", script, folder], cwd=tmp_path, check=True)
    result.save_report(tmp_path / "own.html")
    np.testing.assert_array_equal(
        np.load(tmp_path / "p.npy"), result.model.predict_on_batch(TEST[0])
    )
    assert (tmp_path / "summary").read_text("utf-8") == result.summary()
    assert (tmp_path / "other.html").read_bytes() == (tmp_path / "own.html").read_bytes()


def test_every_row_is_a_model_that_scores_as_its_row_says(saved, run):
    result, loaded = saved[0], keras_pcs.load_result(saved[1])
    rows = loaded.compare(TEST).rows
    assert rows == result.compare(TEST).rows
    assert len(rows) == 7
    for name, row in rows.items():
        predicted = loaded.candidate(name).predict_on_batch(TEST[0])
        nll = keras_pcs.metrics.negative_log_likelihood(TEST[1], predicted)
        assert nll == pytest.approx(row["calibrated_nll"], abs=1e-5)
    assert loaded.compare(run.validation).outcome == "undecided"  # It knows what chose it.
    with pytest.raises(ValueError, match=r"rows are \['your model', .*'best'"):
        loaded.candidate("best")


def test_to_dict_is_strict_json_and_survives_saving(saved):
    result, loaded = saved[0], keras_pcs.load_result(saved[1])
    fields = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert fields == result.to_dict() == loaded.to_dict()
    assert (loaded.trials, loaded.combination) == (result.trials, result.combination)
    assert (fields["num_samples"], fields["settings"]["holdout"]) == (600, "auto")
    assert fields["versions"]["keras"] == keras.version()


def test_saving_again_replaces_a_result_and_nothing_else(saved, run, tmp_path):
    folder = shutil.copytree(saved[1], tmp_path / "result")
    (folder / "notes.txt").write_text("mine")
    other = run.search(tmp_path / "journal", **QUICK).search(0, verbose=0)
    other.save(folder)
    assert keras_pcs.load_result(folder).summary() == other.summary()
    other.save(tmp_path / "fresh")
    suffixes = [sorted(p.suffix for p in own.iterdir()) for own in (folder, tmp_path / "fresh")]
    assert suffixes[0] == sorted([*suffixes[1], ".txt"])
    assert (folder / "notes.txt").read_text() == "mine"
    (tmp_path / "result.json").write_text("{}")
    with pytest.raises(FileExistsError, match="not a saved result"):
        other.save(tmp_path)


def edited(**changes):
    def edit(folder):
        path = folder / "result.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "result.json").unlink(), "holds no saved result"),
        (lambda folder: (folder / "result.json").write_text("{"), "damaged"),
        (
            lambda folder: next(folder.glob("*.safetensors")).write_bytes(b""),
            "not what was written",
        ),
        (lambda folder: next(folder.glob("result-*.keras")).unlink(), "missing"),
        (edited(format_version=3), "version 3.*Upgrade"),
        (edited(thresholds=[[0.5, 0.5]]), "thresholds do not match"),
        (edited(model="../model.keras"), "not one of a result's files"),
        (edited(winner="nobody"), "do not match"),
        (edited(objective=["eval", {}]), "damaged"),
    ],
)
def test_a_damaged_or_newer_result_is_named(saved, tmp_path, damage, message):
    damage(folder := shutil.copytree(saved[1], tmp_path / "result"))
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        keras_pcs.load_result(folder)


class Doubling(keras.layers.Layer):
    def call(self, x):
        return 2 * x


def result_with(layer, tmp_path, **options):
    model = keras.Sequential([keras.Input((6,)), layer, keras.layers.Dense(3, "softmax")])
    model.set_weights([np.eye(6, 3), np.zeros(3)])
    run = toys.Run(model, toys.drifted_store(model, tmp_path), toys.problem(9, 0), TEST)
    result = run.search(None, batch_size=500, **QUICK, **options).search(0, verbose=0)
    result.save(tmp_path / "result")
    return result


def test_loading_runs_no_code_from_the_folder(tmp_path):
    result_with(keras.layers.Lambda(lambda x: x), tmp_path)
    with pytest.raises(ValueError, match="is code: if you trust the folder"):
        keras_pcs.load_result(tmp_path / "result")


def test_the_users_own_layer_is_asked_for_and_their_objective_is_left_behind(tmp_path):
    result = result_with(Doubling(), tmp_path, objective=lambda y, p, w: p[:, 0].mean())
    with pytest.raises(ValueError, match="as `custom_objects`"):
        keras_pcs.load_result(tmp_path / "result")
    loaded = keras_pcs.load_result(tmp_path / "result", custom_objects={"Doubling": Doubling})
    np.testing.assert_array_equal(*(r.model.predict_on_batch(TEST[0]) for r in (loaded, result)))
    assert "objective was not saved" in str(loaded.compare(toys.problem(99, 3)))


def test_changing_the_users_model_afterwards_changes_no_result(tmp_path):
    model = toys.oracle()
    run = toys.Run(model, toys.drifted_store(model, tmp_path), toys.problem(9, 0), TEST)
    result = run.search(None, batch_size=500, **QUICK).search(0, verbose=0)
    model.layers[-1].activation = keras.activations.linear
    again = result.candidate(result.to_dict()["result"])
    np.testing.assert_array_equal(*(m.predict_on_batch(TEST[0]) for m in (again, result.model)))


class WithoutConfig(keras.Model):
    def __init__(self, units=2):
        super().__init__()
        self.head = keras.layers.Dense(units, "softmax", kernel_initializer="identity")

    def call(self, x):
        return self.head(x)


def test_saving_warns_of_a_model_that_keras_cannot_load(tmp_path):
    (model := WithoutConfig(3))(TEST[0])
    run = toys.Run(model, toys.drifted_store(model, tmp_path), toys.problem(9, 0), TEST)
    result = run.search(None, batch_size=500, **QUICK).search(0, verbose=0)
    with pytest.warns(UserWarning, match="'WithoutConfig' a `get_config`"):
        result.save(tmp_path / "result")
