import numpy as np

from keras_pcs.storage.disk_weights import ParkedWeights


def test_parked_weights_come_back_as_they_were():
    weights = {3: np.arange(6).reshape(2, 3).T, 0: np.array(True), 7: np.ones(2, "bfloat16")}
    parked = ParkedWeights(weights.items())
    for index in reversed(weights):
        np.testing.assert_array_equal(parked[index], weights[index], strict=True)
    assert list(parked) == [3, 0, 7]
