"""Batch-norm statistics that belong to a combined network, and not to the epochs it came from."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch
from keras_pcs.models.weights import all_layers

# PyTorch's. While weights still move, older batches describe a network that is gone.
_MOMENTUM = 0.9


def adaptable_layers(model: keras.Model, constants: set[int]) -> list[keras.Layer]:
    """Returns the batch-norm layers that are not frozen, now or throughout training.

    Their momentum is capped, so this comes before the model is traced.
    """
    constant = {id(weight) for index, weight in enumerate(model.weights) if index in constants}
    layers = [
        layer
        for layer in all_layers(model)
        if isinstance(layer, keras.layers.BatchNormalization)
        and layer.trainable
        and not {id(layer.moving_mean), id(layer.moving_variance)} <= constant
    ]
    for layer in layers:
        layer.momentum = min(layer.momentum, _MOMENTUM)
    return layers


@contextlib.contextmanager
def batch_statistics(layers: list[keras.Layer]) -> Iterator[None]:
    """Makes `layers` act as in training, while dropout and augmentation stay off."""

    def call(layer: keras.Layer, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        return type(layer).call(layer, inputs, training=True, mask=mask)

    for layer in layers:
        layer.call = functools.partial(call, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.call


class Reestimator:
    """Frames steps over batches so that no stale statistics survive, however few the batches.

    The moving averages start from zero and are then divided by the share that the batches have in
    them, as Adam does with its moments. How much one step retains is measured, because a layer may
    be shared, called twice by a custom `train_step`, or called with `training=False`.

    Args:
        layers: The batch-norm layers.
        step: Runs the network on a batch, and updates their moving averages.
        batch: Any batch. Measuring takes three steps on it, which change the model.
        restore: Undoes the effects of a step.
    """

    def __init__(
        self,
        layers: list[keras.Layer],
        step: Callable[[Batch], object],
        batch: Batch,
        restore: Callable[[], None],
    ) -> None:
        def means_after_step(layers: list[keras.Layer], start: float | None) -> list[np.ndarray]:
            restore()
            for layer in layers if start is not None else []:
                layer.moving_mean.assign(np.full(layer.moving_mean.shape, start))
            step(batch)
            return [np.array(layer.moving_mean.numpy()) for layer in layers]

        self._retention: list[tuple[keras.Layer, float]] = []
        if layers:
            restore()
            before = [np.array(layer.moving_mean.numpy()) for layer in layers]
            after = means_after_step(layers, None)
            live = [n for n, a, b in zip(layers, after, before, strict=True) if (a != b).any()]
            ends = zip(live, means_after_step(live, 0), means_after_step(live, 1), strict=True)
            self._retention = [(layer, float(np.median(one - zero))) for layer, zero, one in ends]
            restore()

    @contextlib.contextmanager
    def over(self, batches: Iterable[Batch]) -> Iterator[Generator[Batch, None, None]]:
        """Yields the batches, on each of which the caller takes one step."""
        for layer, _ in self._retention:
            for statistic in (layer.moving_mean, layer.moving_variance):
                statistic.assign(np.zeros(statistic.shape))
        counter = itertools.count()
        yield (batch for batch, _ in zip(batches, counter, strict=False))
        steps = next(counter)
        for layer, retention in self._retention:
            for statistic in (layer.moving_mean, layer.moving_variance):
                statistic.assign(statistic.numpy() / (1 - retention**steps))
