import re
import signal
import types

import numpy as np
import pytest

from keras_pcs import PredecessorStore
from keras_pcs.predecessors.manifest import read_manifest
from keras_pcs.storage.files import FolderLock
from tests.predecessors.stores import stored

POINTS = 25
IN_CI = 3
# A run has 16 batches, and a little over this many operations on the store's files.
COUNTS = {"batches": 16, "operations": 210}


def kill_point(seed):
    unit = "operations" if seed % 5 else "batches"
    count = int(np.random.default_rng(seed).integers(COUNTS[unit])) + 1
    return pytest.param(unit, count, marks=[pytest.mark.slow] * (seed >= IN_CI))


@pytest.fixture(scope="module")
def undisturbed(forked, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    (ending,) = forked(("history", folder))
    assert ending.code == 0
    return types.SimpleNamespace(folder=folder, history=[[], *ending.value])


def sound_epochs(folder):
    """Returns the stored epochs, having read every weight against its checksum."""
    epochs = PredecessorStore(folder).epochs
    for epoch in epochs:
        stored(folder, epoch)
    return epochs


def names(folder):
    return {path.name for path in folder.iterdir()} - {".pcs-lock"}


def check_resuming(forked, folder, undisturbed):
    (ending,) = forked(("train", folder))
    assert ending.code == 0
    assert sound_epochs(folder) == undisturbed.history[-1]
    assert read_manifest(folder).entries == read_manifest(undisturbed.folder).entries
    assert (
        read_manifest(folder).own_run.history == read_manifest(undisturbed.folder).own_run.history
    )
    assert names(folder) == names(undisturbed.folder)


@pytest.mark.parametrize(("unit", "count"), [kill_point(seed) for seed in range(POINTS)])
def test_sigkill_loses_at_most_the_pending_write(forked, undisturbed, tmp_path, unit, count):
    (ending,) = forked(("killed", tmp_path, unit, count))
    assert ending.code == -signal.SIGKILL
    handed_over = len(re.findall("handed over", ending.log))
    assert sound_epochs(tmp_path) in undisturbed.history[max(0, handed_over - 1) :]
    check_resuming(forked, tmp_path, undisturbed)


def test_death_among_the_bytes_of_a_file(forked, undisturbed, tmp_path):
    (ending,) = forked(("cut_short", tmp_path))
    assert ending.code == -signal.SIGXFSZ
    assert any(name.startswith(".partial-epoch-5") for name in names(tmp_path))
    assert sound_epochs(tmp_path) == undisturbed.history[4]
    check_resuming(forked, tmp_path, undisturbed)


def test_a_program_that_ends_first_completes_its_write(forked, tmp_path):
    (ending,) = forked(("failing", tmp_path))
    assert "ZeroDivisionError" in ending.log
    assert sound_epochs(tmp_path) == [1, 2]


def test_a_full_disk_is_named_and_damages_nothing(forked, tmp_path):
    (ending,) = forked(("out_of_room", tmp_path))
    assert ending.code == 0
    told = [re.match("Could not store (.*?) in .*File too large", text)[1] for text in ending.value]
    assert told == ["the plan", "epoch 5", "epoch 9"]
    assert sound_epochs(tmp_path) == [3, 6, 8]  # 6 takes the place of 5 in the plan.
    assert names(tmp_path) == {"predecessors.json", *read_manifest(tmp_path).files}


def test_a_second_training_run_is_refused_and_changes_nothing(forked, tmp_path):
    forked(("failing", tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with FolderLock(tmp_path):
        (ending,) = forked(("train", tmp_path))
    assert "Another training run or search is writing" in ending.log
    assert "handed over" not in ending.log
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
