"""Shifts, noise and mixing for series."""

import dataclasses
from typing import Any

import numpy as np
from keras import ops

from keras_pcs.perturbations.base import Follower, OnDevice, Tensors, mixed, moved, widened


@dataclasses.dataclass(frozen=True)
class SeriesChanges(OnDevice):
    """Steps of padding stay as they are, and the first and last real steps repeat themselves.

    Attributes:
        series: The input, `(samples, steps)` or `(samples, steps, channels)`.
        followers: Other inputs, labels and weights that have the same steps.
        padding: The value that all channels of a padded step have, if there is any.
        shift: The most steps.
        noise: Its deviation in each channel. It is 0 for one that holds categories, which is also
            not mixed.
        mixing: Whether each series takes up to half from another.
    """

    series: int
    followers: tuple[Follower, ...]
    padding: float | None
    shift: int
    noise: tuple[float, ...]
    mixing: bool = False

    @property
    def name(self) -> str:
        return "shifts" + " and noise" * any(self.noise) + " and mixing" * self.mixing

    @property
    def leaves(self) -> tuple[int, ...]:
        return (self.series, *(part.leaf for part in self.followers))

    def draw(self, arrays: Tensors, rng: np.random.Generator) -> Any:
        shape = arrays[self.series].shape
        offsets = rng.integers(-self.shift, self.shift + 1, (shape[0], 1), "int32")
        noise = rng.standard_normal(shape if any(self.noise) else (), "float32")
        return offsets, noise, rng.random(shape[0], "float32")

    def apply(self, tensors: Tensors, draws: Any) -> Tensors:
        (offsets, noise, shares), values = draws, tensors[self.series]
        count, length = ops.shape(values)[:2]
        real = ops.cast(values, "float32") != (np.nan if self.padding is None else self.padding)
        real = ops.any(real, axis=2) if len(values.shape) > 2 else real
        steps = ops.arange(length, dtype="int32")[None]
        first = ops.min(ops.where(real, steps, length), axis=1, keepdims=True)
        last = ops.max(ops.where(real, steps, 0), axis=1, keepdims=True)
        inside = ops.logical_and(steps >= first, steps <= last)
        source = ops.where(inside, ops.minimum(ops.maximum(steps + offsets, first), last), steps)
        source += length * ops.arange(count, dtype="int32")[:, None]
        parts = (Follower(self.series), *self.followers)
        changed = {part.leaf: moved(tensors[part.leaf], source, part.axis) for part in parts}
        if not any(self.noise):
            return changed

        values, real = changed[self.series], widened(moved(real, source), values)
        deviations = ops.convert_to_tensor(self.noise, "float32")
        if self.mixing:
            both = ops.logical_and(ops.logical_and(real, ops.roll(real, 1, 0)), deviations > 0)
            values = ops.where(both, mixed(values, shares / 2), values)
        noisy = values + ops.cast(noise * deviations, values.dtype)
        return changed | {self.series: ops.where(real, noisy, values)}
