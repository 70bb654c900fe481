"""What a classifier's output means, and which layers produce it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_pcs.models.copying import run_eagerly
from keras_pcs.models.kinds import Kind, with_crowding
from keras_pcs.models.outputs import Output
from keras_pcs.models.weights import all_layers

# The smallest probability whose logarithm is taken, where the logits cannot be reached.
PROBABILITY_FLOOR = 1e-30
# The logit of a class that a mask rules out, as in Keras. Half precision cannot go as low.
MASKED_LOGIT = -1e9
HALF_MASKED_LOGIT = -3e4

_SKETCHED_POSITIONS = 1024


@dataclasses.dataclass(frozen=True)
class Head:
    """How to read a model's output. Layers are positions in `all_layers`, valid in any copy.

    Attributes:
        output: Which output it is.
        units: Its width: one for a binary model with a single output.
        from_logits: Whether the model returns logits.
        linear: The layer whose kernel and bias scale and shift the logits, if there is one.
        squash: The layer that turns logits into probabilities, if scoring is to bypass it.
        mixable: Whether mixing the linear layer's units mixes the logits, once that is known.
        kind: Whether it has several labels, or positions.
    """

    output: Output
    units: int
    from_logits: bool
    linear: int | None = None
    squash: int | None = None
    mixable: bool | None = None
    kind: Kind = dataclasses.field(default_factory=Kind)

    @property
    def num_classes(self) -> int:
        """The number of classes that one decision is between."""
        return 2 if self.kind.multi_label else self.width

    @property
    def width(self) -> int:
        """The number of classes or labels, each of which has a name and a bias."""
        return max(self.units, 2)

    @contextlib.contextmanager
    def bypassed(self, model: keras.Model) -> Iterator[None]:
        """Makes `model` skip its softmax or sigmoid, which rounds confident predictions to 1."""
        if self.squash is None:
            yield
            return
        layer = all_layers(model)[self.squash]
        if isinstance(layer, keras.layers.Softmax):
            layer.call = _masked_logits
            try:
                yield
            finally:
                del layer.call
        else:
            activation, layer.activation = layer.activation, keras.activations.linear
            try:
                yield
            finally:
                layer.activation = activation

    def is_masked(self, model: keras.Model, sample: Any) -> bool:
        """Tells whether the softmax is given a mask, even one that hides nothing in `sample`."""
        layer: Any = None if self.squash is None else all_layers(model)[self.squash]
        if not isinstance(layer, keras.layers.Softmax):
            return False
        masks = []

        def record(inputs: Any, mask: Any = None) -> Any:
            masks.append(mask)
            return inputs

        with self.bypassed(model):
            layer.call = record
            run_eagerly(model, sample)
        return any(mask is not None for mask in masks)

    def hides(self, logits: np.ndarray) -> np.ndarray:
        """Tells which of a `bypassed` model's logits the mask of its softmax has ruled out."""
        # `bfloat16` rounds the usual value.
        lowest = (logits <= 0.99 * MASKED_LOGIT) | (logits == HALF_MASKED_LOGIT)
        return lowest & (self.squash is not None)

    def cells(self, outputs: Any) -> np.ndarray:
        """Returns this output as `(samples, positions, units)`."""
        return self.kind.cells(self.output.pick(outputs))

    def logits(self, values: np.ndarray) -> np.ndarray:
        """Turns `cells` of a `bypassed` model into a row of logits for each decision."""
        units = 1 if self.kind.multi_label else self.units
        values = np.asarray(values, "float64").reshape(-1, units)
        if self.from_logits or self.squash is not None:
            logits = np.hstack([np.zeros_like(values), values]) if units == 1 else values
        else:
            values = np.hstack([1 - values, values]) if units == 1 else values
            logits = np.log(np.maximum(values, PROBABILITY_FLOOR))
        return (
            with_crowding(logits - logits[:, :1], self.units) if self.kind.multi_label else logits
        )

    def few_cells(self, outputs: Any) -> np.ndarray:
        """Returns enough positions for an experiment, as `(rows, units)`."""
        cells = self.cells(outputs)
        step = cells.shape[1] // _SKETCHED_POSITIONS | 1  # Odd, so that it meets every column.
        return cells[:, ::step].astype("float64").reshape(-1, self.units)

    def sketch(self, outputs: Any) -> np.ndarray:
        """Returns the logits of `few_cells`, with a column for each class or label."""
        logits = self.logits(self.few_cells(outputs))
        return np.diff(logits).reshape(-1, self.units) if self.kind.multi_label else logits

    def tensor_logits(self, outputs: Any) -> Any:
        """Returns logits as a tensor, whose last axis has an entry for each class or label."""
        values = keras.ops.cast(self.output.pick(outputs), "float32")
        if self.kind.is_plain:
            values = keras.ops.reshape(values, (-1, self.units))
        elif self.kind.axis is None:
            values = keras.ops.expand_dims(values, -1)
        elif self.kind.axis == 1:
            values = keras.ops.transpose(values, (0, *range(2, len(values.shape)), 1))
        exact = self.from_logits or self.squash is not None
        if self.units == 1 and exact:
            # LiteRT would turn a column of `values * 0` into a constant for one sample.
            values = keras.ops.pad(values, [[0, 0]] * (len(values.shape) - 1) + [[1, 0]])
        elif self.units == 1:
            values = keras.ops.concatenate([1 - values, values], axis=-1)
        if exact:
            return values
        return _log(values) - _log(1 - values) if self.kind.multi_label else _log(values)


@contextlib.contextmanager
def bypassing(heads: Sequence[Head], model: keras.Model) -> Iterator[None]:
    """Makes `model` return each head's logits."""
    with contextlib.ExitStack() as stack:
        for head in heads:
            stack.enter_context(head.bypassed(model))
        yield


def scale_and_shift(layer: keras.Layer, scale: float, shift: np.ndarray | None) -> None:
    """Changes a linear layer's output from `z` to `scale * z + shift`."""
    layer.kernel.assign(layer.kernel.numpy() * scale)
    if layer.bias is not None:
        layer.bias.assign(layer.bias.numpy() * scale + (0 if shift is None else shift))


def _log(probabilities: Any) -> Any:
    return keras.ops.log(keras.ops.maximum(probabilities, PROBABILITY_FLOOR))


def _masked_logits(inputs: Any, mask: Any = None) -> Any:
    """Does what a `Softmax` layer does before it normalises."""
    if mask is None:
        return inputs
    half = keras.backend.standardize_dtype(inputs.dtype) == "float16"
    allowed = keras.ops.cast(mask, "float32") > 0.5
    return keras.ops.where(allowed, inputs, HALF_MASKED_LOGIT if half else MASKED_LOGIT)
