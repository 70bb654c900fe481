"""A user's own KerasTuner sweep, with the callback among its callbacks."""

import copy
import shutil
import types
import warnings

import keras
import keras_tuner
import numpy as np
import pytest

import keras_pcs
from keras_pcs.engine.given import read_models
from keras_pcs.search.search import study_of
from tests import several, toys

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")


def build(hp):
    width = hp.Choice("width", [16, 2, 3, 1, 24, 32])
    if width == 3:
        raise keras_tuner.errors.FailedTrialError("Three is too few")
    model = several.other_network(width, width)
    model.compile(keras.optimizers.Adam(0.02), toys.LOSS)
    return model


def sweep(folder, trials, callback, **options):
    tuner = keras_tuner.GridSearch(build, "val_loss", trials, directory=folder, **options)
    data = {"validation_data": several.VALIDATION, "validation_batch_size": 800}
    tuner.search(*several.TRAIN, epochs=4, callbacks=[callback], verbose=0, **data)
    return tuner


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    stores = folder / "stores"
    tuner = sweep(folder, 6, keras_pcs.PredecessorCheckpoint(stores, num_predecessors=4))
    return types.SimpleNamespace(**locals())


def test_each_trial_has_a_store_and_those_that_lost_are_deleted(swept):
    kept = sorted(path.name for path in swept.stores.glob("sweep-*/*"))
    assert kept == ["trial-0-1", "trial-1-1", "trial-4-1", "trial-5-1"]
    assert all(keras_pcs.PredecessorStore(p).epochs[-1] == 4 for p in swept.stores.glob("sw*/*"))


def test_the_search_takes_the_tuner_and_leaves_broken_trials_out(swept, tmp_path):
    shutil.copytree(swept.folder, tmp_path, dirs_exist_ok=True)
    tuner = keras_tuner.GridSearch(build, "val_loss", 6, directory=tmp_path)
    (tmp_path / "untitled_project/trial_3/checkpoint.weights.h5").unlink()
    best = tuner.oracle.get_best_trials()[0]
    result = several.search(tuner, tmp_path / "stores", fine_tune=None, blend=False).search(
        2, verbose=0
    )
    summary, rows = several.words(result), result.to_dict()["rows"]
    assert "trial 2 was left out. It did not end well" in summary
    assert "Three is too few" in summary
    assert "trial 3 was left out. Its model cannot be loaded" in summary
    assert rows["your model"]["nll"] == pytest.approx(best.score, abs=1e-5)
    assert {"plain average", "ensemble"} < rows.keys()
    assert result.model.get_layer("first").units == best.hyperparameters["width"]


def test_a_sweep_needs_no_stores(swept):
    keras.config.set_dtype_policy("float64")
    try:
        read_models(swept.tuner)
        assert keras.config.dtype_policy().name == "float64"
    finally:
        keras.config.set_dtype_policy("float32")
    assert not study_of(several.search(swept.tuner)).run.has_past
    with pytest.warns(UserWarning, match="trial 2 was left out"):
        model = keras_pcs.calibrate(swept.tuner, several.VALIDATION)
    assert several.nll(model, several.VALIDATION) < swept.tuner.oracle.get_best_trials()[0].score


def test_a_wrong_folder_or_an_idle_tuner_is_refused(swept, tmp_path):
    with pytest.raises(ValueError, match="is not the folder of a sweep's stores"):
        several.search(swept.tuner, tmp_path)
    with pytest.raises(ValueError, match="The tuner has no trials"):
        several.search(keras_tuner.GridSearch(build, "val_loss", directory=tmp_path))


def test_executions_reruns_and_other_projects_share_the_folder(tmp_path):
    def stores():
        return sorted(path.name for path in (tmp_path / "stores").glob("sweep-*/*"))

    callback = keras_pcs.PredecessorCheckpoint(tmp_path / "stores", num_predecessors=2)
    tuner = sweep(tmp_path / "one", 1, callback, executions_per_trial=2)
    with warnings.catch_warnings(action="ignore"):  # Keras's, of the optimizer's variables.
        (kept,) = tuner.get_best_models()
    assert stores() == ["trial-0-1", "trial-0-2"]
    again = keras_pcs.PredecessorCheckpoint(tmp_path / "stores", num_predecessors=2)
    sweep(tmp_path / "one", 1, again, overwrite=True)
    sweep(tmp_path / "two", 1, again)
    assert stores() == ["trial-0-1", "trial-0-1", "trial-0-1", "trial-0-2"]
    assert study_of(several.search(kept, tmp_path / "stores")).run.has_past
    replacing = keras_pcs.PredecessorCheckpoint(tmp_path / "stores", overwrite=True)
    sweep(tmp_path / "two", 1, replacing, overwrite=True)
    assert len(stores()) == 4


def test_a_copy_outside_a_sweep_keeps_its_folder(tmp_path):
    twin = copy.deepcopy(keras_pcs.PredecessorCheckpoint(tmp_path, save_freq="epoch"))
    several.fit(toys.network(), epochs=2, callbacks=[twin])
    assert np.array_equal(keras_pcs.PredecessorStore(tmp_path).epochs, [1, 2])
