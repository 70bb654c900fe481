"""The paper's training recipe, step for step as PyTorch runs it.

The paper sums its loss over the batch, where Keras takes the mean. Here the loss is that sum over
128 and the optimizer multiplies the gradient by 128. That is exact for a batch of any size, and the
same optimizer suits a model that was compiled with an ordinary Keras loss.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_pcs.scoring import losses

BATCH_SIZE = 128

_MOMENTUM = 0.9
_CLIP_NORM = 2.0
_RATE = 0.1
_L2 = 5e-4
_LOSSES: dict[str, Callable[..., keras.Loss]] = {
    "cross_entropy": keras.losses.CategoricalCrossentropy,
    "brier": losses.Brier,
    "mmce": losses.MMCE,
    "label_smoothing": functools.partial(
        keras.losses.CategoricalCrossentropy, label_smoothing=0.05
    ),
    "fl3": losses.Focal,
    "flsd53": losses.SampleDependentFocal,
    "dual_focal": losses.DualFocal,
}


def compile_arguments(loss: str = "cross_entropy") -> dict[str, Any]:
    """Returns the `optimizer` and `loss` of the paper's recipe, for a model that returns logits.

    The rate starts at 0.1. Drop it as for any Keras optimizer; the momentum follows as PyTorch's.

    Example:

    ```python
    model.compile(**paper.compile_arguments("flsd53"), metrics=["accuracy"])
    drops = keras.callbacks.LearningRateScheduler(lambda e: 0.1 / 10 ** ((e >= 150) + (e >= 250)))
    model.fit(data.train, epochs=350, callbacks=[drops], shuffle=False)
    ```

    Args:
        loss: `"cross_entropy"` (the paper's "weight decay"), `"brier"`, `"mmce"`,
            `"label_smoothing"`, `"fl3"`, `"flsd53"` or `"dual_focal"`.
    """
    return {"optimizer": RecipeSGD(_RATE, l2=_L2), "loss": RecipeLoss(loss)}


@keras.saving.register_keras_serializable(package="keras_pcs")
class RecipeLoss(keras.Loss):
    """One of the paper's losses, by name, summed over the batch and divided by `BATCH_SIZE`."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or name not in _LOSSES:
            raise ValueError(f"`loss` must be one of {list(_LOSSES)}. Received: {name!r}.")
        # Brier alone is a mean in the authors' code.
        reduction = "sum_over_batch_size" if name == "brier" else "sum"
        super().__init__(name=name, reduction=reduction, dtype="float32")
        self._loss = _LOSSES[name](from_logits=True)

    def call(self, y_true: Any, y_pred: Any) -> Any:
        shares = losses.class_shares(y_true, y_pred.shape[-1])  # Keras smooths only such rows.
        return self._loss.call(shares, y_pred) / BATCH_SIZE

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name}


@keras.saving.register_keras_serializable(package="keras_pcs")
class RecipeSGD(keras.Optimizer):
    """PyTorch's SGD with momentum and L2, after the summed loss's gradient is clipped at 2.

    Keras's own decays the weights apart from the momentum, and has the rate inside the momentum,
    so that the old rate lingers after a drop.
    """

    def __init__(self, learning_rate: Any, *, l2: float, **kwargs: Any) -> None:
        super().__init__(learning_rate, **{"global_clipnorm": _CLIP_NORM / BATCH_SIZE, **kwargs})
        self.l2 = l2

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self._velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        velocity = self._velocities[self._get_variable_index(variable)]
        gradient = BATCH_SIZE * ops.cast(ops.convert_to_tensor(gradient), variable.dtype)
        step = _MOMENTUM * velocity + gradient + self.l2 * variable
        self.assign(velocity, step)
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * step)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "l2": self.l2}
