"""From weights and a calibration to a stock model."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.folding import fold
from keras_pcs.calibration.scaling import Calibration
from keras_pcs.models.copying import copy_model
from keras_pcs.models.head import Head
from keras_pcs.models.preprocessing import has_preprocessor
from keras_pcs.models.weights import write_weights


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """An architecture, which is all that is read of `model`.

    Attributes:
        model: The user's model.
        head: Its head.
        sample: A few inputs, with which a subclassed model is built.
    """

    model: keras.Model
    head: Head
    sample: Any

    def build(self, weights: Mapping[int, np.ndarray], calibration: Calibration) -> keras.Model:
        """Returns a new, stock model with these weights and the calibration inside it."""
        model = copy_model(self.model, self.sample)
        write_weights(model, weights)
        folded = fold(model, self.head, calibration, self.sample)
        if has_preprocessor(model) and folded is not model:
            warnings.warn(
                "The calibration did not fit into the head's weights, so the result is a plain "
                "model without the preprocessor. Give it `model.preprocessor(x)`.",
                stacklevel=2,
            )
        return folded
