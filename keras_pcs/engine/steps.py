"""Taking training steps, without waiting for the device after each."""

import itertools
import warnings
from collections.abc import Iterable, Iterator

import keras
import numpy as np

from keras_pcs.data.batches import Batch

Step = tuple[float | None, Batch]  # The learning rate, unless the optimizer has its own plan.


def take_steps(model: keras.Model, steps: Iterable[Step]) -> None:
    """Takes one step on each batch, in order.

    `train_on_batch` builds the step, but it also fetches the loss, and so leaves the device idle
    while the next batch is read. It is used throughout only where it has to divide the batches.
    """
    steps = iter(steps)
    for rate, batch in steps:
        _set_rate(model, rate)
        model.train_on_batch(*batch)
        if not keras.distribution.distribution():
            return _go_on(model, steps)


def train_on_batches(model: keras.Model, batches: Iterable[Batch]) -> None:
    """Takes steps at the optimizer's rate, several for each call where the model is so compiled."""
    if model.steps_per_execution == 1:
        return take_steps(model, ((None, batch) for batch in batches))
    # Only `fit` takes several steps for each call, and it expects every batch to be like the first.
    for _, alike in itertools.groupby(batches, _shapes):
        stream = (tuple(batch[:2] if batch.weights is None else batch) for batch in alike)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Your input ran out of data")
            # A subclass's own `fit` may take other arguments.
            keras.Model.fit(model, stream, shuffle=False, verbose=0)


def _go_on(model: keras.Model, steps: Iterator[Step]) -> None:
    if keras.backend.backend() == "jax":
        return _go_on_with_state(model, steps)
    for rate, batch in steps:
        _set_rate(model, rate)
        model.train_function([tuple(batch)])


def _go_on_with_state(model: keras.Model, steps: Iterator[Step]) -> None:
    """Hands each step's state to the next, as `fit` does on JAX, and assigns only the last."""
    optimizer = model.optimizer
    groups = (
        *(model.trainable_variables, model.non_trainable_variables),
        *(optimizer.variables, model.metrics_variables),
    )
    places = [n for n, own in enumerate(optimizer.variables) if own is optimizer.learning_rate]
    state = tuple([variable.value for variable in group] for group in groups)
    try:
        for rate, batch in steps:
            if rate is not None:
                state[2][places[0]] = keras.ops.convert_to_tensor(rate, "float32")
            _, state = model.train_function(state, iter([tuple(batch)]))
    finally:  # The step has deleted the arrays that the variables held.
        for group, values in zip(groups, state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)


def _set_rate(model: keras.Model, rate: float | None) -> None:
    if rate is not None:
        model.optimizer.learning_rate.assign(np.float32(rate))


def _shapes(batch: Batch) -> list[tuple[int, ...]]:
    return [array.shape[1:] for array in keras.tree.flatten(batch) if array is not None]
