"""Shifting, erasing and mixing images and volumes."""

import dataclasses
from typing import Any

import numpy as np
from keras import ops

from keras_pcs.perturbations.base import Follower, OnDevice, Tensors, mixed, moved, widened


@dataclasses.dataclass(frozen=True)
class ImageChanges(OnDevice):
    """Whole pixels move, so no class in a mask is ever interpolated. An edge repeats itself.

    Attributes:
        image: The input.
        followers: Other inputs, labels and weights that have the same pixels.
        shifts: The most pixels along each axis.
        erased: The side of a box, as a share of the image's. In half of the images, such a box
            takes the image's mean colour. The labels under it stay.
        mixing: Whether each image takes up to half from another.
    """

    image: Follower
    followers: tuple[Follower, ...]
    shifts: tuple[int, ...]
    erased: float = 0
    mixing: bool = False

    @property
    def name(self) -> str:
        return "shifts" + " and erasing" * bool(self.erased) + " and mixing" * self.mixing

    @property
    def leaves(self) -> tuple[int, ...]:
        return tuple(part.leaf for part in (self.image, *self.followers))

    def draw(self, arrays: Tensors, rng: np.random.Generator) -> Any:
        count, most = len(arrays[self.image.leaf]), np.array(self.shifts)
        offsets = rng.integers(-most, most + 1, (count, len(most)), "int32")
        centres, chances = (rng.random((count, n), "float32") for n in (len(most), 2))
        return offsets, centres, chances

    def apply(self, tensors: Tensors, draws: Any) -> Tensors:
        (offsets, centres, chances), (leaf, first) = draws, self.image
        shape, changed, box = ops.shape(tensors[leaf]), dict(tensors), chances[:, 0] < 0.5
        for axis in range(len(self.shifts)):
            size = shape[first + axis]
            places = ops.arange(size, dtype="int32")
            # One axis at a time, since moving whole lines is much faster than moving pixels.
            lines = ops.clip(places + offsets[:, axis, None], 0, size - 1)
            lines += size * ops.arange(shape[0], dtype="int32")[:, None]
            for part in (self.image, *self.followers):
                changed[part.leaf] = moved(changed[part.leaf], lines, part.axis + axis)
            along = ops.cast(places, "float32") / ops.cast(size, "float32")
            inside = ops.abs(along - centres[:, axis, None]) < self.erased / 2
            for _ in range(axis):
                inside = inside[:, None]
            box = ops.logical_and(box[..., None], inside)
        image = changed[leaf]
        if self.erased:
            axes = tuple(range(first, first + len(self.shifts)))
            colour = ops.cast(ops.mean(ops.cast(image, "float32"), axes, True), image.dtype)
            image = ops.where(box[:, None] if first == 2 else widened(box, image), colour, image)
        return changed | {leaf: mixed(image, chances[:, 1] / 2) if self.mixing else image}
