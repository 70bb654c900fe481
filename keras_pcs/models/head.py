"""What a classifier's output means, and which layer produces it.

Both are established by experiment: change a layer, run a few samples, and see whether the output
moves as it would if the guess were right. That reads subclassed and nested models, and heads made
of a convolution and a pooling, as reliably as a final `Dense`.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, Literal

import keras
import numpy as np
import scipy.special

from keras_pcs.models.copying import run_eagerly
from keras_pcs.models.outputs import Output, find_output
from keras_pcs.models.weights import all_layers

# The smallest probability whose logarithm is taken, where the logits cannot be reached.
PROBABILITY_FLOOR = 1e-30
# The logit of a class that a mask rules out, as in Keras. Half precision cannot go as low.
MASKED_LOGIT = -1e9
_HALF_MASKED_LOGIT = -3e4

_REGRESSION_LOSSES = ("mse", "mae", "mape", "msle", "mean_", "huber", "log_cosh", "poisson")
_CANDIDATES = 8  # How many layers from the end are tried for each role.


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
    """

    output: Output
    units: int
    from_logits: bool
    linear: int | None = None
    squash: int | None = None
    mixable: bool | None = None

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return max(self.units, 2)

    def has_one_hot(self, labels: Any) -> bool:
        """Tells whether a batch's labels for this output are rows, and not class indices."""
        return self.units > 1 and self.output.pick(labels).shape[1:] == (self.units,)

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
        lowest = (logits <= 0.99 * MASKED_LOGIT) | (logits == _HALF_MASKED_LOGIT)
        return lowest & (self.squash is not None)

    def logits(self, outputs: Any) -> np.ndarray:
        """Turns what a `bypassed` model returned into logits with a column for each class."""
        values = np.asarray(self.output.pick(outputs), "float64").reshape(-1, self.units)
        if self.from_logits or self.squash is not None:
            return np.hstack([np.zeros_like(values), values]) if self.units == 1 else values
        values = np.hstack([1 - values, values]) if self.units == 1 else values
        return np.log(np.maximum(values, PROBABILITY_FLOOR))

    def tensor_logits(self, outputs: Any) -> Any:
        """`logits` for backend tensors and symbolic ones."""
        values = keras.ops.cast(self.output.pick(outputs), "float32")
        values = keras.ops.reshape(values, (-1, self.units))
        exact = self.from_logits or self.squash is not None
        if self.units == 1 and exact:
            # LiteRT would turn a column of `values * 0` into a constant for one sample.
            values = keras.ops.pad(values, [[0, 0], [1, 0]])
        elif self.units == 1:
            values = keras.ops.concatenate([1 - values, values], axis=1)
        return values if exact else keras.ops.log(keras.ops.maximum(values, PROBABILITY_FLOOR))


def read_head(
    model: keras.Model,
    sample: Any,
    *,
    loss: Any = None,
    output: str | int | None = None,
    from_logits: bool | None = None,
) -> Head:
    """Finds the head of a single-label classifier, and refuses any other model by name.

    Args:
        model: A copy of the user's model. It is changed during the call and then restored.
        sample: A few inputs.
        loss: What the user's model was compiled with.
        output: The output to read, where there are several.
        from_logits: The user's word on whether the output is logits.
    """
    outputs = run_eagerly(model, sample)
    chosen = find_output(model, outputs, output)
    values = np.asarray(chosen.pick(outputs), "float64")
    if values.ndim > 2:
        raise ValueError(
            f"The model's output has shape {(None, *values.shape[1:])}. Dense prediction (a class "
            "for each pixel or token) is not supported: expected (batch, classes)."
        )
    if not np.isfinite(values).all():
        raise ValueError(
            "The model predicts NaN or infinity. Check the inputs; if training diverged, first "
            "load an earlier epoch with `PredecessorStore.load_into`."
        )
    values = values.reshape(len(values), -1)
    probe = _Probe(model, sample, Head(chosen, values.shape[1], from_logits=True))
    loss_name, loss_logits = _read_loss(None if loss is None else chosen.pick(loss))
    valid = _are_probabilities(values)

    squash = probe.find_squash(values)
    linear = probe.find_linear(squash=squash, from_logits=squash is None)
    found: bool | None = False if squash is not None else True if linear is not None else None
    if found is None and valid:
        linear = probe.find_linear(squash=None, from_logits=False)
        found = False if linear is not None else None

    if found is not False and from_logits is None and loss_name.startswith(_REGRESSION_LOSSES):
        raise ValueError(
            f"This looks like a regression model: its loss is {loss_name!r} and it ends in no "
            "softmax or sigmoid. Only classifiers can be calibrated. If its outputs are class "
            "logits, pass `from_logits=True`."
        )
    if found is not False and probe.head.units > 1 and loss_name.startswith("binary_"):
        raise _multi_label(probe.head.units, f"the loss {loss_name!r}")
    if from_logits is not None and found is not None and from_logits != found:
        raise ValueError(
            f"Received `from_logits={from_logits}`, but the model's last layer returns "
            f"{'logits' if found else 'probabilities'}. Leave `from_logits` out."
        )
    answers = [answer for answer in (found, from_logits, loss_logits) if answer is not None]
    if not answers or not (answers[0] or valid):
        raise ValueError(
            "Cannot tell that the model returns probabilities or logits, from its layers or from "
            "its loss. Pass `from_logits=True` for logits, or `from_logits=False` for "
            "probabilities that sum to 1."
        )
    # Calibration can only see the logits behind a softmax if it is folded in before it.
    return Head(chosen, probe.head.units, answers[0], linear, None if linear is None else squash)


