import types

import pytest

from keras_pcs.models import cgroups, devices

V2 = "anon 300\nfile 650\nshmem 50\n"
V1 = "rss 1\ntotal_cache 650\ntotal_rss 300\ntotal_shmem 50\n"
UNLIMITED = str(2**63 - 4096)
OLD_LISTING = "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/docker/abc\n"


@pytest.mark.parametrize(
    ("listing", "groups", "expected"),
    [
        pytest.param(None, {}, (5000, 8000), id="not Linux"),
        pytest.param("0::/\n", {"": ("1000\n", V2)}, (650, 1000), id="a container"),
        pytest.param("0::/\n", {"": ("max\n", V2)}, (5000, 8000), id="one without a limit"),
        pytest.param("0::/\n", {"": ("200\n", V2)}, (0, 200), id="one that is full"),
        pytest.param("0::/\n", {"": ("7000\n", V2)}, (5000, 7000), id="on a busy machine"),
        pytest.param(
            "0::/job:1/step\n",
            {"job:1": ("1000\n", V2), "job:1/step": ("max\n", V2), "job:2": ("10\n", V2)},
            (650, 1000),
            id="a step of a cluster's job",
        ),
        pytest.param(OLD_LISTING, {"memory": ("1000\n", V1)}, (650, 1000), id="version 1"),
        pytest.param(
            OLD_LISTING, {"memory/docker/abc": (UNLIMITED, V1)}, (5000, 8000), id="1, unlimited"
        ),
    ],
)
def test_the_tightest_limit_counts(tmp_path, monkeypatch, listing, groups, expected):
    files = {"proc/self/cgroup": listing} if listing else {}
    for name, (limit, counts) in groups.items():
        limit_file = "memory.max" if counts is V2 else "memory.limit_in_bytes"
        files[f"sys/fs/cgroup/{name}/{limit_file}"] = limit
        files[f"sys/fs/cgroup/{name}/memory.stat"] = counts
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    machine = types.SimpleNamespace(available=5000, total=8000)
    monkeypatch.setattr("psutil.virtual_memory", lambda: machine)
    assert devices.host_bytes() == expected
