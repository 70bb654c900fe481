import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_pcs
from tests import toys

# Each backend reads what the one before it wrote.
WRITER = {"tensorflow": "torch", "jax": "tensorflow", "torch": "jax"}[keras.backend.backend()]
SCRIPT = """
import sys, numpy as np, toys
model = toys.network(norm=True)
toys.train(model, sys.argv[1], toys.problem(150, 1), None, epochs=30)
np.save(sys.argv[1] + "/predicted.npy", model.predict_on_batch(toys.problem(2000, 3)[0]))
"""


@pytest.mark.skipif(not importlib.util.find_spec(WRITER), reason=f"{WRITER} is not installed")
def test_a_store_written_on_one_backend_is_searched_on_another(tmp_path):
    path = os.pathsep.join(map(str, Path(__file__).parents[1:3]))
    environment = {**os.environ, "KERAS_BACKEND": WRITER, "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], env=environment, check=True)
    model, store = toys.network(norm=True), keras_pcs.PredecessorStore(tmp_path)
    store.load_into(model, dict.fromkeys(store.blocks, 30))
    test = toys.problem(2000, 3)
    np.testing.assert_allclose(
        model.predict_on_batch(test[0]), np.load(tmp_path / "predicted.npy"), atol=1e-5
    )
    run = toys.Run(model, store, toys.problem(150, 1), toys.problem(600, 2))
    assert run.search(None).search(4, verbose=0).compare(test).outcome == "better"
