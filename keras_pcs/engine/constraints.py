"""Keeping a mean of weights within their constraint. A mean of unit vectors, for one, is short."""

import keras
import numpy as np


def constrained(variable: keras.Variable, mean: np.ndarray) -> np.ndarray:
    """Returns `mean` as a training step would leave it, or unchanged if it already complies."""
    if variable.constraint is None:
        return mean
    projected = variable.constraint(keras.ops.convert_to_tensor(mean, variable.dtype))
    projected = np.asarray(keras.ops.convert_to_numpy(projected), mean.dtype)
    return mean if np.allclose(projected, mean, rtol=1e-5, atol=0) else projected
