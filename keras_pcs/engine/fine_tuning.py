"""The short training that lets blocks from different epochs settle together."""

import dataclasses
import functools
import gc
import itertools
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras

from keras_pcs.data.batches import Batch
from keras_pcs.data.reading import TrainingData
from keras_pcs.engine.batch_norm import Reestimator
from keras_pcs.engine.optimizers import (
    OptimizerRecipe,
    has_schedule,
    parts_of,
    rates_of,
    steps_taken,
    unwrapped,
)
from keras_pcs.engine.training import Trainer
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.copy.model import compile_like
from keras_pcs.predecessors.history import TrainedEpoch

_RATE_SHARE = 0.1  # Of the rate at which training ended.
_RATE_FLOOR = 0.01  # Of a schedule's peak, for schedules that end at zero.
_LEAST_BELIEVED = 0.009  # Of the usual rate. Fine-tuning a transformer takes 0.01 and more.
_MUCH_STATE = 2**25  # Numbers.


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuning:
    """How a combination is fine-tuned before it is scored.

    Example:

    ```python
    FineTuning(optimizer=keras.optimizers.SGD(1e-4, momentum=0.9), steps_per_epoch=100)
    ```

    Args:
        optimizer: An optimizer or its name. It is copied, and starts afresh in each trial. By
            default it is the model's own, or Adam if the model has none.
        learning_rate: A number or a schedule. By default an `optimizer` object keeps its rate.
            Otherwise the rate is a tenth of the one at which the model's training ended.
        epochs: Passes over the training data.
        steps_per_epoch: The most batches in a pass. For endless data, by default as many as in
            training.
        loss: By default the model's own, or cross-entropy if it has none.
        class_weight: A weight for each class, as in `fit`. It never affects scores.
    """

    optimizer: keras.Optimizer | str | None = None
    learning_rate: float | keras.optimizers.schedules.LearningRateSchedule | None = None
    epochs: int = 1
    steps_per_epoch: int | None = None
    loss: Any = None
    class_weight: Mapping[int, float] | None = None

    def __post_init__(self) -> None:
        steps = 1 if self.steps_per_epoch is None else self.steps_per_epoch
        for name, count in [("epochs", self.epochs), ("steps_per_epoch", steps)]:
            if not isinstance(count, numbers.Integral) or count < 1:
                raise ValueError(f"`{name}` must be a positive integer. Received: {count!r}.")
        rate = self.learning_rate
        if isinstance(rate, numbers.Real) and not 0 <= float(rate) < math.inf:
            raise ValueError(f"`learning_rate` must be zero or more. Received: {rate!r}.")


