"""What `fit` did in each epoch, whether or not its weights are kept."""

import contextlib
import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras

_READINGS = 64  # Of the rate in one `fit`, besides those at each epoch's ends. They find a peak.
_GROWTH = 1.25  # From one reading's batch to the next, in an epoch of unknown length.


class TrainedEpoch(NamedTuple):
    """One whole epoch of a run. What is unknown or not finite is None.

    Attributes:
        epoch: Epochs trained at its end, as for a predecessor.
        rate: The learning rate of its last steps. Of several optimizers, the highest.
        peak_rate: The highest rate that was read during it.
        optimizer: The name of the class that those rates are for, without loss scaling.
        loss: The training loss that `fit` logged.
        val_loss: The validation loss that it logged.
    """

    epoch: int
    rate: float | None
    peak_rate: float | None
    optimizer: str | None
    loss: float | None
    val_loss: float | None


class EpochWatch:
    """Reads the learning rate as some of one epoch's batches begin.

    Only then is it the rate in use, whatever the order of the callbacks: `LearningRateScheduler`
    sets it as an epoch begins, and `ReduceLROnPlateau` as it ends. It is not read at every batch,
    since JAX and PyTorch would then wait for each step. Every worker must make the same calls.

    Args:
        steps: Batches in the epoch, if known.
        epochs: Those of the whole `fit`, which share the readings.
    """

    def __init__(self, steps: int | None, epochs: int) -> None:
        self._steps = steps
        self._gap = steps * epochs / _READINGS if steps else None
        self._next = 0.0
        self._previous = 0
        self._rates: dict[int, float] = {}  # By batch.
        self._settable = False
        self._optimizer: str | None = None

    def is_due(self, batch: int) -> bool:
        """Is told of each batch that begins, and says whether to `read` now."""
        # With `steps_per_execution`, several batches begin at once.
        stride, self._previous = batch - self._previous, batch
        is_last = self._steps is not None and batch + stride >= self._steps
        if batch < self._next and not is_last:
            return False
        self._next = batch + self._gap if self._gap else batch * _GROWTH
        return True

    def read(self, model: keras.Model, batch: int) -> None:
        """Notes the rate of the step that is about to be taken."""
        # A loop of the user's own may have no optimizer in the model, or one of another library.
        with contextlib.suppress(Exception):
            optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
            rates = [part.learning_rate for part in getattr(optimizer, "optimizers", [optimizer])]
            self._rates[batch] = max(float(keras.ops.convert_to_numpy(rate)) for rate in rates)
            self._settable = isinstance(rates[0], keras.Variable)
            self._optimizer = type(optimizer).__name__

    def ended(self, epoch: int, steps: int | None, logs: Mapping[str, Any]) -> TrainedEpoch:
        """Returns what was read, with the losses in the `logs` of the epoch's end."""
        # Of data of unknown length, one more batch begins than there is.
        rates = [rate for batch, rate in self._rates.items() if steps is None or batch < steps]
        if self._settable:  # A later callback may have replaced the first before any step used it.
            rates = rates[1:] or rates
        last, peak = (rates[-1], max(rates)) if rates else (None, None)
        losses = (_brief(logs.get(name)) for name in ("loss", "val_loss"))
        return TrainedEpoch(epoch, _brief(last), _brief(peak), self._optimizer, *losses)


def _brief(value: Any) -> float | None:
    """Keeps the digits that float32 has, as the manifest is written anew with every epoch."""
    known = isinstance(value, numbers.Real) and math.isfinite(value)
    return float(f"{float(value):.7g}") if known else None
