import keras
import numpy as np
import pytest

from keras_pcs import PredecessorStore
from keras_pcs.predecessors.kinship import corners_of, related, stored_corners
from keras_pcs.predecessors.reader import StoreReader


def test_a_faint_likeness_of_many_units_is_enough():
    rng = np.random.default_rng(0)
    one, other = (dict(enumerate(rng.normal(size=(2, 256, 64)))) for _ in range(2))
    assert not related(one, other)
    assert related(one, {index: other[index] + 0.1 * one[index] for index in one})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_corners_are_small_and_the_same_in_a_store(tmp_path, dtype):
    layers = [
        keras.layers.DepthwiseConv2D(3, dtype=dtype),
        keras.layers.Conv2D(70, 3, dtype=dtype),
    ]
    model = keras.Sequential([keras.Input((5, 5, 100)), *layers])
    model.add_weight((), "ones")
    PredecessorStore(tmp_path).add(model, 1)
    reader, own = StoreReader(tmp_path), corners_of(model)
    assert [corner.shape for corner in own.values()] == [(3, 100), (64,), (300, 64), (64,)]
    np.testing.assert_equal(stored_corners(tmp_path, reader.manifest, reader.entry(1)), own)
