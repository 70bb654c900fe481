import os
import subprocess
import sys
from pathlib import Path

import keras
import pytest


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="Keras does not distribute on it")
def test_a_trial_runs_on_every_device_of_the_model(tmp_path):
    folder = Path(__file__).parent
    path = os.pathsep.join(map(str, folder.parents[:2]))
    ended = subprocess.run(
        [sys.executable, folder / "on_devices.py", tmp_path],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr[-3000:]
