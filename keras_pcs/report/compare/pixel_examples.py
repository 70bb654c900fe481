"""A few images with the result's confidence in each pixel, small enough to keep in a result."""

import base64
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

_MOST_PIXELS = 128  # On a side.
_LAYERS = 5  # Red, green, blue, confidence and state.
_RIGHT, _WRONG, _UNSCORED = range(3)


@dataclass(frozen=True)
class Picture:
    """One image. `pixels` holds `(height, width, 5)` bytes in base 64."""

    title: str
    height: int
    width: int
    pixels: str

    def __post_init__(self) -> None:
        sized = all(0 < side <= _MOST_PIXELS for side in (self.height, self.width))
        if not sized or len(base64.b64decode(self.pixels)) != self.height * self.width * _LAYERS:
            raise ValueError("A picture's size does not match its pixels")

    @classmethod
    def of(
        cls,
        title: str,
        image: np.ndarray,
        confidence: np.ndarray,
        wrong: np.ndarray,
        scored: np.ndarray,
    ) -> Self:
        """Shrinks maps of one shape, and an image of any size and range with its channels last."""
        step = math.ceil(max(confidence.shape) / _MOST_PIXELS)
        state = np.where(scored, np.where(wrong, _WRONG, _RIGHT), _UNSCORED)[::step, ::step]
        down, across = (
            np.linspace(0, a - 1, b).astype(int)
            for a, b in zip(image.shape, state.shape, strict=False)
        )
        image = np.nan_to_num(image[down][:, across].astype(float))
        image = image if image.shape[2] == 3 else image[:, :, [0, 0, 0]]
        image = (image - image.min()) / (np.ptp(image) or 1)
        layers = np.dstack([255 * image, 255 * confidence[::step, ::step], state]).round()
        height, width = state.shape
        return cls(
            title, height, width, base64.b64encode(layers.astype("uint8").tobytes()).decode()
        )

    def layers(self) -> np.ndarray:
        """Returns red, green, blue, the confidence, and 0 if right, 1 if wrong or 2 if unscored."""
        layers = np.frombuffer(base64.b64decode(self.pixels), "uint8")
        return layers.reshape(self.height, self.width, _LAYERS)
