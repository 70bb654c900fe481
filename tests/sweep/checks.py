"""The rule that the sweep tests: what Keras can save and reload, we can calibrate."""

import warnings
import zlib

import keras
import numpy as np
import pytest
from scipy import optimize, special

import keras_pcs
from keras_pcs.models.copy.model import run_eagerly
from tests import toys

SIZE = 192
TEMPERATURE = 2.5


def seeded(name):
    """Seeds Keras by a case's name, and returns a generator for its data."""
    seed = zlib.crc32(name.encode()) % 2**31
    keras.utils.set_random_seed(seed)
    return np.random.default_rng(seed)


def inputs_for(x):
    def symbolic(array):
        return keras.Input(
            array.shape[1:], dtype="string" if array.dtype == object else array.dtype
        )

    return keras.tree.map_structure(symbolic, x)


def run(model, x):
    return np.asarray(run_eagerly(model, x), "float64")


def spread(head, logits):
    """Rescales a linear layer that gave these logits, so that its model is confident."""
    logits = logits.reshape(-1, logits.shape[-1])
    scale = 3 / logits.std(axis=0)
    kernel, bias = head.get_weights()
    head.set_weights([kernel * scale, (bias - logits.mean(axis=0)) * scale])


def log_probabilities(outputs, from_logits):
    values = outputs.reshape(len(outputs), -1)
    if values.shape[1] == 1:
        values = np.hstack([0 * values if from_logits else 1 - values, values])
    return special.log_softmax(values if from_logits else np.log(values.clip(1e-30)), axis=1)


def nll(logs, y):
    return -special.log_softmax(logs, axis=1)[np.arange(len(y)), y].mean()


def labels_for(logs, rng):
    """Draws labels of which a model with these predictions is overconfident."""
    return (logs / TEMPERATURE + rng.gumbel(size=logs.shape)).argmax(axis=1)


def reloaded(model, folder):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Keras's own, such as on a layer without `build`.
        model.save(folder / "model.keras")
        return keras.saving.load_model(folder / "model.keras", safe_mode=False)


def require_keras_to_reload(model, x, folder):
    """Skips a model that this version of Keras, on this backend, does not bring back itself."""
    expected = run(model, x)
    try:
        np.testing.assert_allclose(run(reloaded(model, folder), x), expected, atol=1e-4)
    except Exception as error:
        pytest.skip(f"Keras does not reload it: {type(error).__name__}: {str(error)[:150]}")


def check_temperature(model, x, rng, folder, *, from_logits=False, tolerance=2e-3):
    """The result, also from its file, is the model at the temperature that SciPy finds."""
    before = run(model, x)
    logs = log_probabilities(before, from_logits)
    y = labels_for(logs, rng)
    best = optimize.minimize_scalar(lambda t: nll(logs / t, y), bounds=(0.2, 50)).x
    assert best > 1.3
    result = keras_pcs.calibrate(model, (x, y), method="temperature")
    for each in (result, reloaded(result, folder)):
        after = run(each, x)
        assert after.shape == before.shape
        found = np.exp(log_probabilities(after, from_logits))
        np.testing.assert_allclose(found, special.softmax(logs / best, axis=1), atol=tolerance)
    np.testing.assert_array_equal(run(model, x), before)


def check_default(model, x, rng, folder, *, from_logits=False):
    """With a class favoured as well, the default method beats the best temperature."""
    logs = log_probabilities(run(model, x), from_logits)
    y = labels_for(logs + 5 * np.eye(logs.shape[1])[0], rng)
    best = optimize.minimize_scalar(lambda t: nll(logs / t, y), bounds=(0.2, 50)).fun
    result = reloaded(keras_pcs.calibrate(model, (x, y)), folder)
    assert nll(log_probabilities(run(result, x), from_logits), y) < best - 0.02


def check_search(model, x, rng, folder, *, from_logits=False):
    """A search gives a model that has the figures that it reports, and is better."""
    logs = log_probabilities(run(model, x), from_logits)
    y = labels_for(logs, rng)
    half = len(y) // 2
    train = keras.tree.map_structure(lambda array: array[:half], (x, y))
    validation = keras.tree.map_structure(lambda array: array[half:], (x, y))
    losses = keras.losses
    kind = losses.BinaryCrossentropy if logs.shape[1] == 2 else losses.SparseCategoricalCrossentropy
    model.compile(keras.optimizers.Adam(1e-3), model.loss if model.compiled else kind(from_logits))
    callback = keras_pcs.PredecessorCheckpoint(folder / "run", save_freq="epoch")
    model.fit(*train, epochs=3, callbacks=[callback], verbose=0)
    trained = model.get_weights()
    before = nll(log_probabilities(run(model, validation[0]), from_logits), validation[1])

    result = toys.Run(model, folder / "run", train, validation).search(None).search(2, verbose=0)
    outputs = run(reloaded(result.model, folder), validation[0])
    after = nll(log_probabilities(outputs, from_logits), validation[1])
    assert after < before
    assert toys.same_weights(model.get_weights(), trained)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # These are no test data.
        row = result.compare(validation).rows[result.to_dict()["result"]]
    assert row["calibrated_nll"] == pytest.approx(after, abs=5e-3)
