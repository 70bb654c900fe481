import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from keras_pcs import PredecessorCheckpoint, PredecessorStore
from keras_pcs.predecessors import manifest
from tests import toys
from tests.predecessors.stores import (
    filled,
    kernels,
)


@pytest.fixture
def store(tmp_path):
    """Every weight equals its epoch."""
    store = PredecessorStore(tmp_path / "run")
    for epoch in (1, 2, 2.5, 4):
        store.add(filled(epoch), epoch)
    return store


@pytest.mark.parametrize(
    ("combination", "expected"),
    [
        ({"first": 1, "second": 2.5, "head": 4.0}, [1, 2.5, 4]),
        ({"second": {1: 0.25, 4: 0.75}}, [0, 3.25, 0]),
        ({"head/kernel": 2, "head": 1}, [0, 0, 2]),
    ],
)
def test_load_into(store, combination, expected):
    model = filled(0)
    model.get_layer("second").trainable = False  # Freezing must not move a weight's place.
    store.load_into(model, combination)
    assert kernels(model) == expected


@pytest.mark.parametrize(
    ("combination", "message"),
    [
        ({"first": 1, "third": 1}, "'third' names no block"),
        ({"first": 1, "head": 3}, r"Epoch 3 is not stored.*\[1, 2, 2.5, 4\]"),
        ({"head": {1: 0.5, 2: 0.6}}, "sum to 1"),
    ],
)
def test_a_bad_combination_changes_nothing(store, combination, message):
    model = filled(0)
    with pytest.raises(ValueError, match=message):
        store.load_into(model, combination)
    assert kernels(model) == [0, 0, 0]


def test_another_network_is_named_with_both_shapes(store):
    for action in (lambda m: store.load_into(m, {"head": 1}), lambda m: store.add(m, 9)):
        with pytest.raises(ValueError, match=r"head/kernel.*\(32, 5\).*\(32, 3\)"):
            action(toys.network(5))


def test_an_epoch_is_never_replaced(store):
    store.add(filled(2), 2)
    with pytest.raises(ValueError, match="must not mix"):
        store.add(filled(7), 2)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-1] + b"\x01"])
def test_a_damaged_file_is_named_and_can_be_pruned(store, damage):
    (path,) = Path(store).glob("epoch-4-*")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=path.name):
        store.load_into(filled(0), dict.fromkeys(store.blocks, 4))
    store.prune([1, 2.5])
    assert store.epochs == [1, 2.5]
    assert len(list(Path(store).glob("*.safetensors"))) == 2


def test_pruning_to_a_count_keeps_the_last(store):
    with pytest.raises(ValueError, match="at least one"):
        store.prune(0)
    store.prune(2)
    assert store.epochs in ([1, 4], [2, 4], [2.5, 4])


@pytest.mark.parametrize("keep", ["2", 2.5, True, None])
def test_an_ambiguous_keep_prunes_nothing(store, keep):
    with pytest.raises(TypeError, match="a count or a list"):
        store.prune(keep)
    assert store.epochs == [1, 2, 2.5, 4]


def test_pruning_a_mistyped_folder_does_not_make_it(tmp_path):
    with pytest.raises(FileNotFoundError, match="no predecessors"):
        PredecessorStore(tmp_path / "typo").prune(1)
    assert not (tmp_path / "typo").exists()


def test_a_store_lists_itself(store, tmp_path):
    store.add(filled(np.nan), 5)
    next(Path(store).glob("epoch-1-*")).unlink()
    size = sum(path.stat().st_size for path in Path(store).glob("*.safetensors"))
    assert repr(store).splitlines() == [
        f"PredecessorStore({os.fspath(store)!r}): 5 predecessors, {size / 1000:.1f}kB",
        "Epochs: 1, 2, 2.5, 4, 5",
        "Diverged: 5",
        "Files missing: 1",
        "Blocks:",
        "  first (224 parameters)",
        "  second (1,056 parameters)",
        "  head (99 parameters)",
    ]
    assert repr(PredecessorStore(tmp_path / "none")).endswith("no predecessors")


def test_a_change_parses_the_manifest_once(store):
    with mock.patch.object(manifest, "_parse", wraps=manifest._parse) as parse:
        store.add(filled(5), 5)
        assert parse.call_count == 1
        store.prune(2)
        assert parse.call_count == 2


def test_files_are_as_readable_as_the_users_others(store, tmp_path):
    (tmp_path / "other").touch()
    modes = {path.stat().st_mode for path in Path(store).glob("[!.]*")}
    assert modes == {(tmp_path / "other").stat().st_mode}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.update(format_version=3), "version 3.*Upgrade"),
        (lambda fields: fields.pop("blocks"), "damaged"),
    ],
)
def test_a_bad_manifest_is_refused(store, change, message):
    path = Path(store) / "predecessors.json"
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match=message):
        store.load_into(filled(0), {"head": 1})


def test_a_second_writer_is_refused_until_the_first_dies(store):
    script = (
        "import filelock, sys; l = filelock.FileLock(sys.argv[1]); l.acquire(); print(); input()"
    )
    command = [sys.executable, "-uc", script, Path(store) / ".pcs-lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert store.epochs == [1, 2, 2.5, 4]
        with pytest.raises(RuntimeError, match="Another training run"):
            store.add(filled(5), 5)
        other.kill()
    store.add(filled(5), 5)
    assert store.epochs[-1] == 5


@pytest.mark.parametrize("directory", ["gs://bucket/run", Path("s3://bucket/run")])
@pytest.mark.parametrize("opener", [PredecessorStore, PredecessorCheckpoint])
def test_a_remote_directory_is_refused(directory, opener):
    with pytest.raises(ValueError, match=f"{str(directory)[:2]}://"):
        opener(directory)