class FineTuner:
    """Compiles the working model with the user's loss and optimizer, and fine-tunes it.

    Args:
        working: The working model, which is compiled here.
        settings: The user's settings.
        training: The data.
        seed: Decides the order of the data, and dropout.

    Attributes:
        recipe: That of its optimizer.
        trainer: Takes its steps.
    """

    def __init__(
        self,
        working: WorkingModel,
        settings: FineTuning,
        training: TrainingData,
        seed: int,
    ) -> None:
        self.settings = settings
        self._working, self._training, self._seed = working, training, seed
        original = working.original
        losses = (settings.loss, getattr(original, "loss", None), working.task.loss(training.first))
        self.loss = next(loss for loss in losses if loss is not None)
        given = settings.class_weight
        self._class_weights = None if given is None else working.task.class_weights(given)
        several = len(keras.tree.flatten(training.first.y)) > 1
        if several and self._class_weights is not None:
            raise ValueError("`class_weight` needs a model with one output, as it does in `fit`.")
        self._own_weights = several and original.compiled and settings.loss is None
        self.recipe = _recipe(settings, original)
        self._compile()

    def release(self) -> None:
        """Frees the optimizer's state, if it is large. The next step is then traced anew."""
        if sum(math.prod(variable.shape) for variable in self.optimizer.variables) > _MUCH_STATE:
            self._compile()
            vars(self).pop("_reestimator", None)
            gc.collect()

    def _compile(self) -> None:
        working, own_weights = self._working, self._own_weights
        original, network, replicas = working.original, working.network, working.replicas
        # Under a `MirroredStrategy`, `fit` would divide each batch a second time.
        grouped = original.compiled and not replicas.mirrored
        with replicas.scope():
            self.optimizer = self.new_optimizer()
            compile_like(
                network,
                original,
                optimizer=self.optimizer,
                loss=self.loss,
                loss_weights=original.get_compile_config()["loss_weights"] if own_weights else None,
                steps_per_execution=original.steps_per_execution if grouped else 1,
                **working.compile_options,
            )
        weighted = self._training.first.weights is not None or self._class_weights is not None
        self.trainer = Trainer(network, working, self._seed, weighted=weighted)

    def run(self) -> None:
        """Fine-tunes whatever weights the working model holds."""
        with self._reestimator.over(self._batches()) as batches:
            self.trainer.train(batches)

    def new_optimizer(self) -> keras.Optimizer:
        """Returns another one like its own, before any step."""
        return self.recipe.build(self._working.network)

    def rates(self, history: Sequence[TrainedEpoch]) -> tuple[float, float]:
        """Returns the rate at which training ended, and the highest that it had.

        Only a run's history knows a rate that a callback has lowered.
        """
        own = getattr(self._working.original, "optimizer", None)
        last, peak = rates_of(own or keras.optimizers.get("adam"))
        return last, max(peak, last, *self._peaks(history))

    @property
    def usual_rate(self) -> float:
        """Keras's default for its kind of optimizer."""
        parts = parts_of(self.recipe.template)
        return 1e-2 if any(isinstance(part, keras.optimizers.SGD) for part in parts) else 1e-3

    def knows_peak(self, history: Sequence[TrainedEpoch], has_past: bool) -> bool:
        """Tells whether `rates` can be believed.

        A model without a store may have been compiled anew. Where no rates were recorded, a
        callback may have lowered one that is far below the usual.
        """
        original = self._working.original
        own = getattr(original, "optimizer", None)
        if own is None or any(self._peaks(history)):
            return any(self._peaks(history))
        if has_schedule(own):
            return has_past or bool(steps_taken(original))
        return has_past and rates_of(own)[0] >= _LEAST_BELIEVED * self.usual_rate

    def _peaks(self, history: Sequence[TrainedEpoch]) -> list[float]:
        kind = type(unwrapped(self.optimizer)).__name__
        return [epoch.peak_rate or 0 for epoch in history if epoch.optimizer == kind]

    @functools.cached_property
    def _reestimator(self) -> Reestimator:
        self.trainer.reset()  # The fresh state is recorded before any step.
        first = self._weighted(self._training.first)
        return self._working.reestimator(lambda batch: self.trainer.go_on([batch]), first)

    def _batches(self) -> Iterator[Batch]:
        for epoch in range(self.settings.epochs):
            batches = self._working.replicas.even(self._training.source.epoch(self._seed + epoch))
            yield from map(self._weighted, itertools.islice(batches, self.settings.steps_per_epoch))

    def _weighted(self, batch: Batch) -> Batch:
        weights = self._class_weights
        return batch if weights is None else self._working.task.weighted(batch, weights)


def _recipe(settings: FineTuning, model: keras.Model) -> OptimizerRecipe:
    """A rate has a meaning only for the kind of optimizer that it was chosen for."""
    own, rate = getattr(model, "optimizer", None), settings.learning_rate
    template = keras.optimizers.get(settings.optimizer or own or "adam")
    if rate is None and not isinstance(settings.optimizer, keras.Optimizer):
        is_alike = type(unwrapped(own)) is type(unwrapped(template))
        last, peak = rates_of(own if is_alike else template)
        rate = _RATE_SHARE * max(last, _RATE_FLOOR * peak)
    return OptimizerRecipe(template, rate, model)
