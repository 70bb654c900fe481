"""Arithmetic on symbolic tensors, in Keras's own layers.

Keras loads no bare operation from an `.h5` file, and a bare operation drops the mask. So all of it
is done by layers, and by such as hand a mask on.
"""

import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_pcs.models.heads.head import PROBABILITY_FLOOR


class Arithmetic:
    """Makes layers that compute in single precision under any policy."""

    def _name_from(self, prefix: str) -> None:
        """Names the layers that follow. Automatic names could meet those of a loaded model."""
        self._names = (f"{prefix}_{number}" for number in itertools.count(1))

    def _log_odds(self, probabilities: Any) -> Any:
        logs = [self._log(probabilities), self._log(self._affine(probabilities, -1, 1))]
        return self._layer(layers.Subtract)(logs)

    def _linear(self, values: Any, matrix: np.ndarray, shift: np.ndarray) -> Any:
        dense = self._layer(layers.Dense, len(shift), trainable=False)
        values = dense(values)
        dense.set_weights([matrix, shift])
        return values

    def _log(self, values: Any, offset: float = PROBABILITY_FLOOR) -> Any:
        # Rounding can take a probability a little below 0.
        return self._operation(ops.log, self._affine(self._activation("relu", values), 1, offset))

    def _affine(self, values: Any, scale: float, shift: float | list[float] = 0.0) -> Any:
        if scale == 1 and not np.any(shift):
            return values
        return self._layer(layers.Rescaling, float(scale), shift)(values)

    def _operation(self, function: Callable[[Any], Any], values: Any) -> Any:
        # Keras 3.13 cannot load a function of `keras.ops` as an activation, but can its operation.
        blank = keras.Input(())
        return self._activation(keras.Model(blank, function(blank)).operations[-1], values)

    def _activation(self, activation: Any, values: Any) -> Any:
        return self._layer(layers.Activation, activation)(values)

    def _layer(self, kind: type[keras.Layer], *args: Any, **options: Any) -> keras.Layer:
        return kind(*args, **options, dtype="float32", name=next(self._names))
