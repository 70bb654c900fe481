import contextlib
import importlib.util
import json
import os
import pickle
import subprocess
import sys
import types
from pathlib import Path

import keras
import pytest

from tests import toys


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """An overfitted network with batch norm and dropout. No test changes it."""
    model = toys.network(norm=True, dropout=0.1)
    folder = tmp_path_factory.mktemp("run")
    return toys.train(model, folder, toys.problem(150, 1), toys.problem(600, 2), epochs=30)


@pytest.fixture(scope="session")
def forked(tmp_path_factory):
    """Runs calls of `jobs.py` side by side, each in a fresh process, and returns how each ended."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    servers, stack = {}, contextlib.ExitStack()

    def run(*calls, backend=None):
        backend = backend or keras.backend.backend()
        if importlib.util.find_spec(backend) is None:
            pytest.skip(f"{backend} is not installed")
        if backend not in servers:
            server = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("jobs.py")],
                env={**os.environ, "KERAS_BACKEND": backend, "CUDA_VISIBLE_DEVICES": ""},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            servers[backend] = stack.enter_context(server)
        outputs = [tmp_path_factory.mktemp("job") for _ in calls]
        request = json.dumps(list(zip(outputs, calls, strict=True)), default=str)
        print(request, file=servers[backend].stdin, flush=True)
        codes = json.loads(servers[backend].stdout.readline())
        return [ending(output, code) for output, code in zip(outputs, codes, strict=True)]

    def ending(output, code):
        path, log = output / "value", (output / "log").read_text()
        print(log)  # pytest shows it if the test fails.
        value = pickle.loads(path.read_bytes()) if path.exists() else None
        return types.SimpleNamespace(code=code, log=log, value=value)

    with stack:
        yield run
