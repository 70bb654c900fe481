"""What an output's axes mean: one class or several labels, for a sample or for each position."""

import dataclasses
import math
import numbers
from typing import Any

import numpy as np
from scipy import special

# Added to the expected number of labels before its logarithm is taken.
CROWDING_OFFSET = 0.01


@dataclasses.dataclass(frozen=True)
class Kind:
    """The layout of an output, and of its labels.

    Attributes:
        multi_label: Whether each unit is a yes or no of its own.
        rank: How many axes count positions: 1 for tokens, 2 for pixels, 3 for voxels.
        axis: That of the units: -1, 1, or None for one sigmoid without an axis.
        ignore_label: The label of whatever is not to be scored.
    """

    multi_label: bool = False
    rank: int = 0
    axis: int | None = -1
    ignore_label: int | None = None

    @property
    def is_plain(self) -> bool:
        """Whether each sample has just one label."""
        return not (self.multi_label or self.rank)

    def units(self, shape: tuple[int, ...]) -> int:
        """Returns the number of units in an output of this shape."""
        return 1 if self.axis is None or len(shape) < 2 else shape[self.axis]

    def places(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the shape of one sample's positions in an output of this shape."""
        return shape[2:] if self.axis == 1 else shape[1 : self.rank + 1]

    @property
    def units_last(self) -> tuple[int, ...]:
        """The order of a sample's axes that moves the units to the end, or `()` if none must."""
        return (*range(2, self.rank + 2), 1) if self.axis == 1 else ()

    @property
    def units_back(self) -> tuple[int, ...]:
        """The order that undoes `units_last`."""
        return (self.rank + 1, *range(1, self.rank + 1)) if self.axis == 1 else ()

    def input_shape(self, inputs: np.ndarray) -> tuple[int | None, ...]:
        """Returns the shape of one sample of a model's inputs. Tokens come in any length."""
        is_tagger = self.rank == 1 and self.axis != 1
        are_ids = inputs.dtype.kind in "iub" and inputs.ndim == 2
        return (None,) if is_tagger and are_ids else inputs.shape[1:]

    def as_image(self, inputs: np.ndarray) -> np.ndarray | None:
        """Returns the first of some inputs with its channels last, if it has the output's axes."""
        if inputs.dtype == object or inputs.ndim - self.rank not in (1, 2):
            return None
        image = inputs[0] if inputs.ndim - self.rank == 2 else inputs[0][..., None]
        return np.moveaxis(image, 0, -1) if image.shape[0] < image.shape[-1] else image

    def cells(self, values: Any) -> np.ndarray:
        """Returns an output as `(samples, positions, units)`, without a copy."""
        values = np.asarray(values)
        if self.axis == 1:
            return values.reshape(*values.shape[:2], -1).swapaxes(1, 2)
        units = self.units(values.shape)
        return values.reshape(len(values), math.prod(values.shape[1:]) // units, units)

    def shaped(self, cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Undoes `cells`."""
        cells = cells.reshape(shape[0], -1, self.units(shape))
        return (cells.swapaxes(1, 2) if self.axis == 1 else cells).reshape(shape)


def check_ignore_label(label: Any) -> None:
    """Raises a `ValueError` unless `label` is None or one integer."""
    if label is not None and (isinstance(label, bool) or not isinstance(label, numbers.Integral)):
        raise ValueError(
            f"`ignore_label` must be one integer, such as 255 or -1. Received: {label!r}. To leave "
            "out several labels, give their positions a `sample_weight` of 0."
        )


def read_layout(shape: tuple[int, ...], axis: int | None) -> Kind:
    """Returns the kind of an array of outputs whose classes lie along the user's `axis`."""
    if axis is None:
        return Kind(rank=len(shape) - 1, axis=None) if len(shape) > 1 else Kind()
    if axis not in (-1, 1, max(len(shape) - 1, 1)):
        raise ValueError(
            f"`axis` must be -1 for classes last, 1 for classes first, or None for one sigmoid "
            f"without an axis of its own. Received: {axis!r}."
        )
    return Kind(rank=max(len(shape) - 2, 0), axis=1 if axis == 1 and len(shape) > 2 else -1)


def with_crowding(logits: np.ndarray, units: int) -> np.ndarray:
    """Shifts the rows `[0, z]` of several labels by the log of how many their sample expects.

    The shift changes no probability. It lets a calibration see how much the other labels compete,
    even after their rows were left out. `logits` has all `units` rows of each sample or position.
    """
    expected = special.expit(logits[:, 1]).reshape(-1, units).sum(axis=1)
    return logits + np.log(expected + CROWDING_OFFSET).repeat(units)[:, None]
