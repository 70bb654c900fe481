"""Stores of format version 1. Never make them anew: every release must open them as they are."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_pcs import PredecessorCheckpoint, PredecessorStore
from keras_pcs.predecessors.manifest import MANIFEST_NAME, read_manifest, write_manifest
from keras_pcs.predecessors.reader import StoreReader
from tests.predecessors.stores import (
    fit,
    tiny,
)

VERSION_1 = Path(__file__).with_name("store_v1")
# Filled by two calls of `fit`, with the callback of release 54366dc.
TRAINED = Path(__file__).with_name("store_v1_trained")
INPUTS, LABELS = np.linspace(-1, 1, 8)[:, None], np.array([0, 0, 1, 0, 1, 0, 1, 1])
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "run")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_version_1_store_opens(folder):
    store, model = PredecessorStore(folder), tiny()
    assert (store.epochs, store.blocks) == ([0.5, 1, 2], ["first", "second", "head"])
    assert "Best by validation loss: 1\n" in repr(store)
    store.load_into(model, {"second": 0.5, "head": {1: 0.5, 2: 0.5}})
    # Each weight counts up from 10 times its epoch, or from 0 if it is frozen.
    for weight, start in zip(model.get_weights(), [0, 0, 5, 5, 15, 15], strict=True):
        assert weight.ravel().tolist() == list(range(start, start + weight.size))
    assert {path.name for path in folder.iterdir()} == {path.name for path in VERSION_1.iterdir()}


def test_a_version_1_store_can_be_continued_and_pruned(folder):
    store, model = PredecessorStore(folder), tiny()
    store.load_into(model, dict.fromkeys(store.blocks, 2))
    model.compile("sgd", "hinge")
    checkpoint = PredecessorCheckpoint(folder)
    model.fit(np.ones((1, 1)), np.ones((1, 2)), callbacks=[checkpoint], verbose=0)
    assert store.epochs == [0.5, 1, 2, 3]
    store.prune(1)
    assert store.epochs == [1, 2, 3]  # The best by loss, the best by accuracy, and the last.


@pytest.mark.parametrize("source", [VERSION_1, TRAINED], ids=lambda path: path.name)
def test_writing_makes_it_version_2_and_loses_no_field(tmp_path, source):
    write_manifest(tmp_path, read_manifest(source))
    old, new = (json.loads((path / MANIFEST_NAME).read_text()) for path in (source, tmp_path))
    run = {"entries": old.pop("entries"), "progress": old.pop("progress"), "history": []}
    assert new == old | {"format_version": 2, "runs": {"0": run}}


def test_a_read_only_store_of_a_release_opens_whole_and_stays_as_it_is(tmp_path):
    folder, model = shutil.copytree(TRAINED, tmp_path / "run"), tiny()
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o555)
    store, reader = PredecessorStore(folder), StoreReader(folder)
    assert (store.epochs, reader.history) == ([0.5, 1, 1.5, 2, 3], [])
    for epoch in (1, 2, 3):
        store.load_into(model, dict.fromkeys(store.blocks, epoch))
        logged = reader.entry(epoch).logs["val_loss"]
        assert float(LOSS(LABELS, model(INPUTS))) == pytest.approx(logged, rel=1e-5)
    assert contents(folder) == contents(TRAINED)
    folder.chmod(0o755)


def test_its_history_begins_where_it_is_resumed(tmp_path):
    folder, model = shutil.copytree(TRAINED, tmp_path / "run"), tiny()
    (store := PredecessorStore(folder)).load_into(model, dict.fromkeys(store.blocks, 3))
    model.compile(keras.optimizers.SGD(0.25), LOSS)
    fit(model, folder, 2, x=INPUTS, y=LABELS, initial_epoch=1)
    assert store.epochs == [0.5, 1, 1.5, 2, 3, 4]
    assert [trained[:2] for trained in StoreReader(folder).history] == [(4, 0.25)]
