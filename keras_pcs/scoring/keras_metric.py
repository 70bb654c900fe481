"""The expected calibration error as a Keras metric."""

from typing import Any

import keras
from keras import ops

from keras_pcs.models.heads.kinds import Kind, check_ignore_label
from keras_pcs.models.heads.masks import mask_of
from keras_pcs.scoring import inputs, scores
from keras_pcs.scoring.arrays import layout_of
from keras_pcs.scoring.losses import is_distribution


@keras.saving.register_keras_serializable(package="keras_pcs")
class ExpectedCalibrationError(keras.Metric):
    """The top-label ECE of all batches so far, as `expected_calibration_error` defines it.

    It takes the same labels and predictions, and skips what a Keras mask hides. A compiled step
    cannot raise on values, so the result is NaN after a label out of range, or after logits that
    were declared as probabilities.

    Args:
        num_bins: The number of equal-width bins.
        from_logits: Whether the model returns logits and not probabilities.
        multi_label: Whether each column is a sigmoid of its own. By default the batches show it.
        ignore_label: The label of whatever is not to be scored, such as padding or void.
        axis: Where the classes are: -1, 1 for channels first, or None for one sigmoid without one.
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
        multi_label: bool | None = None,
        ignore_label: int | None = None,
        axis: int | None = -1,
        name: str = "ece",
        dtype: str | None = None,
    ) -> None:
        scores.check_num_bins(num_bins)
        check_ignore_label(ignore_label)
        super().__init__(name=name, dtype=dtype)
        self.num_bins = int(num_bins)
        self.from_logits = from_logits
        self.multi_label, self.axis = multi_label, axis
        self.ignore_label = None if ignore_label is None else int(ignore_label)
        # Callbacks with mode="auto" read this to learn that lower is better.
        self._direction = "down"
        # A float16 sum stops counting at 2,048 samples.
        self._sum_dtype = "float64" if self.dtype == "float64" else "float32"
        # One batch may not show whether there are several labels, so both readings are summed: as
        # one class first, and then as several labels.
        self.gaps = self.add_variable((2, self.num_bins), "zeros", self._sum_dtype, name="gaps")
        self.totals = self.add_variable((2,), "zeros", self._sum_dtype, name="totals")
        self.signs = self.add_variable((2,), "zeros", self._sum_dtype, name="signs")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Adds a batch to each bin's sum of weight × (correct - confidence)."""
        values, outputs = self._tensor(y_true), self._tensor(y_pred)
        kind = layout_of(tuple(values.shape), tuple(outputs.shape), self.axis)
        outputs = _units_last(outputs, kind)
        if (units := outputs.shape[-1]) is None:
            raise ValueError(
                f"`y_pred` has shape {tuple(outputs.shape)}. Expected a known number of classes. "
                "For one sigmoid without an axis of its own, pass `axis=None`."
            )
        values = self._labels(values, outputs, kind)
        weights = ops.ones_like(outputs[..., :1])
        mask = mask_of(y_pred) if kind.rank and ops.is_tensor(y_pred) else None
        for given in (sample_weight, mask):
            if given is not None:
                weights = weights * _units_last(self._tensor(given), kind)

        nothing = ops.zeros((self.num_bins + 1,), self._sum_dtype)
        single = several = nothing
        if not (self.multi_label and units > 1):
            single = self._of_one_class(values, outputs, weights[..., 0], kind)
        if self.multi_label is not False and units > 1 and values.shape[-1] in (None, units):
            several = self._of_labels(values, outputs, weights)
        sums = ops.stack([single, several])
        self.gaps.assign_add(sums[:, 1:])
        self.totals.assign_add(sums[:, 0])

    def result(self) -> Any:
        """Returns the ECE so far, or 0 before any sample."""
        both = ops.divide_no_nan(ops.sum(ops.abs(self.gaps), axis=1), self.totals)
        several = (self.totals[1] > 0) & ((ops.min(self.signs) > 0) | bool(self.multi_label))
        return ops.cast(ops.where(several, both[1], both[0]), self.dtype)

    def get_config(self) -> dict[str, Any]:
        """Returns the constructor's arguments."""
        names = ("num_bins", "from_logits", "multi_label", "ignore_label", "axis")
        return super().get_config() | {name: getattr(self, name) for name in names}

    def _tensor(self, values: Any) -> Any:
        return ops.cast(ops.convert_to_tensor(values), self._sum_dtype)

    def _labels(self, values: Any, outputs: Any, kind: Kind) -> Any:
        """Returns labels with the predictions' axes."""
        shape, units = tuple(values.shape), outputs.shape[-1]
        is_column = len(shape) == kind.rank + 2 and shape[-1] == 1 and shape[1] not in (1, units)
        values = values if is_column else _units_last(values, kind)
        widths = (units,) if self.multi_label else (1, max(units, 2))
        if len(shape) - kind.rank not in (1, 2) or values.shape[-1] not in (None, *widths):
            raise ValueError(
                f"`y_true` has shape {shape}, but the predictions have {max(units, 2)} classes. "
                "Pass a class index or a one-hot row for each prediction, or a 0 or 1 for each of "
                "several labels. If the classes come before the positions, pass `axis=1`."
            )
        return values

    def _of_one_class(self, values: Any, outputs: Any, weights: Any, kind: Kind) -> Any:
        units = outputs.shape[-1]
        if units > 1:
            probabilities = ops.softmax(outputs) if self.from_logits else outputs
        else:
            probabilities = self._of_sigmoid(outputs[..., 0])
        # Chosen at run time, because a `tf.data` pipeline may not know the width while tracing.
        is_index, first = ops.equal(ops.shape(values)[-1], 1), values[..., :1]
        if units > 2:
            indexed = self._tensor(ops.equal(first, ops.arange(units, dtype=self._sum_dtype)))
        else:
            indexed = ops.concatenate([1 - first, first], axis=-1)
        if kind.rank:  # One-hot coding turns a void label to zeros.
            is_void = ops.all(ops.equal(values, 0), axis=-1) & ops.logical_not(is_index)
            weights = ops.where(is_void, 0.0, weights)
        named = ops.where(is_index, first[..., 0], self._tensor(ops.argmax(values, axis=-1)))
        return self._sums(named, ops.where(is_index, indexed, values), probabilities, weights)

    def _of_labels(self, values: Any, outputs: Any, weights: Any) -> Any:
        def anywhere(flags: Any) -> Any:
            return ops.cast(ops.any(flags & (ops.max(weights, axis=-1) > 0)), self._sum_dtype)

        def off(tensor: Any) -> Any:
            return ops.abs(ops.sum(tensor, axis=-1) - 1) > inputs.SUM_TOLERANCE

        if self.from_logits:
            signs = [anywhere(ops.sum(ops.cast(values > 0.5, "int32"), axis=-1) > 1)] * 2
        else:
            signs = [anywhere(off(values)), anywhere(off(outputs))]
        is_wide = ops.cast(ops.not_equal(ops.shape(values)[-1], 1), self._sum_dtype)
        self.signs.assign_add(ops.stack(signs) * is_wide)
        ones = ops.ones_like(outputs)
        shares = ops.stack([ones - values, ones * values], axis=-1)
        return self._sums(values * ones, shares, self._of_sigmoid(outputs), weights * ones)

    def _of_sigmoid(self, outputs: Any) -> Any:
        positive = ops.sigmoid(outputs) if self.from_logits else outputs
        return ops.stack([1 - positive, positive], axis=-1)

    def _sums(self, labels: Any, shares: Any, probabilities: Any, weights: Any) -> Any:
        """Returns the total weight, and then each bin's gap."""
        if self.ignore_label is not None:
            weights = ops.where(ops.equal(labels, self.ignore_label), 0.0, weights)
        confidences = ops.max(probabilities, axis=-1)
        predicted = ops.one_hot(ops.argmax(probabilities, axis=-1), probabilities.shape[-1])
        correct = ops.sum(self._tensor(predicted) * shares, axis=-1)
        valid = is_distribution(probabilities) & is_distribution(shares)
        gaps = ops.where(valid, correct - confidences, float("nan"))
        # Padding has weight 0 and may carry any label; 0 × NaN would spoil the sum.
        gaps = ops.reshape(ops.where(ops.equal(weights, 0), 0.0, gaps * weights), (-1, 1))

        above = ops.reshape(confidences, (-1, 1)) > self._tensor(scores.inner_edges(self.num_bins))
        bins = ops.sum(ops.cast(above, "int32"), axis=1)
        in_bin = ops.one_hot(bins, self.num_bins, dtype=self._sum_dtype)
        return ops.concatenate([ops.sum(weights)[None], ops.sum(in_bin * gaps, axis=0)])


def _units_last(tensor: Any, kind: Kind) -> Any:
    """Returns a tensor with an axis for the samples, those of the positions, and one for units."""
    if kind.axis == 1 and len(tensor.shape) == kind.rank + 2:
        return ops.moveaxis(tensor, 1, -1)
    while len(tensor.shape) < kind.rank + 2:
        tensor = ops.expand_dims(tensor, -1)
    return tensor
