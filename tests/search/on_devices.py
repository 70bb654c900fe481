"""Runs a trial or a search on three devices. Devices are fixed at start-up, hence a script."""

import contextlib
import os
import sys

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=3"

import keras
import numpy as np
import toys

import keras_pcs

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)
    scope = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1", "CPU:2"]).scope
    around_search = contextlib.nullcontext
else:
    scope = around_search = keras.distribution.DataParallel().scope


def count_devices(variable):
    value = variable.value
    return len(value.values if hasattr(value, "values") else value.devices())


folder, whole = sys.argv[1], sys.argv[2] == "search"
train, validation, test = toys.problem(150, 1), toys.problem(500, 2), toys.problem(3000, 3)
with scope():
    model = toys.network(norm=whole)
    run = toys.train(model, folder, train, validation, epochs=30 if whole else 6, batch_size=30)
options = {"fine_tune": keras_pcs.FineTuning(learning_rate=0.003), "batch_size": 30}
if whole:
    # Neither 32 nor the last batch of 22 can be shared evenly.
    options = {"strategy": keras_pcs.strategies.GumbelSearch(warmup_trials=3), "batch_size": 32}
with around_search():
    search = run.search(None, **options)
    trial = search.evaluate({"second": 5})
    assert count_devices(search._study.working.network.weights[0]) == 3
    if whole:
        result = search.search(6, verbose=0)
        comparison = result.compare(test)

if whole:
    assert comparison.outcome == "better"
    result.model.save(f"{folder}/model.keras")
    predicted = keras.saving.load_model(f"{folder}/model.keras").predict_on_batch(test[0])
    nll = keras_pcs.metrics.negative_log_likelihood(test[1], predicted)
    np.testing.assert_allclose(
        nll, comparison.rows[result.to_dict()["result"]]["calibrated_nll"], rtol=1e-4
    )
else:
    # Without batch norm, dividing a batch changes nothing.
    run.model = toys.network()
    run.model.set_weights(model.get_weights())
    run.model.compile("adam", toys.LOSS)
    single = run.search(None, **options).evaluate({"second": 5})
    np.testing.assert_allclose(trial.nll, single.nll, rtol=1e-4)
