"""What a classifier's output means, and which layers produce it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from scipy import special

from keras_pcs.models.copy.model import run_eagerly
from keras_pcs.models.heads.kinds import Kind, with_crowding
from keras_pcs.models.heads.outputs import Output
from keras_pcs.models.heads.squashes import layers_and_squashes
from keras_pcs.models.overrides import overridden
from keras_pcs.models.weights import all_layers

# The smallest probability whose logarithm is taken, where the logits cannot be reached.
PROBABILITY_FLOOR = 1e-30
# The logit of a class that a mask rules out, as in Keras. Half precision cannot go as low.
MASKED_LOGIT = -1e9
HALF_MASKED_LOGIT = -3e4
# Logits up to 1,000 then survive a sigmoid, at an error of 1e-5. Half precision has less to spare.
DAMPING = 64.0
HALF_DAMPING = 4.0

_SKETCHED_POSITIONS = 1024


@dataclasses.dataclass(frozen=True)
class Head:
    """How to read a model's output.

    Layers are positions in `layers_and_squashes`, valid in any copy.

    Attributes:
        output: Which output it is.
        units: Its width: one for a binary model with a single output.
        from_logits: Whether the model returns logits.
        linear: The layer whose kernel and bias scale and shift the logits, if there is one.
        squash: What turns logits into probabilities, if scoring is to bypass it.
        mixable: Whether mixing the linear layer's units mixes the logits, once that is known.
        kind: Whether it has several labels, or positions.
        logs: Whether the model returns log probabilities. Those of a softmax are logits as well.
        damping: What scoring divides the linear layer's output by, where the squash is out of its
            reach, as in a subclass's `call`. Nothing is then rounded to 0 or 1.
    """

    output: Output
    units: int
    from_logits: bool
    linear: int | None = None
    squash: int | None = None
    mixable: bool | None = None
    kind: Kind = dataclasses.field(default_factory=Kind)
    logs: bool = False
    damping: float = 1.0

    @property
    def num_classes(self) -> int:
        """The number of classes that one decision is between."""
        return 2 if self.kind.multi_label else self.width

    @property
    def width(self) -> int:
        """The number of classes or labels, each of which has a name and a bias."""
        return max(self.units, 2)

    @property
    def is_sigmoid(self) -> bool:
        """Whether each unit has a probability of its own, and no share of a softmax."""
        return self.units == 1 or self.kind.multi_label

    @property
    def is_exact(self) -> bool:
        """Whether a `bypassed` model returns logits."""
        return self.from_logits or self.squash is not None

    def bypassed(self, model: keras.Model) -> contextlib.AbstractContextManager:
        """Keeps the softmax or sigmoid of `model` from rounding confident predictions to 1."""
        if self.linear is not None and self.damping != 1:
            call = (linear := all_layers(model)[self.linear]).call
            return overridden(linear, "call", lambda *a, **k: call(*a, **k) / self.damping)
        if self.squash is None:
            return contextlib.nullcontext()
        squash = layers_and_squashes(model)[self.squash]
        if isinstance(squash, keras.layers.Softmax):
            return overridden(squash, "call", _masked_logits)
        if isinstance(squash, keras.Layer):
            return overridden(squash, "activation", keras.activations.linear)
        return overridden(squash, "call", lambda x: x)

    def is_masked(self, model: keras.Model, sample: Any) -> bool:
        """Tells whether the softmax is given a mask, even one that hides nothing in `sample`."""
        layer = None if self.squash is None else layers_and_squashes(model)[self.squash]
        if not isinstance(layer, keras.layers.Softmax):
            return False
        masks = []

        def record(inputs: Any, mask: Any = None) -> Any:
            masks.append(mask)
            return inputs

        with overridden(layer, "call", record):
            run_eagerly(model, sample)
        return any(mask is not None for mask in masks)

    def hides(self, logits: np.ndarray) -> np.ndarray:
        """Tells which of a `bypassed` model's logits the mask of its softmax has ruled out."""
        # `bfloat16` rounds the usual value.
        lowest = (logits <= 0.99 * MASKED_LOGIT) | (logits == HALF_MASKED_LOGIT)
        return lowest & (self.squash is not None or self.damping != 1)

    def cells(self, outputs: Any) -> np.ndarray:
        """Returns this output as `(samples, positions, units)`."""
        return self.kind.cells(self.output.pick(outputs))

    def logits(self, values: np.ndarray) -> np.ndarray:
        """Turns `cells` of a `bypassed` model into a row of logits for each decision."""
        units = 1 if self.kind.multi_label else self.units
        values = np.asarray(values, "float64").reshape(-1, units)
        if self.is_exact:
            logits = np.hstack([np.zeros_like(values), values]) if units == 1 else values
        elif self.logs:
            logits = np.hstack([np.log(np.maximum(-np.expm1(values), PROBABILITY_FLOOR)), values])
        else:
            values = np.hstack([1 - values, values]) if units == 1 else values
            logits = np.log(np.maximum(values, PROBABILITY_FLOOR))
        if self.damping != 1:
            logits = self.damping * (logits - logits.max(axis=1, keepdims=True))
        if self.damping == DAMPING and units > 1:
            logits[values == 0] = MASKED_LOGIT  # Nothing but a mask is still that low.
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

    def largest_error(self, errors: np.ndarray) -> float:
        """Measures the difference of two sketches. A shift common to a softmax's row is none."""
        return float((np.abs(errors) if self.kind.multi_label else np.ptp(errors, axis=1)).max())

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Squashes logits that have the shape of this output."""
        return special.expit(logits) if self.is_sigmoid else special.softmax(logits, self.kind.axis)

    def output_layer(self, name: str) -> keras.Layer:
        """Returns a layer that turns logits into what the model returns, in single precision."""
        if self.from_logits:
            activation = "linear"
        elif self.is_sigmoid:
            activation = "log_sigmoid" if self.logs else "sigmoid"
        elif self.kind.axis == 1:
            return keras.layers.Softmax(axis=1, dtype="float32", name=name)
        else:
            activation = "softmax"
        return keras.layers.Activation(activation, dtype="float32", name=name)

    def tensor_logits(self, outputs: Any) -> Any:
        """Returns logits as a tensor, whose last axis has an entry for each class or label."""
        values = keras.ops.cast(self.output.pick(outputs), "float32")
        if self.kind.is_plain:
            values = keras.ops.reshape(values, (-1, self.units))
        elif self.kind.axis is None:
            values = keras.ops.expand_dims(values, -1)
        elif self.kind.axis == 1:
            values = keras.ops.transpose(values, (0, *range(2, len(values.shape)), 1))
        if not self.is_exact:
            logs = values if self.logs else _log(values)
            if self.is_sigmoid:
                logs = logs - _log(-keras.ops.expm1(values) if self.logs else 1 - values)
            values = logs * self.damping
        if self.units == 1:
            return keras.ops.pad(values, [[0, 0]] * (len(values.shape) - 1) + [[1, 0]])
        return values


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
