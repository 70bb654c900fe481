"""A store that holds other runs beside the user's own."""

import keras
import numpy as np
import pytest

from keras_pcs import PredecessorStore
from keras_pcs.predecessors import reader as reader_module
from keras_pcs.predecessors.combination import Predecessor
from keras_pcs.predecessors.history import TrainedEpoch
from keras_pcs.predecessors.manifest import read_manifest
from keras_pcs.predecessors.reader import StoreReader
from tests import toys
from tests.predecessors.stores import add_to_run, compiled, crash_at, filled, fit, kernels, stored


@pytest.fixture
def store(tmp_path):
    """Every weight equals its epoch, plus 10 times its run."""
    store = PredecessorStore(tmp_path)
    for epoch in (1, 2):
        store.add(filled(epoch), epoch)
    for run, epoch in [(1, 2), (1, 2.5), (3, 1)]:
        add_to_run(tmp_path, filled(10 * run + epoch), (run, epoch))
    return store


@pytest.mark.parametrize("in_slices", [False, True])
@pytest.mark.parametrize(
    ("combination", "expected"),
    [
        ({"first": (0, 2), "second": (1, 2.0), "head": Predecessor(3, 1)}, [2, 12, 31]),
        ({"second": {2: 0.5, (1, 2): 0.25, (3, 1): 0.25}}, [0, 11.75, 0]),
        ({"head": {1: 0.25, (0, 1): 0.25, (np.int64(1), 2.5): 0.5}}, [0, 0, 6.75]),
    ],
)
def test_a_combination_may_name_any_run(store, monkeypatch, combination, expected, in_slices):
    if in_slices:
        monkeypatch.setattr(reader_module, "_HUGE", 0)
    store.load_into(model := filled(0), combination)
    assert kernels(model) == expected


def test_the_users_own_run_keeps_its_plain_epochs(store, tmp_path):
    reader = StoreReader(tmp_path)
    assert store.epochs == reader.epochs == reader.distinct_epochs([0]) == [1, 2]
    assert reader.entry(2) is reader.entry((0, 2)) is not reader.entry((1, 2))
    shares = reader.shares({"all": [0]}, {"all": {(0, 1): 0.5, (1, 2): 0.5}})
    assert shares == {0: {1: 0.5, (1, 2): 0.5}}
    listing = repr(store).splitlines()
    assert "5 predecessors" in listing[0]
    assert listing[1:4] == ["Epochs: 1, 2", "Epochs of run 1: 2, 2.5", "Epochs of run 3: 1"]


@pytest.mark.parametrize(
    ("choice", "error", "message"),
    [
        ((1, 1), ValueError, r"Epoch 1 of run 1 is not stored.*\[2, 2.5\]"),
        ((2, 1), ValueError, r"Epoch 1 of run 2 is not stored.*runs are \[0, 1, 3\]"),
        ((1.5, 2), TypeError, "a tuple"),
        ((1, 2, 3), TypeError, "a tuple"),
        ([1, 2], TypeError, "a tuple"),
    ],
)
def test_a_wrong_name_says_what_is_there(store, choice, error, message):
    with pytest.raises(error, match=message):
        store.load_into(filled(0), {"head": choice})


def test_a_weight_that_only_another_run_changes_is_no_constant(tmp_path):
    model, store = filled(1), PredecessorStore(tmp_path)
    for epoch in (1, 2):
        model.get_layer("head").kernel.assign(np.full((32, 3), epoch))
        store.add(model, epoch)
    add_to_run(tmp_path, filled(9), (1, 1))
    store.load_into(model := filled(0), {"second": {1: 0.5, (1, 1): 0.5}})
    assert kernels(model) == [1, 5, 0]  # What the user's run never changed is still loaded.


def test_pruning_takes_nothing_of_another_run(store, tmp_path):
    add_to_run(tmp_path, filled(1), (4, 1))  # Its file is that of the user's epoch 1.
    with pytest.raises(TypeError):
        store.prune([(1, 2)])
    store.prune([2])
    assert store.epochs == [2]
    store.load_into(model := filled(0), {"first": (4, 1), "second": (1, 2.5), "head": (3, 1)})
    assert kernels(model) == [1, 12.5, 31]


def test_pruning_is_not_advised_for_a_damaged_file_of_another_run(store, tmp_path):
    next(tmp_path.glob("epoch-2.5-*")).unlink()
    with pytest.raises(ValueError, match=r"missing or damaged.*from a copy\.$"):
        store.load_into(filled(0), {"head": (1, 2.5)})


def holds_the_sibling(folder):
    return toys.same_weights(stored(folder, (1, 5)), filled(7).get_weights())


def test_resuming_and_going_back_take_nothing_of_another_run(tmp_path):
    model, few = compiled(), {"num_predecessors": 2, "save_freq": "epoch"}
    first, trained = [], TrainedEpoch(5, 0.1, 0.2, "SGD", 1.0, None)

    def beside(epoch, logs):
        if epoch == 0:
            first.extend(model.get_weights())
            add_to_run(tmp_path, filled(7), (1, 5), [trained])

    extra = [keras.callbacks.LambdaCallback(on_epoch_end=beside), crash_at(4)]
    with pytest.raises(KeyboardInterrupt):
        fit(model, tmp_path, 6, store=few, extra=extra)
    assert fit(model, tmp_path, 6, store=few, initial_epoch=4).epochs == [3, 6]
    assert holds_the_sibling(tmp_path)

    # Back before the first predecessor that is left, and stopped before there is a new one.
    model.set_weights(first)
    with pytest.warns(UserWarning, match="goes back"), pytest.raises(KeyboardInterrupt):
        fit(model, tmp_path, 2, initial_epoch=1, extra=[crash_at(1)])
    assert PredecessorStore(tmp_path).epochs == []
    assert fit(model, tmp_path, 2, initial_epoch=1).epochs == [2]
    assert holds_the_sibling(tmp_path)
    assert read_manifest(tmp_path).runs[1].history == [trained]
    assert list(read_manifest(tmp_path / "interrupted-1").runs) == [0]


def test_a_new_start_moves_every_run_aside_and_only_overwrite_deletes_them(tmp_path):
    PredecessorStore(tmp_path).add(compiled(), 0.5)
    add_to_run(tmp_path, filled(7), (1, 5))
    with pytest.warns(UserWarning, match="interrupted-1"):
        fit(compiled(1), tmp_path, 1)
    assert holds_the_sibling(tmp_path / "interrupted-1")
    assert list(read_manifest(tmp_path).runs) == [0]
    add_to_run(tmp_path, filled(7), (1, 5))
    fit(compiled(2), tmp_path, 1, store={"overwrite": True})
    assert list(read_manifest(tmp_path).runs) == [0]
    assert not list(tmp_path.glob("epoch-5-*"))
