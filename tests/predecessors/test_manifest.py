"""The manifest of a store, which may be a stranger's."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_pcs import PredecessorStore
from keras_pcs.predecessors import manifest as module
from keras_pcs.predecessors.combination import tidy_epoch
from keras_pcs.predecessors.history import TrainedEpoch
from keras_pcs.predecessors.manifest import Entry, Manifest, Progress, StoredRun, WeightSpec
from tests.predecessors.stores import (
    tiny,
)

NAME = module.MANIFEST_NAME
# Each was written once. Never make them anew: every later release must open them as they are.
VERSION_1, VERSION_2 = (Path(__file__).with_name(f"store_v{version}") for version in (1, 2))
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(VERSION_2, tmp_path / "run")


def load_all(folder):
    store = PredecessorStore(folder)
    store.load_into(tiny(), dict.fromkeys(store.blocks, 2))


def test_a_version_2_store_opens_and_is_written_back_as_it_was(folder):
    model, manifest = tiny(), module.read_manifest(folder)
    PredecessorStore(folder).load_into(model, {"second": 0.5, "head": {2: 0.5, (1, 1): 0.5}})
    # Each weight counts up from 10 times its epoch, plus 100 times its run, or from 0 if frozen.
    for weight, start in zip(model.get_weights(), [0, 0, 5, 5, 65, 65], strict=True):
        assert weight.ravel().tolist() == list(range(start, start + weight.size))
    assert [run.history for run in manifest.runs.values()] == [
        [(1, 0.1, 0.2, "SGD", 0.75, 0.5), (2, 0.01, 0.1, "SGD", 0.25, 0.75)],
        [(1, 0.001, 0.001, "Adam", 0.5, None)],
    ]
    module.write_manifest(folder, manifest)
    assert (folder / NAME).read_bytes() == (VERSION_2 / NAME).read_bytes()


def places(value, path=()):
    """Yields the path of every value in some JSON."""
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def change(folder, place, value, source):
    fields = holder = json.loads((source / NAME).read_text())
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    (folder / NAME).write_text(json.dumps(fields))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (["format_version"], "1"),
        (["format_version"], 0),
        (["weights"], []),
        (["weights", 0, "shape"], [10**9, 10**9]),
        (["weights", 0, "shape"], [-1, 2]),
        (["weights", 0, "shape"], [1] * 10**5),
        (["weights", 0, "dtype"], "S1000000000"),
        (["weights", 0, "dtype"], "object"),
        (["weights", 0, "label"], ["x"]),
        (["blocks"], [[0, 1, 2, 3, 4, 5]]),
        (["blocks", "first"], [0, 1.0]),
        (["blocks", "first"], [0, 10**12]),
        (["blocks", "empty"], []),
        (["entries"], {}),
        (["entries", 0, "epoch"], "1"),
        (["entries", 0, "epoch"], 1),
        (["entries", 0, "epoch"], float("nan")),
        (["entries", 0, "epoch"], 10**400),
        (["entries", 0, "epoch"], -1.0),
        (["entries", 0, "files"], []),
        (["entries", 0, "files", 0], "../epoch-1-0123456789abcdef.safetensors"),
        (["entries", 0, "files", 0], "/epoch-1-0123456789abcdef.safetensors"),
        (["entries", 0, "checksums"], "abcdef"),
        (["entries", 0, "logs"], {"val_loss": "low"}),
        (["entries", 0, "logs"], {"val_loss": float("inf")}),
        (["entries", 0, "logs"], {"val_loss": 10**400}),
        (["entries", 0, "epoch"], True),
        (["entries", 0, "epoch"], 0.1234567),
        (["entries", 0, "checksums", 0], 2**64),
        (["entries", 0, "finite"], "no"),
        (["progress", "steps"], -1),
        (["progress", "offset"], 10**30),
        (["progress", "start"], 99),
        (["progress", "steps"], 0),
        (["progress", "states"], "all"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_absurd_sizes_and_wrong_types_are_refused(folder, place, value):
    in_a_run = ["runs", "0"] if place[0] in ("entries", "progress") else []
    for source, where in [(VERSION_1, place), (VERSION_2, [*in_a_run, *place])]:
        change(folder, where, value, source)
        with pytest.raises(ValueError, match=f"{NAME}' is damaged"):
            module.read_manifest(folder)


EMPTY_RUN = {"entries": [], "progress": {}, "history": []}


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ([], {"1": EMPTY_RUN}),
        (["-1"], EMPTY_RUN),
        (["first"], EMPTY_RUN),
        (["1"], {}),
        (["1", "entries", 0, "files", 0], "../epoch-1-0123456789abcdef.safetensors"),
        (["1", "history", 0], [1]),
        (["0", "history", 0, 0], 2),
        (["0", "history", 0, 0], -1),
        (["0", "history", 0, 1], float("nan")),
        (["0", "history", 0, 1], "high"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_impossible_runs_and_histories_are_refused(folder, place, value):
    change(folder, ["runs", *place], value, VERSION_2)
    with pytest.raises(ValueError, match=f"{NAME}' is damaged"):
        module.read_manifest(folder)


@pytest.mark.parametrize(
    "text", [b"", b"[]", b"null", b"\xff\xfe{", b"[" * 10**5, b"9" * 10**5], ids=lambda t: t[:5]
)
def test_text_that_is_no_manifest_is_refused(folder, text):
    (folder / NAME).write_bytes(text)
    with pytest.raises(ValueError, match="damaged"):
        module.read_manifest(folder)


def test_a_huge_manifest_is_neither_read_nor_written(folder, monkeypatch):
    manifest = module.read_manifest(folder)
    monkeypatch.setattr(module, "_MAX_BYTES", 100)
    monkeypatch.delattr(Path, "read_bytes")
    with pytest.raises(ValueError, match="at most 100 bytes"):
        module.read_manifest(folder)
    with pytest.raises(OSError, match="fewer predecessors"):
        module.write_manifest(folder, manifest)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=4,
)


@pytest.mark.parametrize("source", [VERSION_1, VERSION_2], ids=lambda path: path.name)
def test_any_changed_value_gives_a_usable_store_or_names_a_file(tmp_path, source):
    folder = shutil.copytree(source, tmp_path / "run")
    store, model = PredecessorStore(folder), tiny()

    @SEEDED
    @given(st.sampled_from(list(places(json.loads((folder / NAME).read_text())))), JSON)
    def check(place, value):
        change(folder, place, value, source)
        listing, refusal = repr(store), str(folder)
        try:
            for epoch in store.epochs:
                store.load_into(model, dict.fromkeys(store.blocks, epoch))
        except ValueError as error:
            refusal = str(error)
        assert str(folder) in refusal
        assert listing.replace("\n", "").isprintable()

    check()


@st.composite
def manifests(draw):
    whole, text = st.integers(0, 2**32 - 1), st.text(max_size=8)
    shapes, dtypes = st.lists(st.integers(0, 99), max_size=4), ["float32", "bfloat16", "int8"]
    specs = st.builds(WeightSpec, text, shapes, st.sampled_from(dtypes))
    weights = draw(st.lists(specs, min_size=1, max_size=4))
    blocks = {}
    for index in range(len(weights)):
        blocks.setdefault(draw(text), []).append(index)
    finite = st.floats(allow_nan=False, allow_infinity=False)
    figure = st.none() | finite

    def run():
        entries = [
            Entry(
                epoch,
                [f"epoch-{epoch}-0123456789abcdef.safetensors"],
                [draw(whole) for _ in weights],
                draw(st.dictionaries(text, finite)),
                draw(st.booleans()),
            )
            for epoch in sorted(draw(st.sets(st.floats(0, 1e18).map(tidy_epoch), max_size=3)))
        ]
        start = draw(whole)
        progress = Progress(draw(whole), start, start + 1 + draw(whole), None, [draw(text)])
        history = [
            TrainedEpoch(epoch, *map(draw, [figure, figure, st.none() | text, figure, figure]))
            for epoch in sorted(draw(st.sets(whole, max_size=2)))
        ]
        return StoredRun(entries, progress, history)

    return Manifest(weights, blocks, {n: run() for n in {0} | draw(st.sets(whole, max_size=1))})


def test_whatever_is_written_reads_back(tmp_path):
    @settings(SEEDED, max_examples=50)
    @given(manifests())
    def check(manifest):
        module.write_manifest(tmp_path, manifest)
        assert module.read_manifest(tmp_path) == manifest

    check()


@pytest.mark.parametrize("pattern", [NAME, "epoch-2-*", "frozen-*"])
@pytest.mark.parametrize("kind", ["link", "pipe"])
def test_nothing_outside_the_folder_is_read(folder, tmp_path, pattern, kind):
    if os.name != "posix":
        pytest.skip("needs links and pipes")
    (path,) = folder.glob(pattern)
    outside = path.rename(tmp_path / "outside")
    path.symlink_to(outside) if kind == "link" else os.mkfifo(path)
    with pytest.raises(ValueError, match=f"{path.name}' is a link"):
        load_all(folder)


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_nothing_outside_the_folder_is_written_or_deleted(folder, tmp_path):
    (tmp_path / "outside").mkdir()
    mine = tmp_path / "outside" / NAME
    mine.write_text("mine")
    (folder / ".pcs-lock").symlink_to(mine)
    with pytest.raises(ValueError, match="pcs-lock' is a link"):
        PredecessorStore(folder).prune(1)
    (folder / ".pcs-lock").unlink()
    for name in (f".partial-{NAME}", "epoch-9-0123456789abcdef.safetensors"):
        (folder / name).symlink_to(mine.parent)
    PredecessorStore(folder).prune([2])
    assert PredecessorStore(folder).epochs == [2]
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("pattern", [NAME, "epoch-2-*"])
def test_a_pickle_is_never_run(folder, tmp_path, pattern):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (path,) = folder.glob(pattern)
    path.write_bytes(pickle.dumps(Marker()))
    with pytest.raises(ValueError, match=f"{path.name}' is .*damaged"):
        load_all(folder)
    assert not (tmp_path / "ran").exists()


def test_a_tensor_file_that_claims_an_absurd_size_is_refused(folder):
    (path,) = folder.glob("epoch-2-*")
    claim = {"second/2": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}
    header = json.dumps(claim).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(ValueError, match=path.name):
        load_all(folder)
