"""Under JAX and PyTorch, TensorFlow is told to leave the GPUs alone before it starts."""

import importlib.util
import os
import subprocess
import sys
import types
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras_tuner import HyperParameters
from keras_tuner.engine.trial import Trial
from PIL import Image

from keras_pcs import paper
from keras_pcs.models.devices import accelerator_bytes
from keras_pcs.tuner import boards

# No GPU is needed: TensorFlow refuses any change of its devices once it has started.
SCRIPT = """
import sys, tensorflow as tf, keras_pcs.paper
hide, calls = tf.config.set_visible_devices, []
def record(*arguments):
    cpu, = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    calls.append(arguments)
    hide(*arguments)
tf.config.set_visible_devices = record
next(iter(keras_pcs.paper.load_dataset("folder", source=sys.argv[1]).train))
assert calls == [([], "GPU")], calls
"""


def fill(folder):
    for label in "ab":
        (folder / label).mkdir()
        for number in range(10):
            pixels = np.full((4, 4, 3), number + ord(label), "uint8")
            Image.fromarray(pixels).save(folder / label / f"{number}.png")
    return folder


def load(folder):
    paper.load_dataset("folder", source=fill(folder))


def log(folder):
    pytest.importorskip("tensorboard")
    values = HyperParameters()
    values.Fixed("head", 3)
    boards.log_trial(str(folder), Trial(values), {"score": 1.0})


@pytest.mark.parametrize("use", [load, log])
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_the_gpus_are_hidden_unless_tensorflow_trains(tmp_path, monkeypatch, backend, use):
    def started_already(*arguments):
        calls.append(arguments)
        raise RuntimeError("Visible devices cannot be modified after being initialized")

    calls = []
    monkeypatch.setattr(keras.backend, "backend", lambda: backend)
    monkeypatch.setattr(tf.config, "set_visible_devices", started_already)
    use(tmp_path)
    assert calls == ([] if backend == "tensorflow" else [([], "GPU")])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_they_are_hidden_before_tensorflow_starts(tmp_path, backend):
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"{backend} is not installed")
    root = str(Path(__file__).parents[2])
    environment = {**os.environ, "KERAS_BACKEND": backend, "PYTHONPATH": root}
    subprocess.run([sys.executable, "-c", SCRIPT, fill(tmp_path)], env=environment, check=True)


def test_a_gpus_limit_is_read_among_the_visible_devices(monkeypatch):
    """The CPU stands in for it. `list_local_devices` would try to claim hidden ones."""
    listed = tf.compat.v1.Session.list_devices

    def as_gpus(session):
        limits = (device.memory_limit_bytes for device in listed(session))
        return [types.SimpleNamespace(device_type="GPU", memory_limit_bytes=n) for n in limits]

    monkeypatch.setattr(keras.backend, "backend", lambda: "tensorflow")
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: [kind])
    monkeypatch.setattr(tf.compat.v1.Session, "list_devices", as_gpus)
    monkeypatch.setattr(tf.config.experimental, "get_memory_info", lambda _: {"current": 5})
    free, limit = accelerator_bytes()
    assert free == limit - 5 > 0
