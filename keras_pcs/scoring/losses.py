"""Losses that aim at calibration during training, public as `keras_pcs.losses`."""

import math
import numbers
from typing import Any

import keras
from keras import ops

from keras_pcs.scoring import inputs

_LARGEST_LOGIT = 1e30  # Stands for infinity, and leaves room for a batch's sum in float32.
_TINY = 1e-20  # Keeps logarithms, roots and their gradients finite at zero.
_KERNEL_WIDTH = 0.4


def class_shares(y_true: Any, num_classes: int) -> Any:
    """Returns labels as rows of shares. An index that names no class gives a row of NaN."""
    values = y_true[:, None] if len(y_true.shape) == 1 else y_true
    if len(values.shape) != 2 or values.shape[1] not in (None, 1, num_classes):
        raise ValueError(
            f"`y_true` has shape {tuple(y_true.shape)}, but the predictions have {num_classes} "
            "classes. Pass class indices of shape (batch,) or (batch, 1), or one-hot rows."
        )
    indexed = ops.cast(ops.equal(values, ops.arange(num_classes, dtype="float32")), "float32")
    indexed = indexed / ops.sum(indexed, axis=1, keepdims=True)
    # Chosen at run time, because a `tf.data` pipeline may not know the width while tracing.
    return ops.where(ops.equal(ops.shape(values)[1], 1), indexed, values)


class _ClassLoss(keras.Loss):
    """Reads labels and outputs in float32, whatever the model's precision."""

    def __init__(
        self,
        *,
        from_logits: bool = False,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, reduction=reduction, dtype="float32")
        self.from_logits = from_logits

    def _losses(self, shares: Any, logs: Any) -> Any:
        """Returns each sample's loss, from its label's shares and its log-probabilities."""
        raise NotImplementedError

    def call(self, y_true: Any, y_pred: Any) -> Any:
        outputs = y_pred[:, None] if len(y_pred.shape) == 1 else y_pred
        if len(outputs.shape) != 2 or outputs.shape[1] is None:
            raise ValueError(
                f"`y_pred` has shape {tuple(y_pred.shape)}. Expected (batch, classes) with a known "
                "number of classes, or (batch,) or (batch, 1) for one sigmoid."
            )
        if outputs.shape[1] == 1:
            other = ops.zeros_like(outputs) if self.from_logits else 1 - outputs
            outputs = ops.concatenate([other, outputs], axis=1)
        shares = class_shares(y_true, outputs.shape[1])
        valid = is_distribution(shares)
        if self.from_logits:
            logits = ops.clip(outputs, -_LARGEST_LOGIT, _LARGEST_LOGIT)
        else:
            valid = valid & is_distribution(outputs)
            logits = ops.log(ops.maximum(outputs, _TINY))
        # A compiled step cannot raise on values, and a plausible loss would hide the mistake.
        return ops.where(valid, self._losses(shares, ops.log_softmax(logits)), math.nan)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "reduction": self.reduction, "from_logits": self.from_logits}


@keras.saving.register_keras_serializable(package="keras_pcs")
class Brier(_ClassLoss):
    """Σ over classes of (one-hot − probability)².

    Args:
        from_logits: Whether the model returns logits and not probabilities.
        reduction: As for any Keras loss.
        name: Likewise.
    """

    def _losses(self, shares: Any, logs: Any) -> Any:
        return ops.sum(ops.square(shares - ops.exp(logs)), axis=1)