def scale_and_shift(layer: keras.Layer, scale: float, shift: np.ndarray | None) -> None:
    """Changes a linear layer's output from `z` to `scale * z + shift`."""
    layer.kernel.assign(layer.kernel.numpy() * scale)
    if layer.bias is not None:
        layer.bias.assign(layer.bias.numpy() * scale + (0 if shift is None else shift))


@dataclasses.dataclass
class _Probe:
    model: keras.Model
    sample: Any
    head: Head

    def find_squash(self, values: np.ndarray) -> int | None:
        """Finds the layer whose softmax or sigmoid gives the output."""
        kinds = [_squash_kind(layer) for layer in all_layers(self.model)]
        for index in _from_the_end([kind is not None for kind in kinds]):
            with dataclasses.replace(self.head, squash=index).bypassed(self.model):
                raw = self.head.output.pick(run_eagerly(self.model, self.sample))
            raw = np.asarray(raw, "float64").reshape(values.shape)
            sigmoid = kinds[index] == "sigmoid"
            expected = scipy.special.expit(raw) if sigmoid else scipy.special.softmax(raw, axis=1)
            if not np.allclose(expected, values, atol=self._tolerance):
                continue
            if sigmoid and self.head.units > 1:
                raise _multi_label(self.head.units, "a sigmoid on each")
            if not sigmoid and self.head.units == 1:
                raise ValueError(
                    "The model ends in a softmax over one unit, which is always 1. Use a sigmoid."
                )
            return index
        return None

    def find_linear(self, *, squash: int | None, from_logits: bool) -> int | None:
        """Finds the layer that a temperature and a bias can be folded into."""
        head = dataclasses.replace(self.head, squash=squash, from_logits=from_logits)
        layers = all_layers(self.model)
        shift = np.linspace(1, -1, head.units)
        with head.bypassed(self.model):
            candidates = _from_the_end([_is_linear(layer, head.units) for layer in layers])
            before = head.logits(run_eagerly(self.model, self.sample))
            for index in candidates:
                layer = layers[index]
                saved = layer.get_weights()
                scale_and_shift(layer, 2.0, shift)
                after = head.logits(run_eagerly(self.model, self.sample))
                layer.set_weights(saved)
                expected = 2 * before
                expected[:, -head.units :] += 0 if layer.bias is None else shift
                # A mask that follows the layer hides a class whatever its logit is.
                hidden = (before <= _HALF_MASKED_LOGIT / 2) & (after <= _HALF_MASKED_LOGIT / 2)
                expected[hidden] = after[hidden]
                if not from_logits and squash is None:
                    after, expected = (scipy.special.softmax(z, axis=1) for z in (after, expected))
                if np.allclose(after, expected, rtol=self._tolerance, atol=self._tolerance):
                    return index
        return None

    @property
    def _tolerance(self) -> float:
        half = any("16" in str(layer.compute_dtype) for layer in all_layers(self.model))
        return 3e-2 if half else 1e-3


def _masked_logits(inputs: Any, mask: Any = None) -> Any:
    """Does what a `Softmax` layer does before it normalises."""
    if mask is None:
        return inputs
    half = keras.backend.standardize_dtype(inputs.dtype) == "float16"
    allowed = keras.ops.cast(mask, "float32") > 0.5
    return keras.ops.where(allowed, inputs, _HALF_MASKED_LOGIT if half else MASKED_LOGIT)


def _from_the_end(eligible: list[bool]) -> list[int]:
    return [index for index, flag in enumerate(eligible) if flag][::-1][:_CANDIDATES]


def _squash_kind(layer: keras.Layer) -> Literal["softmax", "sigmoid"] | None:
    activation = getattr(layer, "activation", None)
    if isinstance(layer, keras.layers.Softmax) or activation is keras.activations.softmax:
        return "softmax"
    return "sigmoid" if activation is keras.activations.sigmoid else None


def _is_linear(layer: keras.Layer, units: int) -> bool:
    kernel = getattr(layer, "kernel", None)
    return (
        isinstance(kernel, keras.Variable)
        and kernel.shape[-1] == units
        and "float" in kernel.dtype
        and hasattr(layer, "bias")
        and getattr(layer, "activation", None) is keras.activations.linear
    )


def _are_probabilities(values: np.ndarray) -> bool:
    in_range = bool(((values >= 0) & (values <= 1)).all())
    return in_range and (values.shape[1] == 1 or np.allclose(values.sum(axis=1), 1, atol=2e-2))


def _read_loss(loss: Any) -> tuple[str, bool | None]:
    """Returns a loss's name, and whether it expects logits where it says so."""
    if isinstance(loss, keras.Loss):
        return loss.name, loss.get_config().get("from_logits")
    name = (loss if isinstance(loss, str) else getattr(loss, "__name__", "")).lower()
    stock = name in {
        f"{kind}_crossentropy" for kind in ("binary", "categorical", "sparse_categorical")
    }
    return name, False if stock else None


def _multi_label(units: int, sign: str) -> ValueError:
    return ValueError(
        f"This is a multi-label model: it has {units} outputs and {sign}. Only classifiers that "
        "choose one class are supported: a softmax, class logits, or a single sigmoid."
    )
