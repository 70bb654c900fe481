"""Checks that turn what a user passes into NumPy arrays of known meaning."""

from typing import Any

import keras
import numpy as np

# A softmax in bfloat16 can miss 1 by about 0.01. The tolerance ignores the type, because such
# outputs are often cast to float32 before they get here.
SUM_TOLERANCE = 0.02
# Arithmetic on probabilities, such as averaging them, can leave [0, 1] by a rounding error, and
# some programs add 1e-5 to keep logarithms finite.
RANGE_TOLERANCE = 1e-4

# By type, the probability below which a value becomes 0. The default is float32's.
_UNDERFLOW = {"float16": 2.0**-25}
_DEFAULT_UNDERFLOW = 2.0**-126
# By type, the distance from 1 within which a value becomes 1. The default is float64's.
_SATURATION = {"bfloat16": 2.0**-9, "float16": 2.0**-12, "float32": 2.0**-25}
_DEFAULT_SATURATION = 2.0**-54


def read_numbers(values: Any, name: str) -> tuple[np.ndarray, str]:
    """Returns `values` as a finite float64 array, and the name of the type they came in."""
    if isinstance(values, dict):
        raise ValueError(
            f"`{name}` is a dict with keys {list(values)}. Expected one array. "
            "Pass the entry that belongs to the classifier's output."
        )
    if keras.ops.is_tensor(values):
        values = keras.ops.convert_to_numpy(values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"`{name}` has rows of unequal lengths. Expected one rectangular array. "
            "If it is a list of batches, concatenate them."
        ) from error

    # Checked first, because NumPy would quietly parse "1" as a number.
    if array.dtype.kind in "US" or (
        array.dtype == object and any(isinstance(item, str | bytes) for item in array.flat)
    ):
        raise ValueError(
            f"`{name}` holds strings. Expected numbers. "
            "Replace each class name with the index of that class in the model's output."
        )
    try:
        numbers = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"`{name}` (a {type(values).__name__}) holds missing values or objects that are not "
            "numbers. Pass a list, an array or a tensor of numbers, without NaN or gaps."
        ) from error

    if not np.isfinite(numbers).all():
        nan = np.isnan(numbers)
        cause, bad = ("NaN", nan) if nan.any() else ("an infinite value", np.isinf(numbers))
        raise ValueError(
            f"`{name}` holds {cause} in {bad.sum()} of {bad.size} entries, first at sample "
            f"{np.argwhere(np.atleast_1d(bad))[0, 0]}. Expected finite numbers. "
            "Check for missing data or a model that diverged."
        )
    return numbers, array.dtype.name


def require_samples(outputs: np.ndarray) -> None:
    """Refuses outputs that are empty, or a bare number."""
    if outputs.size == 0 or outputs.ndim == 0:
        raise ValueError(
            f"`y_pred` has no samples: its shape is {outputs.shape}. Pass at least one prediction."
        )


def read_probabilities(outputs: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """Checks outputs that were declared as probabilities.

    Args:
        outputs: `(n, k)` softmax outputs, or `(n, 1)` sigmoid outputs.
        dtype: The type they came in, which says how small a probability may hide behind a 0.

    Returns:
        The probabilities, with two columns for a sigmoid, and their finite logarithms.
    """
    low, high = outputs.min(), outputs.max()
    if low < -RANGE_TOLERANCE or high > 1 + RANGE_TOLERANCE:
        raise ValueError(
            f"`y_pred` has values from {low:.7g} to {high:.7g}. Expected probabilities, from 0 "
            "to 1. If these are logits, pass `from_logits=True`."
        )
    probabilities = np.clip(outputs, 0.0, 1.0)
    underflow = _UNDERFLOW.get(dtype, _DEFAULT_UNDERFLOW)

    if outputs.shape[1] == 1:
        probabilities = np.hstack([1 - probabilities, probabilities])
        # A float32 sigmoid is exactly 1 from a logit of 17, but exactly 0 only from -87. One floor
        # for both ends would let a few saturated mistakes decide the temperature.
        floors = [_SATURATION.get(dtype, _DEFAULT_SATURATION), underflow]
        return probabilities, np.log(np.maximum(probabilities, floors))

    sums = probabilities.sum(axis=1)
    worst = np.abs(sums - 1).argmax()
    if abs(sums[worst] - 1) > SUM_TOLERANCE:
        raise ValueError(
            f"Row {worst} of `y_pred` sums to {sums[worst]:.4g}. Expected probabilities that sum "
            "to 1. If these are logits, pass `from_logits=True`. If they are separate sigmoid "
            "outputs (multi-label), pass `multi_label=True`."
        )
    return probabilities, np.log(np.maximum(probabilities, underflow))
