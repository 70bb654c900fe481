"""The user's own perturbation."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self

import keras
import numpy as np

from keras_pcs.data.batches import Batch, map_arrays
from keras_pcs.data.identity import digest, hash_rows
from keras_pcs.data.seeding import seeded
from keras_pcs.perturbations.base import Perturbation
from keras_pcs.predecessors.fingerprints import fingerprint


@dataclasses.dataclass(frozen=True)
class GivenChanges(Perturbation):
    """A function from a batch of inputs to a changed one.

    Attributes:
        signature: Tells it from another function, so that a journal is not resumed with that.
    """

    function: Callable[[Any], Any] = dataclasses.field(compare=False)
    signature: str = ""

    @classmethod
    def checked(cls, function: Callable[[Any], Any], batch: Batch, fixed: Any) -> Self:
        """Refuses a function that does not suit a batch, and signs it by some `fixed` inputs."""
        plain = cls(function)
        plain(batch, np.random.default_rng(0))
        if len(keras.tree.flatten(fixed)) == len(keras.tree.flatten(batch.x)):
            made = (plain(Batch(fixed, None, None), np.random.default_rng(0)).x for _ in range(2))
            first, second = (digest(hash_rows(x)) for x in made)
            if first == second:
                return cls(function, first)
        # One that keeps a random state of its own, as Keras's layers do, never repeats itself.
        return cls(function, fingerprint([_described(function)]))

    @property
    def name(self) -> str:
        return "your perturbation"

    @property
    def stamp(self) -> str:
        return f"{self.name} {self.signature}"

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        options = {"training": True} if isinstance(self.function, keras.Layer) else {}
        with seeded(int(rng.integers(2**31))):  # It gets a copy, which it may change in place.
            made = self.function(map_arrays(np.array, batch.x), **options)
        old, new = keras.tree.flatten(batch.x), list(map(_as_array, keras.tree.flatten(made)))
        before, after = ([a.shape for a in arrays] for arrays in (old, new))
        if [(s[:1], len(s)) for s in before] != [(s[:1], len(s)) for s in after]:
            raise ValueError(
                "`perturb` must return the inputs alone, with as many samples and axes as it was "
                f"given. It was given the shapes {before}, and returned {after}."
            )
        return batch._replace(x=keras.tree.pack_sequence_as(batch.x, list(map(_like, new, old))))


def _as_array(value: Any) -> np.ndarray:
    return np.asarray(keras.ops.convert_to_numpy(value) if keras.ops.is_tensor(value) else value)


def _like(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Keeps the type that the step was compiled for, unless whole numbers have got fractions."""
    has_fractions = new.dtype.kind == "f" and old.dtype.kind in "iub" and (new % 1).any()
    return new.astype("float32" if has_fractions else old.dtype, copy=False)


def _described(value: Any, depth: int = 6) -> Any:
    """Returns what shapes a function's results, as far as it is the same in each process."""
    if isinstance(value, int | float | str):
        return value
    if not depth:
        return None
    if isinstance(value, Mapping):  # Keras numbers its layers' names.
        parts: Any = [pair for pair in value.items() if pair[0] != "name"]
    elif isinstance(value, list | tuple):
        return [_described(part, depth) for part in value]
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, keras.Layer):
        parts = [type(value).__name__, getattr(value, "layers", None) or value.get_config()]
    elif inspect.isfunction(value):
        code, used = value.__code__, inspect.getclosurevars(value)
        parts = [code.co_names, code.co_consts, value.__defaults__, used.nonlocals, used.globals]
    else:
        return type(value).__qualname__
    return _described(parts, depth - 1)
