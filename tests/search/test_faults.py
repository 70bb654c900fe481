"""Searches that are killed, run out of room, meet another, or get a stranger's journal."""

import errno
import gc
import io
import json
import os
import shutil
import signal
import sys
import tempfile
import time
import tracemalloc
import types
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_pcs import FineTuning, PredecessorStore, calibrate
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.strategies import RandomSearch
from keras_pcs.study.identity import Identity
from keras_pcs.study.journal import Journal
from tests import toys

POINTS = 25
IN_CI = 2
# The search of `jobs.py` has a little over this many of each.
COUNTS = {"steps": 145, "operations": 135}
QUICK = {"strategy": RandomSearch(), "fine_tune": None, "blend": False}


def kill_point(seed):
    unit = "operations" if seed % 3 else "steps"
    count = int(np.random.default_rng(seed).integers(COUNTS[unit])) + 1
    return pytest.param(unit, count, marks=[pytest.mark.slow] * (seed >= IN_CI))


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def undisturbed(forked, tmp_path_factory):
    store, journals = tmp_path_factory.mktemp("store"), tmp_path_factory.mktemp("journals")
    forked(("train", store))
    before = contents(store)
    (ending,) = forked(("search", store, journals))
    assert ending.code == 0
    return types.SimpleNamespace(store=store, stored=before, journals=journals, **vars(ending))


@pytest.mark.parametrize(("unit", "count"), [kill_point(seed) for seed in range(POINTS)])
def test_after_sigkill_a_search_ends_as_an_unbroken_one(forked, undisturbed, tmp_path, unit, count):
    (killed,) = forked(("search", undisturbed.store, tmp_path, unit, count))
    assert killed.code == -signal.SIGKILL
    (resumed,) = forked(("search", undisturbed.store, tmp_path))
    assert resumed.value[:2] == undisturbed.value[:2]
    assert toys.same_weights(resumed.value[2], undisturbed.value[2])
    assert (killed.log + resumed.log).count("recorded") <= undisturbed.log.count("recorded")
    assert contents(tmp_path) == contents(undisturbed.journals)
    assert contents(undisturbed.store) == undisturbed.stored


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("failing", range(1, 6))
def test_a_full_disk_is_named_and_the_same_call_resumes(run, tmp_path, monkeypatch, failing):
    search, left = run.search(tmp_path, **QUICK), iter(range(failing - 1, -1, -1))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda file: next(left) or no_room())
        with pytest.raises(OSError, match=r"journal in .*No space left.*same call resumes"):
            search.search(2, verbose=0)
    assert len(search.search(2, verbose=0).trials) == 2
    (lines,) = tmp_path.glob("*/records.jsonl")
    kinds = {json.loads(line)["kind"] for line in lines.read_text().splitlines()}
    assert len(list(tmp_path.rglob("*best-*"))) == len(kinds)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_full_temporary_folder_is_named(run, tmp_path, monkeypatch, streamed):
    import tensorflow as tf

    class Full(io.BytesIO):
        write = no_room

    monkeypatch.setattr(tempfile, "TemporaryFile", Full)
    batches = tf.data.Dataset.from_tensor_slices(run.validation).batch(32)
    with pytest.raises(OSError, match=r"No room for a temporary file in .*TMPDIR"):
        run.search(tmp_path, validation_data=batches if streamed else run.validation)


def test_a_second_search_on_one_journal_is_refused(forked, undisturbed):
    (header,) = undisturbed.journals.glob("*/settings.json")
    fields, before = json.loads(header.read_bytes()), contents(undisturbed.journals)
    with Journal(undisturbed.journals, Identity(fields["settings"], fields["probes"])):
        (ending,) = forked(("search", undisturbed.store, undisturbed.journals))
    assert "Another training run or search is writing" in ending.log
    assert contents(undisturbed.journals) == before


