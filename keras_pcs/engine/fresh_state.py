"""What a step changes besides the weights, as it is before any step."""

from typing import Any

import keras
import numpy as np

from keras_pcs.predecessors.fingerprints import checksum


class FreshState:
    """Builds a model's optimizer, and remembers its variables and the layers' seeds.

    Zeroing them would lose the rate and the loss scale. And some optimizers, such as
    `ScheduleFreeAdamW`, begin with a copy of each weight, which must be that of the present start.

    Args:
        model: It is compiled, and has not taken a step.
        seed: Decides the layers' seeds.
    """

    def __init__(self, model: keras.Model, seed: int) -> None:
        copied = {} if model.optimizer.built else _build(model)
        self._state: list[tuple[keras.Variable, Any]] = [
            (
                variable,
                copied[id(variable)] if id(variable) in copied else np.array(_compact(variable)),
            )
            for variable in model.optimizer.variables
        ]
        weights, rng = {id(weight) for weight in model.weights}, np.random.default_rng(seed)
        seeds = [variable for variable in model.variables if id(variable) not in weights]
        self._state += [(own, np.array([rng.integers(2**31), 0])) for own in seeds]

    @property
    def variables(self) -> list[keras.Variable]:
        """The optimizer's, and then the seeds."""
        return [variable for variable, _ in self._state]

    def restore(self) -> None:
        """Assigns them, for the weights that the model now holds."""
        for variable, value in self._state:
            shape, dtype = variable.shape, variable.dtype
            if isinstance(value, keras.Variable):
                variable.assign(keras.ops.copy(value))
            elif np.ndim(value) == 0 and value == 0:
                variable.assign(keras.ops.zeros(shape, dtype))
            else:
                variable.assign(np.full(shape, value, dtype))


def _build(model: keras.Model) -> dict[int, keras.Variable]:
    """Returns, by its id, each variable of the optimizer that began as a copy of a weight."""
    weights, rng = model.trainable_variables, np.random.default_rng(0)
    # A copy of a constant could not be told from any other slot, so those are marked meanwhile.
    constants = [(w, value) for w in weights if np.ndim(value := _compact(w)) == 0]
    for weight, _ in constants:
        weight.assign(rng.uniform(1, 2, weight.shape).astype(weight.dtype))
    try:
        model.optimizer.build(weights)
        filled = [own for own in model.optimizer.variables if np.any(own.numpy())]
        shapes = {tuple(own.shape) for own in filled}
        known = {_key(weight): weight for weight in weights if tuple(weight.shape) in shapes}
        return {id(own): known[key] for own in filled if (key := _key(own)) in known}
    finally:
        for weight, value in constants:
            weight.assign(np.full(weight.shape, value, weight.dtype))


def _key(variable: keras.Variable) -> tuple[Any, ...]:
    return tuple(variable.shape), checksum(np.asarray(variable.numpy()))


def _compact(variable: keras.Variable) -> Any:
    """Most slots hold one number."""
    value = np.asarray(variable.numpy())
    return value.flat[0] if (value == value.flat[0]).all() else value
