"""Labelled images that are decoded only once it is known which of them are wanted."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclasses.dataclass(frozen=True)
class Images:
    """One split of a source.

    Attributes:
        labels: Each image's class.
        read: Returns the images at some positions as uint8 RGB squares of a given side.
    """

    labels: np.ndarray
    read: Callable[[np.ndarray, int], np.ndarray]


class ImageSets(NamedTuple):
    """Whichever of "train", "validation" and "test" a source has, and the names of its classes."""

    splits: dict[str, Images]
    class_names: list[str]


def as_square(image: "Image", side: int) -> np.ndarray:
    """Returns an image's central square, upright, as uint8 RGB of shape `(side, side, 3)`."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Sixteen bits, which `convert` would clip to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype("uint8"))
    if "transparency" in image.info:  # A palette's transparency converts only by way of RGBA.
        image = image.convert("RGBA")
    image = image.convert("RGB")
    return np.asarray(image if image.size == (side, side) else ImageOps.fit(image, (side, side)))
