"""What a model's loss says of its output."""

from typing import Any, NamedTuple

import keras
import numpy as np

from keras_pcs.models.kinds import Kind

_REGRESSION = ("mse", "mae", "mape", "msle", "mean_", "huber", "log_cosh", "poisson")
_SURE = 4.0  # A logit that is clearly right or wrong.
# A penalty on the logits' size stays under this share of what a wrong answer costs.
_NEGLIGIBLE = 0.02


class Loss(NamedTuple):
    """A compiled loss, and the parts of its config. The default is that of an uncompiled model."""

    function: Any = None
    name: str = ""
    from_logits: bool | None = None
    ignore_class: int | None = None
    axis: Any = None

    @property
    def is_regression(self) -> bool:
        """Whether it is one of Keras's losses for numbers."""
        return self.name.startswith(_REGRESSION)

    def takes_softmax(self, kind: Kind, shape: tuple[int, ...]) -> bool | None:
        """Tells whether it ignores a shift of all the logits, as a softmax does and sigmoids don't.

        The answer is None if the loss does not show it.
        """
        if self.function is None or self.is_regression or "hinge" in self.name:
            return None  # These do neither.
        units = kind.units(shape)
        classes = np.arange(np.prod(shape) // units) % units
        one_hot = kind.shaped(classes[:, None] == np.arange(units), shape).astype("float32")
        right = _SURE * (2 * one_hot - 1)
        for labels in (one_hot, one_hot.argmax(kind.axis)):
            try:
                base, wrong, *shifted = (
                    self._value(labels, logits)
                    for logits in (right, -right, right + 2 * _SURE, right - 2 * _SURE)
                )
            except Exception:  # The user's loss may raise anything at labels of another form.
                continue
            if wrong > base and np.isfinite([wrong, *shifted]).all():
                return max(abs(value - base) for value in shifted) < _NEGLIGIBLE * (wrong - base)
        return None

    def _value(self, labels: Any, logits: np.ndarray) -> float:
        tensors = (keras.ops.convert_to_tensor(array, "float32") for array in (labels, logits))
        return float(np.mean(keras.ops.convert_to_numpy(keras.losses.get(self.function)(*tensors))))


def read_loss(loss: Any) -> Loss:
    """Reads what `compile` was given for one output."""
    if isinstance(loss, keras.Loss):
        config = loss.get_config()
        return Loss(loss, loss.name, *map(config.get, ("from_logits", "ignore_class", "axis")))
    name = (loss if isinstance(loss, str) else getattr(loss, "__name__", "")).lower()
    kinds = ("binary", "categorical", "sparse_categorical")
    return Loss(loss, name, False if name in {f"{kind}_crossentropy" for kind in kinds} else None)
