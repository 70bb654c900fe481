"""The user's own perturbation."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np

from keras_pcs.data.batches import Batch, map_arrays
from keras_pcs.data.identity import digest, hash_rows
from keras_pcs.data.seeding import seeded
from keras_pcs.perturbations.base import Perturbation


@dataclasses.dataclass(frozen=True)
class GivenChanges(Perturbation):
    """A function from a batch of inputs to a changed one.

    Attributes:
        signature: Tells it from another function, so that a journal is not resumed with that.
    """

    function: Callable[[Any], Any] = dataclasses.field(compare=False)
    signature: str = ""

    @classmethod
    def checked(cls, function: Callable[[Any], Any], batch: Batch) -> Self:
        """Tries the function on a batch, and refuses it unless it returns inputs like those."""
        first, second = (cls(function)(batch, np.random.default_rng(0)).x for _ in range(2))
        outputs = [digest(hash_rows(x)) for x in (first, second)]
        # One that keeps a random state of its own, as Keras's layers do, never repeats itself.
        return cls(function, outputs[0] if outputs[0] == outputs[1] else _described(function))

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


def _described(function: Any) -> str:
    if isinstance(function, functools.partial):
        return repr([_described(function.func), _plain([function.args, function.keywords])])
    if isinstance(function, keras.Layer):
        configs = [layer.get_config() for layer in getattr(function, "layers", [function])]
        return repr([type(function).__name__, _plain([c | {"name": None} for c in configs])])
    if not inspect.isfunction(function):
        return type(function).__qualname__
    used = inspect.getclosurevars(function)
    values = [function.__code__.co_consts, function.__defaults__, used.nonlocals, used.globals]
    return repr([function.__qualname__, function.__code__.co_names, _plain(values)])


def _plain(values: Any) -> list[Any]:
    """Returns the numbers among some values. Other objects print differently in each process."""
    return [value for value in keras.tree.flatten(values) if isinstance(value, int | float)]
