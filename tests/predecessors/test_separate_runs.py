import keras
import numpy as np
import pytest

from keras_pcs import PredecessorCheckpoint, PredecessorStore
from keras_pcs.predecessors.kinship import corners_of, related, stored_corners
from keras_pcs.predecessors.reader import StoreReader
from tests import toys


def moved(model, seed, size=0.05):
    """Stands in for training: a random step of every weight."""
    rng = np.random.default_rng(seed)
    model.set_weights([w + rng.normal(0, size, w.shape) for w in model.get_weights()])
    return model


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
        with pytest.raises(ValueError, match=f"{cause}.*a store for each run"):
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


def test_a_faint_likeness_of_many_units_is_enough():
    rng = np.random.default_rng(0)
    one, other = (dict(enumerate(rng.normal(size=(2, 256, 64)))) for _ in range(2))
    assert not related(one, other)
    assert related(one, {index: other[index] + 0.1 * one[index] for index in one})


def test_a_loop_over_seeds_cannot_fill_one_store(tmp_path):
    (store := PredecessorStore(tmp_path)).add(moved(toys.network(seed=1), 1), 1)
    for epoch in (0.5, 2):
        with pytest.raises(ValueError, match=r"another run: its epoch 1 .* its own folder"):
            store.add(moved(toys.network(seed=2), 2), epoch)
    assert store.epochs == [1]


def test_a_run_may_blow_up_and_go_back(tmp_path):
    store = PredecessorStore(tmp_path)
    for epoch, size in enumerate([0.05, 1e9, 0.05], 1):
        store.add(moved(toys.network(), epoch, size), epoch)
    assert store.epochs == [1, 2, 3]


def test_a_fit_cannot_resume_from_weights_that_were_never_loaded(tmp_path):
    PredecessorStore(tmp_path).add(moved(toys.network(), 0), 1)
    (model := toys.network()).compile("sgd", toys.LOSS)
    resume = {"epochs": 2, "initial_epoch": 1, "callbacks": [PredecessorCheckpoint(tmp_path)]}
    with pytest.raises(ValueError, match="another run"):
        model.fit(*toys.problem(8, 0), verbose=0, **resume)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_corners_are_small_and_the_same_in_a_store(tmp_path, dtype):
    layers = [
        keras.layers.DepthwiseConv2D(3, dtype=dtype),
        keras.layers.Conv2D(70, 3, dtype=dtype),
    ]
    model = keras.Sequential([keras.Input((5, 5, 100)), *layers])
    model.add_weight((), "ones")
    PredecessorStore(tmp_path).add(model, 1)
    reader, own = StoreReader(tmp_path), corners_of(model)
    assert [corner.shape for corner in own.values()] == [(3, 100), (64,), (300, 64), (64,)]
    np.testing.assert_equal(stored_corners(tmp_path, reader.manifest, reader.entry(1)), own)