def test_a_read_only_store_is_searched_with_its_journal_elsewhere(run, tmp_path, monkeypatch):
    store = shutil.copytree(run.folder, tmp_path / "store", ignore=lambda *_: [".pcs-lock"])
    make, before = Path.mkdir, (contents(store), store.stat().st_mtime_ns)

    def refusing(path, *arguments, **options):  # File modes would not stop the superuser.
        if path.is_relative_to(store):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        make(path, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", refusing)
    copy = toys.Run(run.model, store, run.train, run.validation)
    with pytest.raises(OSError, match=r"Read-only.*Allow writing.*`journal_directory`"):
        copy.search(None, **QUICK).search(1, verbose=0)
    assert copy.search(tmp_path / "journal", **QUICK).search(1, verbose=0).trials
    assert (contents(store), store.stat().st_mtime_ns) == before


@pytest.mark.parametrize(
    "pattern", ["searches", "searches/*", "*/*/*.json", "*/*/*.jsonl", "*/*/b*"]
)
def test_a_journal_that_leads_out_of_the_store_is_refused(run, tmp_path, pattern):
    store = shutil.copytree(run.folder, tmp_path / "store")
    copy = toys.Run(run.model, store, run.train, run.validation)
    copy.search(None, **QUICK).search(0, verbose=0)
    path, outside = next(store.glob(pattern)), tmp_path / "outside"
    outside.mkdir()
    path.symlink_to(path.rename(outside / path.name))
    before = contents(outside)
    with pytest.raises(ValueError, match="is a link"):
        copy.search(None, **QUICK).search(1, verbose=0)
    assert contents(outside) == before
    assert PredecessorStore(store).epochs


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("settings.json", '{"format_version": 4}', "version 4.*Upgrade"),
        ("settings.json", '{"format_version": 1, "probes": "x"}', "damaged"),
        ("settings.json", "[" * 100_000, "damaged"),
        ("records.jsonl", '{"trial": {"combination": 3}}\n', "damaged"),
        ("records.jsonl", "\0\0\n", "damaged"),
    ],
    ids=range(5),
)
def test_a_damaged_or_newer_journal_is_named(tmp_path, name, text, message):
    with Journal(tmp_path, Identity({}, {})) as journal:
        (journal.folder / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        Journal(tmp_path, Identity({}, {}))


def test_500_trials_leave_memory_and_disk_flat(tmp_path, monkeypatch):
    model = toys.network(300)
    store = toys.drifted_store(model, tmp_path / "store", epochs=9)
    size = 4 * model.count_params()
    run, append, held = (
        toys.Run(model, store, toys.problem(9, 0), toys.problem(32, 1)),
        Journal.append,
        [],
    )

    def measuring(journal, record, weights):
        append(journal, record, weights)
        if (count := len(journal.current({"trial": record.stamp}))) == 450:
            tracemalloc.start()
        if count in (460, 500):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])

    monkeypatch.setattr(Journal, "append", measuring)
    try:
        trials = (
            run.search(tmp_path / "journal", calibration=None, **QUICK)
            .search(500, verbose=0)
            .trials
        )
    finally:
        tracemalloc.stop()
    assert len(trials) == 500
    # A trial leaves its record: far less than its weights, or its predictions, which are as large.
    assert (held[1] - held[0]) / 40 < size / 10
    assert sum(map(len, contents(tmp_path / "journal").values())) < 1.1 * size + 520 * 700


@pytest.mark.parametrize("size", [10, 1_000_000], ids=["buffered", "written at once"])
def test_a_full_temporary_folder_gives_one_error_and_no_stray_one(monkeypatch, size):
    resource = pytest.importorskip("resource")
    stray, limits = [], resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setattr(sys, "unraisablehook", stray.append)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, limits[1]))
    try:
        with pytest.raises(OSError, match=r"No room for a temporary file in .*TMPDIR"):
            ParkedWeights((index, np.zeros(size)) for index in range(1000))
        gc.collect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not stray


@pytest.mark.parametrize("given", [False, True])
def test_the_constructor_warns_of_a_journal_that_it_could_not_write(
    run, tmp_path, monkeypatch, given
):
    # File modes would not stop the superuser.
    closed, access = tmp_path if given else run.folder, os.access
    monkeypatch.setattr(
        os, "access", lambda p, *a, **k: not Path(p).is_relative_to(closed) and access(p, *a, **k)
    )
    with pytest.warns(UserWarning, match=r"read-only.*writable `journal_directory`"):
        run.search(tmp_path / "not" / "made" if given else None, **QUICK)


def test_a_sample_without_a_finite_prediction_is_named_before_any_work(tmp_path):
    keras.utils.set_random_seed(0)
    # On some processors a ReLU turns NaN into 0.
    hidden, head = keras.layers.Dense(8, "tanh"), keras.layers.Dense(3, "softmax")
    model = keras.Sequential([keras.Input((toys.FEATURES,)), hidden, head])
    run = toys.train(
        model, tmp_path / "store", toys.problem(512, 0), toys.problem(200, 1), epochs=4
    )
    x, y = toys.problem(200, 7)
    x[137, 2] = np.nan
    message = r"1 of the 200 samples in `{}`, first in row 137\b".format
    for options in [{}, {"holdout": 0.5}]:
        with pytest.raises(ValueError, match=message("validation_data")):
            run.search(tmp_path, validation_data=(x, y), **QUICK, **options)
    with pytest.raises(ValueError, match=message("holdout")):
        run.search(tmp_path, holdout=(x, y), **QUICK)
    with pytest.raises(ValueError, match=message("validation_data")):
        calibrate(run.model, (x, y))
    with pytest.raises(ValueError, match=message("data")):
        run.search(tmp_path, **QUICK).search(0, verbose=0).compare((x, y))


def test_a_migrated_journal_is_not_taken_for_the_search_whose_name_it_has(tmp_path):
    before = Identity({"holdout": None}, {})
    with Journal(tmp_path, before) as old:
        header = old.folder / "settings.json"
    header.write_text(json.dumps(json.loads(header.read_bytes()) | {"format_version": 2}))
    with Journal(tmp_path, Identity({"holdout": "data"}, {}, lambda _: before)) as migrated:
        assert migrated.folder == old.folder
    with Journal(tmp_path, before) as other:
        assert other.folder != old.folder


def test_a_rate_that_differs_in_its_last_digits_resumes_the_same_journal(run, tmp_path):
    for rate, journals in [(1e-3, 1), (1e-3 * (1 + 2e-7), 1), (1.01e-3, 2), (1e-3, 2)]:
        options = QUICK | {"fine_tune": FineTuning(learning_rate=rate), "calibration": None}
        run.search(tmp_path, **options).search(0, verbose=0)
        assert len(list(tmp_path.iterdir())) == journals


def test_trials_run_on_a_clock_that_has_not_ticked(run, tmp_path, monkeypatch):
    search, now = run.search(tmp_path, **QUICK), time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)
    assert len(search.search(2, verbose=0).trials) == 2
