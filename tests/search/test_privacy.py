"""Nothing of a sample is in what a user passes on."""

import base64
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import keras_pcs
from keras_pcs.data.identity import hash_rows
from tests import toys
from tests.search.test_verdict import QUICK, leaning

HEADING = "Confidence in each pixel"


def contents(folder):
    files = [path for path in folder.iterdir() if path.is_file()]
    archives = [zipfile.ZipFile(path) for path in files if path.suffix == ".keras"]
    inside = [archive.read(name) for archive in archives for name in archive.namelist()]
    return b"".join([*map(Path.read_bytes, files), *inside])


def traces(hashes):
    return [form for h in hashes for form in (h.tobytes(), str(h).encode(), f"{h:x}".encode())]


def test_no_row_and_no_hash_of_one_is_saved_shown_or_logged(tmp_path):
    run = leaning(tmp_path / "run", 1, 0)
    result = run.search(None, **QUICK).search(0, verbose=0)
    result.save(folder := tmp_path / "result")
    result.save_report(folder / "page.html")
    passed_on = contents(folder) + json.dumps(result.to_dict()).encode()
    x = np.vstack([run.train[0], run.validation[0]])
    assert not any(
        trace in passed_on for trace in [*traces(hash_rows(x)), *map(np.ndarray.tobytes, x)]
    )

    # A result that was never saved can still tell a part of its own data.
    part = tuple(array[:200] for array in run.validation)
    assert "optimistic" in result.compare(part).verdict
    assert "takes your word" in " ".join(str(keras_pcs.load_result(folder).compare(part)).split())


def test_a_subgroup_of_one_sample_is_not_reported(tmp_path):
    result = leaning(tmp_path, 1, 0).search(None, **QUICK).search(0, verbose=0)
    comparison = result.compare(toys.problem(100, 5), by=["Ann Example"] + ["others"] * 99)
    assert list(comparison.to_dict()["subgroups"]) == ["others"]
    assert "Ann" not in str(comparison)


def test_saving_a_version_1_result_again_drops_its_hashes_and_images(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("result_v1"), tmp_path / "result")
    index = json.loads((folder / "result.json").read_text())
    pixels = base64.b64encode(np.random.default_rng(0).bytes(8 * 8 * 5)).decode()
    index["comparison"]["pictures"] = [
        {"title": "row 3", "height": 8, "width": 8, "pixels": pixels}
    ]
    (folder / "result.json").write_text(json.dumps(index))
    hashes = np.concatenate(list(safetensors.numpy.load_file(folder / index["seen"]).values()))

    old = keras_pcs.load_result(folder)
    for examples in (0, 1):
        old.save_report(tmp_path / "page.html", examples=examples)
        assert (HEADING in (tmp_path / "page.html").read_text("utf-8")) == bool(examples)
    old.save(folder)
    assert not any(trace in contents(folder) for trace in [pixels.encode(), *traces(hashes)])
    assert keras_pcs.load_result(folder).to_dict() == old.to_dict()
    assert old.thresholds is None
    with pytest.raises(ValueError, match="`examples` must be"):
        old.save(folder, examples=-1)
