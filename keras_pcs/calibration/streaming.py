"""The expected calibration error as a Keras metric."""

from typing import Any

import keras
from keras import ops

from keras_pcs.calibration import inputs, scores


@keras.saving.register_keras_serializable(package="keras_pcs")
class ExpectedCalibrationError(keras.Metric):
    """The top-label ECE of all batches so far, as `expected_calibration_error` defines it.

    Labels are class indices or one-hot rows, and predictions have one column for each class or
    come from one sigmoid. A compiled step cannot raise on values, so the result is NaN after a
    label out of range, or after logits that were declared as probabilities.

    Args:
        num_bins: The number of equal-width bins.
        from_logits: Whether the model returns logits and not probabilities.
        name: The metric's name in logs.
        dtype: The type of the result. Sums are kept in float32 at least.

    Example:
        ```python
        model.compile(loss="sparse_categorical_crossentropy", metrics=[ExpectedCalibrationError()])
        stop = keras.callbacks.EarlyStopping("val_ece")
        model.fit(x, y, validation_split=0.1, callbacks=[stop])
        ```
    """

    def __init__(
        self,
        num_bins: int = 15,
        *,
        from_logits: bool = False,
        name: str = "ece",
        dtype: str | None = None,
    ) -> None:
        scores.check_num_bins(num_bins)
        super().__init__(name=name, dtype=dtype)
        self.num_bins = int(num_bins)
        self.from_logits = from_logits
        # Callbacks with mode="auto" read this to learn that lower is better.
        self._direction = "down"
        # A float16 sum stops counting at 2,048 samples.
        self._sum_dtype = "float64" if self.dtype == "float64" else "float32"
        self.gaps = self.add_variable((self.num_bins,), "zeros", self._sum_dtype, name="gaps")
        self.total = self.add_variable((), "zeros", self._sum_dtype, name="total")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Adds a batch to each bin's sum of weight × (correct - confidence)."""
        probabilities = self._probabilities(y_pred)
        num_classes = probabilities.shape[1]
        labels = self._labels(y_true, num_classes)
        confidences = ops.max(probabilities, axis=1)
        correct = ops.equal(ops.cast(ops.argmax(probabilities, axis=1), self._sum_dtype), labels)
        gaps = ops.cast(correct, self._sum_dtype) - confidences

        valid = (
            (ops.min(probabilities, axis=1) >= -inputs.RANGE_TOLERANCE)
            & (ops.abs(ops.sum(probabilities, axis=1) - 1) <= inputs.SUM_TOLERANCE)
            & ops.equal(labels, ops.clip(ops.floor(labels), 0, num_classes - 1))
        )
        gaps = ops.where(valid, gaps, float("nan"))

        weights = ops.ones_like(gaps)
        if sample_weight is not None:
            weights = weights * ops.reshape(self._tensor(sample_weight), (-1,))
        # Padding has weight 0 and may carry any label; 0 × NaN would spoil the sum.
        gaps = ops.where(ops.equal(weights, 0), 0.0, gaps * weights)

        above = confidences[:, None] > self._tensor(scores.inner_edges(self.num_bins))
        bins = ops.sum(ops.cast(above, "int32"), axis=1)
        in_bin = ops.one_hot(bins, self.num_bins, dtype=self._sum_dtype)
        self.gaps.assign_add(ops.sum(in_bin * gaps[:, None], axis=0))
        self.total.assign_add(ops.sum(weights))

    def result(self) -> Any:
        """Returns the ECE so far, or 0 before any sample."""
        return ops.cast(ops.divide_no_nan(ops.sum(ops.abs(self.gaps)), self.total), self.dtype)

    def get_config(self) -> dict[str, Any]:
        """Returns the constructor's arguments."""
        return {**super().get_config(), "num_bins": self.num_bins, "from_logits": self.from_logits}

    def _tensor(self, values: Any) -> Any:
        return ops.cast(ops.convert_to_tensor(values), self._sum_dtype)

    def _probabilities(self, y_pred: Any) -> Any:
        outputs = self._tensor(y_pred)
        if len(outputs.shape) == 1:
            outputs = outputs[:, None]
        if len(outputs.shape) != 2 or outputs.shape[1] is None:
            raise ValueError(
                f"`y_pred` has shape {tuple(outputs.shape)}. Expected (batch, classes) with a "
                "known number of classes, or (batch,) or (batch, 1) for one sigmoid. Reshape it "
                "to one row for each prediction."
            )
        if outputs.shape[1] > 1:
            return ops.softmax(outputs, axis=1) if self.from_logits else outputs
        positive = ops.sigmoid(outputs) if self.from_logits else outputs
        return ops.concatenate([1 - positive, positive], axis=1)

    def _labels(self, y_true: Any, num_classes: int) -> Any:
        values = self._tensor(y_true)
        if len(values.shape) == 1:
            return values
        if len(values.shape) != 2 or values.shape[1] not in (None, 1, num_classes):
            raise ValueError(
                f"`y_true` has shape {tuple(values.shape)}, but the predictions have "
                f"{num_classes} classes. Pass class indices of shape (batch,) or (batch, 1), or "
                f"one-hot rows of shape (batch, {num_classes})."
            )
        # A row that is not one class's (multi-label) gets an index out of range.
        one_class = ops.abs(ops.sum(values, axis=1) - 1) <= inputs.SUM_TOLERANCE
        from_rows = ops.where(one_class, ops.cast(ops.argmax(values, axis=1), values.dtype), -1.0)
        # Chosen at run time, because a `tf.data` pipeline may not know the width while tracing.
        return ops.where(ops.equal(ops.shape(values)[1], 1), values[:, 0], from_rows)
