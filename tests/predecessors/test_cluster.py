import contextlib
import socket

import pytest

from keras_pcs import PredecessorStore
from tests import toys
from tests.predecessors.stores import stored

SEEN = 2  # The position of the weight that counts samples, of which an epoch has 32.


def check(ending, folder):
    assert ending.code == 0
    replicas, ends = ending.value
    assert replicas == 2
    # Only the store knows that the second `fit` has too small a share for a stop inside its epoch.
    assert PredecessorStore(folder).epochs == [0.5, 1, 2]
    assert [stored(folder, epoch)[SEEN].item() for epoch in (0.5, 1, 2)] == [16, 32, 64]
    assert all(toys.same_weights(stored(folder, i), end) for i, end in enumerate(ends, 1))


@pytest.mark.parametrize(("backend", "job"), [("tensorflow", "mirrored"), ("jax", "data_parallel")])
def test_two_devices(forked, tmp_path, backend, job):
    (ending,) = forked((job, tmp_path), backend=backend)
    check(ending, tmp_path)


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_of_two_processes_only_the_chief_writes(forked, tmp_path, backend):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        addresses = [f"127.0.0.1:{free.getsockname()[1]}" for free in sockets]
    # A folder for each, as on two machines.
    calls = [(f"{backend}_worker", tmp_path / str(index), index, addresses) for index in range(2)]
    chief, other = forked(*calls, backend=backend)
    check(chief, tmp_path / "0")
    assert toys.same_weights(stored(tmp_path / "0" / "added", 2), chief.value[1][-1])
    assert other.code == 0
    assert not (tmp_path / "1").exists()
