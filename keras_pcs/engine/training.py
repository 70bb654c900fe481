"""The one training step, which every stage that changes weights takes."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch, map_arrays
from keras_pcs.data.seeding import seeded
from keras_pcs.engine.fresh_state import FreshState
from keras_pcs.engine.optimizers import has_schedule, parts_of
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.copy.model import as_tensors
from keras_pcs.models.overrides import overridden

TRAINING_COST = 3  # Training on a sample takes about so many times as long as predicting it.

Batches = Generator[Batch, None, None]
Change = Callable[[Batch], Batch]
# The value of each learning rate, and none where the optimizer has its own plan.
_Step = tuple[list[tuple[keras.Variable, np.float32]], Batch]


class Trainer:
    """Trains a compiled model, from the same optimizer state and seeds each time.

    Args:
        model: The working network, or a model around it. It must not have taken a step yet.
        working: Its devices share each batch, and its meter counts them.
        seed: Decides dropout, and whatever the batches draw from the global generators.
        weighted: Whether the model's own step is given sample weights. `fit` gives a custom step
            the pair `(x, y)` if there are none.
        cost: As how many predictions the meter counts a sample.
    """

    def __init__(
        self,
        model: keras.Model,
        working: WorkingModel,
        seed: int,
        *,
        weighted: bool = True,
        cost: int = TRAINING_COST,
    ) -> None:
        self._model, self._working, self._seed, self._cost = model, working, seed, cost

        def train_step(*arguments: Any) -> Any:
            *state, batch = arguments  # Only JAX has a state.
            own = working.replicas.own_part(batch[: 2 + weighted])
            if keras.backend.backend() == "torch":  # Its steps get whatever they are handed.
                own = map_arrays(as_tensors, own)
            with warnings.catch_warnings():
                # Weights that serve only an output without a loss have no gradient, and stay.
                warnings.filterwarnings("ignore", "Gradients do not exist")
                return type(model).train_step(model, *state, own)

        model.train_step = train_step

    def train(
        self,
        batches: Batches,
        rates: Iterable[float] | None = None,
        *,
        perturb: Change | None = None,
    ) -> None:
        """Takes one step on each batch, starting from whatever weights the model holds.

        Args:
            batches: The samples. They are closed at the end.
            rates: The learning rate of each step, and so how many there are. By default the
                optimizer follows its own rate or schedule.
            perturb: Changes a batch's inputs, and with them any labels that have to move.
        """

        with self.session(batches, perturb=perturb) as take:
            take(rates)

    @contextlib.contextmanager
    def session(
        self, batches: Batches, *, perturb: Change | None = None
    ) -> Iterator[Callable[[Iterable[float] | None], None]]:
        """Yields a function that does what `train` does for some rates, and goes on at each call.

        Between calls the model holds its weights, and `variables` may be read or assigned.
        """

        def prepared(batch: Batch) -> Batch:
            self._working.meter(self._cost * len(keras.tree.flatten(batch.x)[0]))
            return perturb(batch) if perturb else batch

        def take(rates: Iterable[float] | None) -> None:
            if rates is None:
                return self.go_on(map(prepared, batches))
            each = ([(own, np.float32(rate * share)) for own, share in shares] for rate in rates)
            _take_steps(self._model, zip(each, map(prepared, batches), strict=False))

        self.reset()
        shares = _shares_of_the_rate(self._model.optimizer)
        # A pass that is left unfinished restores a random state too, so it must end first.
        with seeded(self._seed), contextlib.closing(batches):
            yield take

    @property
    def variables(self) -> list[keras.Variable]:
        """What a step changes besides the weights: the optimizer's state and the layers' seeds."""
        return self._fresh_state.variables

    def reset(self) -> None:
        """Gives the optimizer and the layers' seeds the state that they had before any step."""
        self._fresh_state.restore()

    def go_on(self, batches: Iterable[Batch]) -> None:
        """Takes steps at the optimizer's rate, as many for each call as the model says."""
        if self._model.steps_per_execution == 1:
            return _take_steps(self._model, (([], batch) for batch in batches))
        # Only `fit` takes several steps for each call, and it expects all batches to be alike.
        for _, alike in itertools.groupby(batches, _shapes):
            stream = (tuple(batch[:2] if batch.weights is None else batch) for batch in alike)
            # `fit` would end by putting any moving average in the weights' place.
            unaveraged = overridden(self._model.optimizer, "finalize_variable_values", lambda _: 0)
            with warnings.catch_warnings(), unaveraged:
                warnings.filterwarnings("ignore", "Your input ran out of data")
                # A subclass's own `fit` may take other arguments.
                keras.Model.fit(self._model, stream, shuffle=False, verbose=0)

    @functools.cached_property
    def _fresh_state(self) -> FreshState:
        with self._working.replicas.scope():
            return FreshState(self._model, self._seed)


def falling_rates(top: float, count: int, warmup_steps: int) -> np.ndarray:
    """Returns rates that rise over the first steps, and fall from `top` to zero in a line."""
    steps = np.arange(count)
    return top * np.minimum((steps + 1) / warmup_steps, 1) * (1 - steps / count)


def _take_steps(model: keras.Model, steps: Iterable[_Step]) -> None:
    """Takes one step on each batch, in order.

    `train_on_batch` builds the step, but it also fetches the loss, and so leaves the device idle
    while the next batch is read. It is used throughout only where it has to divide the batches.
    """
    steps = iter(steps)
    for rates, batch in steps:
        _set_rates(rates)
        model.train_on_batch(*batch)
        if not keras.distribution.distribution():
            return _go_on(model, steps)


def _go_on(model: keras.Model, steps: Iterator[_Step]) -> None:
    if keras.backend.backend() == "jax":
        return _go_on_with_state(model, steps)
    for rates, batch in steps:
        _set_rates(rates)
        model.train_function([tuple(batch)])


def _go_on_with_state(model: keras.Model, steps: Iterator[_Step]) -> None:
    """Hands each step's state to the next, as `fit` does on JAX, and assigns only the last."""
    optimizer = model.optimizer
    groups = (
        *(model.trainable_variables, model.non_trainable_variables),
        *(optimizer.variables, model.metrics_variables),
    )
    places = {id(variable): number for number, variable in enumerate(optimizer.variables)}
    state = tuple([variable.value for variable in group] for group in groups)
    try:
        for rates, batch in steps:
            for variable, rate in rates:
                state[2][places[id(variable)]] = keras.ops.convert_to_tensor(rate, "float32")
            _, state = model.train_function(state, iter([tuple(batch)]))
    finally:  # The step has deleted the arrays that the variables held.
        for group, values in zip(groups, state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)


def _shares_of_the_rate(optimizer: keras.Optimizer) -> list[tuple[keras.Variable, float]]:
    """Several optimizers keep their ratios, and the highest has the rate that is asked for."""
    if has_schedule(optimizer):
        return []
    variables = [part.learning_rate for part in parts_of(optimizer)]
    rates = [float(variable.numpy()) for variable in variables]
    top = max(rates)
    return [(own, rate / top if top else 1) for own, rate in zip(variables, rates, strict=True)]


def _set_rates(rates: list[tuple[keras.Variable, np.float32]]) -> None:
    for variable, rate in rates:
        variable.assign(rate)


def _shapes(batch: Batch) -> list[tuple[int, ...]]:
    return [array.shape[1:] for array in keras.tree.flatten(batch) if array is not None]
