"""What every perturbation is, and how those on arrays of numbers run on the device."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from keras_pcs.data.batches import Batch
from keras_pcs.models.compiling import compiled

Tensors = Mapping[int, Any]  # Some arrays of a batch, by their positions in the flattened batch.


@dataclasses.dataclass(frozen=True)
class Perturbation(abc.ABC):
    """Frozen settings for one kind of change."""

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """What the summary calls it, as the end of "trained with"."""

    @property
    def stamp(self) -> str:
        """What a journal knows it by. Its fields may vary with the batches that were looked at."""
        return self.name

    @abc.abstractmethod
    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Returns a changed batch, and leaves the given arrays as they are."""


class Menu(NamedTuple):
    """The perturbations that suit some data.

    Attributes:
        for_labels: Those that keep a label true, from the mildest up. Validation chooses.
        for_students: A teacher labels whatever it is shown, so this one may go further.
        inputs: What they are taken for: "images", "text", "series", "a table", or None.
    """

    for_labels: tuple[Perturbation, ...] = ()
    for_students: Perturbation | None = None
    inputs: str | None = None


class Follower(NamedTuple):
    """An array whose entries move with an input's positions, which begin at `axis`."""

    leaf: int
    axis: int = 1


@dataclasses.dataclass(frozen=True)
class OnDevice(Perturbation):
    """A compiled function of some arrays and of random numbers.

    The numbers are drawn on the host, so they are the same on each backend and after a restart.
    """

    @property
    @abc.abstractmethod
    def leaves(self) -> tuple[int, ...]:
        """The arrays that it changes."""

    @abc.abstractmethod
    def draw(self, arrays: Tensors, rng: np.random.Generator) -> Any:
        """Returns one or more arrays of random numbers for one batch."""

    @abc.abstractmethod
    def apply(self, tensors: Tensors, draws: list[Any]) -> Tensors:
        """Returns the changed arrays. A student's batch has only the inputs among them."""

    def within(self, inputs: int) -> Self:
        """Returns the same for batches whose labels, after so many inputs, are to stay."""
        followers = getattr(self, "followers", None)
        changes: Any = followers and {"followers": tuple(f for f in followers if f.leaf < inputs)}
        return dataclasses.replace(self, **changes or {})

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        flat = keras.tree.flatten(batch)
        arrays = {leaf: flat[leaf] for leaf in self.leaves}
        draws = keras.tree.flatten(self.draw(arrays, rng))
        for leaf, tensor in zip(arrays, self._compiled(*arrays.values(), *draws), strict=True):
            flat[leaf] = tensor
        return keras.tree.pack_sequence_as(batch, flat)

    @functools.cached_property
    def _compiled(self) -> Callable[..., Any]:
        def run(*arrays: Any) -> list[Any]:
            tensors = list(map(ops.convert_to_tensor, arrays))
            given = dict(zip(self.leaves, tensors, strict=False))
            changed = self.apply(given, tensors[len(given) :])
            return [changed[leaf] for leaf in given]

        return compiled(run)


def moved(tensor: Any, source: Any, axis: int = 1) -> Any:
    """Fills each position along an axis from another one of the batch.

    Args:
        tensor: Its samples are along the first axis.
        source: `(samples, positions)`. Each entry counts through all the batch's positions.
        axis: That of the positions.
    """
    if axis > 1:
        return ops.swapaxes(moved(ops.swapaxes(tensor, 1, axis), source), 1, axis)
    return ops.take(ops.reshape(tensor, (-1, *ops.shape(tensor)[2:])), source, axis=0)


def mixed(tensor: Any, shares: Any) -> Any:
    """Gives each sample a share of its neighbour in the batch."""
    values = ops.cast(tensor, "float32")
    values = values + widened(shares, tensor) * (ops.roll(values, 1, axis=0) - values)
    dtype = keras.backend.standardize_dtype(tensor.dtype)
    return ops.cast(values if "float" in dtype else ops.round(values), dtype)


def widened(tensor: Any, like: Any) -> Any:
    """Appends axes of length 1, until a tensor has as many as another."""
    for _ in range(len(like.shape) - len(tensor.shape)):
        tensor = ops.expand_dims(tensor, -1)
    return tensor
