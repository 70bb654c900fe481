"""Large arrays that are assigned without a copy."""

import keras
import numpy as np
import pytest

from keras_pcs.models.weights import write_weights
from keras_pcs.storage.aligned import aligned_zeros, lent

SHAPE = (1024, 1024)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="the others copy")
def test_an_aligned_array_is_not_copied_and_training_leaves_it_alone():
    model = keras.Sequential([keras.Input(SHAPE[:1]), keras.layers.Dense(SHAPE[1])])
    model.compile("sgd", "mse")
    values = aligned_zeros(SHAPE, "float32")
    write_weights(model, {0: values})
    assert np.shares_memory(memoryview(model.weights[0].value.read_value()), values)
    model.train_on_batch(*np.ones((2, 1, SHAPE[0])))
    assert model.get_weights()[0].all()
    assert not values.any()


@pytest.mark.parametrize("cut", [np.s_[:], np.s_[1:], np.s_[::2], np.s_[:4]])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_any_array_keeps_its_values(cut, dtype):
    values = aligned_zeros((2**22,), dtype)
    values += np.arange(len(values), dtype=dtype)
    np.testing.assert_array_equal(lent(values[cut]), np.arange(len(values))[cut])
