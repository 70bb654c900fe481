import types

import keras
import pytest

from keras_pcs.engine.replicas import Replicas
from tests import toys


@pytest.mark.parametrize(("axis", "count"), [("batch", 2), ("model", 3)])
def test_replicas_are_counted_by_what_every_supported_keras_has(monkeypatch, axis, count):
    model = toys.network()
    mesh = keras.distribution.DeviceMesh((2, 3), ["batch", "model"], [f"cpu:{i}" for i in range(6)])
    distribution = types.SimpleNamespace(device_mesh=mesh, batch_dim_name=axis)
    monkeypatch.setattr(keras.distribution, "distribution", lambda: distribution)
    assert Replicas(model).count == count
