"""Large arrays that are assigned without a copy."""

import gc

import keras
import numpy as np
import pytest

from keras_pcs.models.weights import write_weights
from keras_pcs.storage import aligned, tensor_files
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


def test_pooled_arrays_are_zeros_of_their_own_that_outlive_their_maker(monkeypatch):
    monkeypatch.setattr(aligned, "_POOLED_BYTES", 1)
    first = aligned_zeros((2**21,), "float32")[5:]
    first += 1
    gc.collect()
    for _ in range(3):
        other = aligned_zeros((2**21,), "float32")
        assert not other.any()
        other += 2
    assert (first == 1).all()


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_large_tensors_are_parked_in_slices(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(tensor_files, "_NUMBERS_AT_ONCE", 7)
    arrays = [np.arange(np.prod(s), dtype=dtype).reshape(s) for s in [(5, 3), (2, 9), (20,), ()]]
    tensor_files.write_tensors(path := tmp_path / "t", {str(i): a for i, a in enumerate(arrays)})
    parked = tensor_files.park_tensors(path)
    for index, array in enumerate(arrays):
        np.testing.assert_array_equal(parked[index], array, strict=True)
