"""The weights that validation scored, which need not be those at the epoch's end.

`SwapEMAWeights` puts averages into the model for validation alone, and any callback that comes
before ours may change the weights once validation is over.
"""

import math

import keras
import numpy as np

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.cluster import is_chief, weights_for_chief
from keras_pcs.predecessors.fingerprints import state_of

_WITNESSES = 4


class ValidatedWeights:
    """A copy of the weights, taken as validation runs. Every worker must make the same calls.

    Attributes:
        weights: The chief's copy. The other workers have None.
    """

    def __init__(self, model: keras.Model) -> None:
        self.weights: Weights | None = weights_for_chief(model)
        self._witnesses = _witnesses(model)

    def later_state(self, model: keras.Model) -> str | None:
        """Returns to the chief the fingerprint of the model's weights, if they were swapped since.

        A later `fit` may start from those, as it does once `EarlyStopping` has restored them.
        """
        if all(map(np.array_equal, self._witnesses, _witnesses(model))):
            return None
        if is_chief(model):
            return state_of(model)
        weights_for_chief(model)
        return None


def _witnesses(model: keras.Model) -> list[np.ndarray]:
    """Returns the smallest trainable weights, which show a swap without a second copy of all."""
    smallest = sorted(model.trainable_weights, key=lambda weight: math.prod(weight.shape))
    return [np.array(weight.numpy()) for weight in smallest[:_WITNESSES]]
