import pytest

from keras_pcs import PredecessorStore
from tests import toys
from tests.predecessors.stores import filled, kernels, moved


def saved(model, path, steps=None):
    if steps:
        model.compile("sgd", toys.LOSS)
        model.optimizer.build(model.trainable_variables)
        model.optimizer.iterations.assign(steps)
    (model.save if path.suffix == ".keras" else model.save_weights)(path)
    return path


def imported(checkpoints, tmp_path):
    return PredecessorStore.from_checkpoints(toys.network(), checkpoints, tmp_path / "run").epochs


@pytest.mark.parametrize(
    ("name", "seeds", "steps", "cause"),
    [
        ("seed_{}.keras", [1, 2, 3], [0] * 3, "named after different seeds"),
        ("Fold{}.weights.h5", [1, 1], [0] * 2, "named after different folds"),
        ("model_{}.keras", [1, 1, 2], [0] * 3, "model_2.keras' and .* different initial weights"),
        ("model_{}.keras", [1, 1], [50, 50], r"\[50, 50\] steps"),
        ("model_{}.weights.h5", [1, 1, 1], [40, 50, 90], r"\[40, 50, 90\] steps"),
    ],
)
def test_checkpoints_of_several_runs_are_refused_unwritten(tmp_path, name, seeds, steps, cause):
    paths = {
        n: saved(moved(toys.network(seed=seed), n), tmp_path / name.format(n), count)
        for n, (seed, count) in enumerate(zip(seeds, steps, strict=True), 1)
    }
    for checkpoints in (tmp_path, paths):
        with pytest.raises(
            ValueError, match=f"{cause}.*pass the list to `PredecessorCombinationSearch`"
        ):
            imported(checkpoints, tmp_path)
    assert not (tmp_path / "run").exists()


def test_a_run_may_forget_its_start_and_be_compiled_anew(tmp_path):
    saved(toys.network(), tmp_path / "seed_7_epoch_0.keras")
    model = toys.network(seed=1)
    for epoch in (10, 20, 90):
        saved(moved(model, epoch), tmp_path / f"seed_7_epoch_{epoch}.keras", 50)
    assert imported(tmp_path, tmp_path) == [0, 10, 20, 90]


def test_a_run_may_hover_around_its_optimum(tmp_path):
    for epoch in (1, 2, 5):
        saved(moved(toys.network(), epoch), tmp_path / f"{epoch}.keras", 50 * epoch)
    assert imported(tmp_path, tmp_path) == [1, 2, 5]


@pytest.mark.parametrize("form", ["folder", "list", "mapping"])
def test_from_checkpoints(tmp_path, form):
    paths = {
        2: tmp_path / "resnet50-2-0.91.weights.h5",
        10: tmp_path / "resnet50-10-0.42.keras",
    }
    filled(2).save_weights(paths[2])
    filled(10).save(paths[10])
    checkpoints = {"folder": tmp_path, "list": sorted(paths.values()), "mapping": paths}[form]
    model = filled(0)
    store = PredecessorStore.from_checkpoints(model, checkpoints, tmp_path / "run")
    assert (store.epochs, kernels(model)) == ([2, 10], [0, 0, 0])
    store.load_into(model, {"first": 10, "head": 2})
    assert kernels(model) == [10, 0, 2]


def test_checkpoints_without_epochs_in_their_names_need_a_mapping(tmp_path):
    with pytest.raises(ValueError, match="Pass a mapping"):
        PredecessorStore.from_checkpoints(filled(0), ["best.keras", "last.keras"], tmp_path)
