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

from keras_pcs.models.heads.head import MASKED_LOGIT, PROBABILITY_FLOOR, Head


class Arithmetic:
    """Makes layers that compute in single precision under any policy."""

    def name_from(self, prefix: str) -> None:
        """Names the layers that follow. Automatic names could meet those of a loaded model."""
        self._names = (f"{prefix}_{number}" for number in itertools.count(1))

    def next_name(self) -> str:
        """Returns that of the next layer."""
        return next(self._names)

    def read(self, head: Head, values: Any, masked: bool = False) -> Any:
        """Does what `Head.logits` does with probabilities, or with a sigmoid's logarithms."""
        if head.logs:
            # ONNX has no `expm1`, but `1 - exp(x)` is `tanh(-x / 2) * (1 + exp(x))`.
            rest = self.log(self.activation("tanh", self.affine(values, -0.5)))
            return self.layer(layers.Subtract)([self.activation("log_sigmoid", values), rest])
        logs = self.log(values)
        if head.is_sigmoid:
            return self.layer(layers.Subtract)([logs, self.log(self.affine(values, -1, 1))])
        if not masked:
            return logs
        hidden = self.affine(self.operation(ops.sign, values), -MASKED_LOGIT, MASKED_LOGIT)
        return self.layer(layers.Add)([logs, hidden])

    def linear(self, values: Any, matrix: np.ndarray, shift: np.ndarray) -> Any:
        """Returns `values @ matrix + shift`."""
        dense = self.layer(layers.Dense, len(shift), trainable=False)
        values = dense(values)
        dense.set_weights([matrix, shift])
        return values

    def log(self, values: Any, offset: float = PROBABILITY_FLOOR) -> Any:
        """Returns the logarithm of `values + offset`."""
        # Rounding can take a probability a little below 0.
        return self.operation(ops.log, self.affine(self.activation("relu", values), 1, offset))

    def affine(self, values: Any, scale: float, shift: float | list[float] = 0.0) -> Any:
        """Returns `scale * values + shift`."""
        if scale == 1 and not np.any(shift):
            return values
        return self.layer(layers.Rescaling, float(scale), shift)(values)

    def operation(self, function: Callable[[Any], Any], values: Any) -> Any:
        """Applies a function of `keras.ops`."""
        # Keras 3.13 cannot load a function of `keras.ops` as an activation, but can its operation.
        blank = keras.Input(())
        return self.activation(keras.Model(blank, function(blank)).operations[-1], values)

    def activation(self, activation: Any, values: Any) -> Any:
        """Applies an activation."""
        return self.layer(layers.Activation, activation)(values)

    def layer(self, kind: type[keras.Layer], *args: Any, **options: Any) -> keras.Layer:
        """Returns a new layer."""
        return kind(*args, **options, dtype="float32", name=self.next_name())
