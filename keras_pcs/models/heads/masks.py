"""The Keras mask that a tensor carries."""

from collections.abc import Callable
from typing import Any

import keras


def mask_of(tensor: Any) -> Any:
    """Returns the mask by which a loss would skip padding, or None.

    Keras shows it to layers alone, so one is asked.
    """
    found: list[Any] = []
    _Masker(found.append)(tensor)
    return found[-1]


def with_mask(tensor: Any, mask: Any) -> Any:
    """Returns the same values with this mask."""
    # Keras never replaces a mask, but a copy has none.
    return _Masker(lambda _: mask)(tensor if mask_of(tensor) is None else keras.ops.copy(tensor))


class _Masker(keras.Layer):
    """Hands its input's mask to a function, which returns one for an input that has none."""

    def __init__(self, exchange: Callable[[Any], Any]) -> None:
        super().__init__(name="mask", autocast=False)
        self._exchange = exchange
        self.built = True

    def call(self, inputs: Any, mask: Any = None) -> Any:
        self._exchange(mask)
        return inputs

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return self._exchange(previous_mask)
