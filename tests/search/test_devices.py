import os
import subprocess
import sys
from pathlib import Path

import keras
import pytest


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="Keras does not distribute on it")
@pytest.mark.parametrize("extent", ["trial", pytest.param("search", marks=pytest.mark.slow)])
def test_the_work_runs_on_every_device_of_the_model(tmp_path, extent):
    folder = Path(__file__).parent
    path = os.pathsep.join(map(str, folder.parents[:2]))
    ended = subprocess.run(
        [sys.executable, folder / "on_devices.py", tmp_path, extent],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr[-3000:]
