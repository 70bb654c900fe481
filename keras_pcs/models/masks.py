"""The Keras mask that a tensor carries."""

from collections.abc import Callable
from typing import Any

import keras


def mask_of(tensor: Any) -> Any:
    """Returns the mask by which a loss would skip padding, or None.

    Keras shows it to layers alone, so one is asked.
    """
    found: list[Any] = []
    _Receiver(found.append)(tensor)
    return found[-1]


class _Receiver(keras.Layer):
    def __init__(self, receive: Callable[[Any], None]) -> None:
        super().__init__(name="mask", autocast=False)
        self._receive = receive
        self.supports_masking = self.built = True

    def call(self, inputs: Any, mask: Any = None) -> Any:
        self._receive(mask)
        return inputs