@keras.saving.register_keras_serializable(package="keras_pcs")
class MMCE(_ClassLoss):
    """Cross-entropy plus a kernel estimate of the batch's miscalibration (Kumar et al., 2018).

    With c the confidence and r = correct − c, MMCE² is the mean over pairs of samples of
    rᵢ·rⱼ·exp(−|cᵢ − cⱼ| / 0.4). Sample weights scale the loss, and do not enter that estimate.

    Args:
        weight: The factor on MMCE.
        weighted: Whether correct and wrong samples count equally as groups. Each r is then
            divided by the size of its group, and not of the batch.
        **kwargs: `from_logits`, `reduction` and `name`, as for `Brier`.
    """

    def __init__(self, weight: float = 2.0, *, weighted: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight, self.weighted = _non_negative("weight", weight), weighted

    def _losses(self, shares: Any, logs: Any) -> Any:
        confidence = ops.exp(ops.max(logs, axis=1))
        is_correct = ops.equal(ops.argmax(logs, axis=1), ops.argmax(shares, axis=1))
        correct = ops.cast(is_correct, "float32")
        hits, misses = ops.sum(correct), ops.sum(1 - correct)
        sizes = ops.where(is_correct, hits, misses) if self.weighted else hits + misses
        gaps = (correct - confidence) / sizes
        kernel = ops.exp(-ops.abs(confidence[:, None] - confidence) / _KERNEL_WIDTH)
        mmce = ops.sqrt(ops.maximum(ops.sum(gaps[:, None] * gaps * kernel), _TINY))
        return self.weight * mmce - _of_label(shares, logs)

    def get_config(self) -> dict[str, Any]:
        """Returns the constructor's arguments."""
        return {**super().get_config(), "weight": self.weight, "weighted": self.weighted}


@keras.saving.register_keras_serializable(package="keras_pcs")
class Focal(_ClassLoss):
    """−(1 − p)^γ·log p, where p is the probability of the true class. The default is FL-3.

    Args:
        gamma: γ. At 0 this is cross-entropy.
        **kwargs: `from_logits`, `reduction` and `name`, as for `Brier`.
    """

    def __init__(self, gamma: float = 3.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gamma = _non_negative("gamma", gamma)

    def _losses(self, shares: Any, logs: Any) -> Any:
        return _focused(shares, logs, 1 - _of_label(shares, ops.exp(logs)), self.gamma)

    def get_config(self) -> dict[str, Any]:
        """Returns the constructor's arguments."""
        return {**super().get_config(), "gamma": self.gamma}


@keras.saving.register_keras_serializable(package="keras_pcs")
class SampleDependentFocal(_ClassLoss):
    """FLSD-53: focal loss with γ = 5 where the true class's probability is below 0.2, else 3.

    It takes the arguments of `Brier`.
    """

    def _losses(self, shares: Any, logs: Any) -> Any:
        p = _of_label(shares, ops.exp(logs))
        return _focused(shares, logs, 1 - p, ops.where(p < 0.2, 5.0, 3.0))


@keras.saving.register_keras_serializable(package="keras_pcs")
class DualFocal(_ClassLoss):
    """−(1 − p + q)^γ·log p (Tao et al., ICML 2023). q is the largest probability below p, or 0.

    Args:
        gamma: γ. Its authors use 5 for ResNet-50 on CIFAR.
        **kwargs: `from_logits`, `reduction` and `name`, as for `Brier`.
    """

    def __init__(self, gamma: float = 5.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gamma = _non_negative("gamma", gamma)

    def _losses(self, shares: Any, logs: Any) -> Any:
        probabilities = ops.exp(logs)
        p = _of_label(shares, probabilities)
        q = ops.max(ops.where(probabilities < p[:, None], probabilities, 0.0), axis=1)
        return _focused(shares, logs, 1 - p + q, self.gamma)

    def get_config(self) -> dict[str, Any]:
        """Returns the constructor's arguments."""
        return {**super().get_config(), "gamma": self.gamma}


def _of_label(shares: Any, values: Any) -> Any:
    return ops.sum(shares * values, axis=1)


def _focused(shares: Any, logs: Any, base: Any, gamma: Any) -> Any:
    return -ops.power(ops.maximum(base, _TINY), gamma) * _of_label(shares, logs)


def is_distribution(rows: Any) -> Any:
    """Tells which rows of a tensor, along its last axis, are shares that sum to 1."""
    sums_to_one = ops.abs(ops.sum(rows, axis=-1) - 1) <= inputs.SUM_TOLERANCE
    return sums_to_one & (ops.min(rows, axis=-1) >= -inputs.RANGE_TOLERANCE)


def _non_negative(name: str, value: float) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"`{name}` must be a number, zero or more. Received: {value!r}.")
    return float(value)
