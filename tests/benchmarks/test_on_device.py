"""The parts of the suite `gpu` that its rehearsal does not check."""

import os
import time

import keras
import numpy as np

from benchmarks.tasks.on_device import Augment, DeviceBatches
from benchmarks.timing import device_use


def test_each_image_is_shifted_mirrored_and_holed_in_training_alone():
    rows, columns = np.mgrid[1:33, 1:33]
    x = np.tile(np.stack([rows, columns], axis=-1), (200, 1, 1, 1)).astype("float32")
    np.testing.assert_array_equal(keras.ops.convert_to_numpy(Augment()(x)), x)
    changed = keras.ops.convert_to_numpy(Augment()(x, training=True))
    assert set((changed[..., 0] == 0).sum(axis=(1, 2))) == {64}
    down, across = changed[:, 15, :, 0].max(axis=1), changed[:, :, :, 1].max(axis=1)
    assert set(down - 16) == set(range(-4, 5))
    assert 0.3 < np.mean(across[:, 20] < across[:, 10]) < 0.7


def test_an_epoch_has_each_sample_once_with_its_label():
    batches = DeviceBatches((10 * np.arange(13), np.arange(13)), 4)
    orders = []
    for _ in range(2):
        x, y = np.hstack([list(map(keras.ops.convert_to_numpy, batches[n])) for n in range(3)])
        assert len(set(y)) == 12
        np.testing.assert_array_equal(x, 10 * y)
        orders.append(y.tolist())
        batches.on_epoch_end()
    assert orders[0] != orders[1]


def test_the_busy_share_is_the_mean_of_the_drivers_readings(tmp_path, monkeypatch):
    tool, done = tmp_path / "nvidia-smi", tmp_path / "done"
    tool.write_text(f"#!/bin/sh\nprintf '20\\n[N/A]\\n70\\n'\n: >'{done}'\nexec sleep 60\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with device_use() as found:
        for _ in range(3000):
            time.sleep(0.01 * (not done.exists()))
    assert found == {"busy": 0.45}
    monkeypatch.setenv("PATH", "")
    with device_use() as found:
        pass
    assert found == {"busy": None}
