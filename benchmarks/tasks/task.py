"""A recipe for training."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras

from benchmarks.tasks.splits import Pair, Splits
from benchmarks.tasks.streams import Stream


@dataclasses.dataclass(frozen=True)
class Task:
    """Data, a network and how it is trained.

    Attributes:
        data: Takes the seed.
        optimizer: Takes the number of steps in all the epochs.
        balanced: Whether class weights make the classes count equally.
        stream: What augments the training data.
        validation_batch_size: Without one, `fit` is not given the validation data.
        ignore_label: The label of padding or void.
        num_predecessors: How many its store keeps.
    """

    data: Callable[[int], Splits]
    network: Callable[[], keras.Model]
    optimizer: Callable[[int], keras.Optimizer]
    epochs: int
    batch_size: int = 128
    balanced: bool = False
    stream: type[Stream] | None = None
    validation_batch_size: int | None = None
    ignore_label: int | None = None
    from_logits: bool = False
    num_predecessors: int = 50

    def steps(self, data: Splits) -> int:
        """Returns how many whole batches an epoch has."""
        return len(data.train[1]) // self.batch_size

    def new_optimizer(self, data: Splits) -> keras.Optimizer:
        """Returns the optimizer, before its first step."""
        return self.optimizer(self.epochs * self.steps(data))

    def new_model(self, data: Splits, seed: int, **compiling: Any) -> keras.Model:
        """Seeds Keras, and returns the compiled network."""
        keras.utils.set_random_seed(seed)
        model = self.network()
        model.compile(self.new_optimizer(data), self._loss(model, data.train), **compiling)
        return model

    def train_data(self, data: Splits) -> Any:
        """Returns the training data, as the search takes them."""
        return self.stream(data.train, self.batch_size) if self.stream else data.train

    def fit_arguments(self, data: Splits) -> dict[str, Any]:
        """Returns the arguments that give `fit` the training data."""
        if self.stream:
            # One endless pass: TensorFlow 2.22 can idle for seconds whenever it ends an iterator.
            batches = self.train_data(data)
            return {"x": batches.for_ever(), "steps_per_epoch": len(batches), "shuffle": False}
        return {"x": data.train[0], "y": data.train[1], "batch_size": self.batch_size}

    def _loss(self, model: keras.Model, train: Pair) -> keras.Loss:
        shape = model.output_shape
        if shape[-1] == 1 or train[1].ndim == len(shape):
            return keras.losses.BinaryCrossentropy(self.from_logits)
        return keras.losses.SparseCategoricalCrossentropy(self.from_logits, self.ignore_label)
