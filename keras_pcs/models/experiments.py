"""Finding a head's layers by experiment.

Change a layer, run a few samples, and see whether the output moves as it would if the guess were
right. That reads subclassed and nested models, and heads that are followed by a pooling or an
upsampling, as reliably as a final `Dense`.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import keras
import numpy as np
import scipy.special

from keras_pcs.models.copying import run_eagerly
from keras_pcs.models.head import HALF_MASKED_LOGIT, Head, scale_and_shift
from keras_pcs.models.weights import all_layers

Squash = Literal["softmax", "sigmoid"]

_CANDIDATES = 8  # How many layers from the end are tried for each role and output.


@dataclasses.dataclass
class Probe:
    """Tests one guess at the layout of an output.

    Attributes:
        model: A copy, which is changed for a moment by each experiment.
        sample: A few inputs.
        head: The guess.
        outputs: What the model returns for the sample.
    """

    model: keras.Model
    sample: Any
    head: Head
    outputs: Any

    @functools.cached_property
    def values(self) -> np.ndarray:
        """Some of the output, with a column for each unit."""
        return self.head.few_cells(self.outputs)

    @property
    def in_range(self) -> bool:
        """Whether the values could be probabilities."""
        return bool(((self.values >= 0) & (self.values <= 1)).all())

    @property
    def sums_to_one(self) -> bool:
        """Whether they could be those of one choice among classes."""
        sums = self.values.sum(axis=1)
        return self.in_range and (self.head.units == 1 or np.allclose(sums, 1, atol=2e-2))

    @functools.cached_property
    def squash(self) -> tuple[int, Squash] | tuple[None, None]:
        """The layer whose softmax or sigmoid gives the output, and which of the two it is."""
        kinds = [squash_kind(layer) for layer in all_layers(self.model)]
        shown = self.values.any(axis=1) | (self.head.kind.rank == 0)  # A mask zeroes padding.
        for index in self._from_the_end([kind is not None for kind in kinds]):
            with dataclasses.replace(self.head, squash=index).bypassed(self.model):
                raw = self.head.few_cells(run_eagerly(self.model, self.sample))
            sigmoid = kinds[index] == "sigmoid"
            expected = scipy.special.expit(raw) if sigmoid else scipy.special.softmax(raw, axis=1)
            if np.allclose(expected[shown], self.values[shown], atol=_tolerance(self.model)):
                return index, "sigmoid" if sigmoid else "softmax"
        return None, None

    @functools.cached_property
    def linear(self) -> tuple[int | None, bool | None]:
        """The layer that scales and shifts the logits, and whether the output is logits."""
        squash, _ = self.squash
        linear = self._find_linear(squash, from_logits=squash is None)
        if squash is not None or linear is not None:
            return linear, squash is None
        linear = self._find_linear(None, from_logits=False) if self.in_range else None
        return linear, None if linear is None else False

    def moves_others(self, head: Head) -> bool:
        """Tells whether another output is computed from this head's logits or probabilities."""

        def others(outputs: Any) -> list[np.ndarray]:
            own = head.output.pick(outputs)
            return [leaf for leaf in keras.tree.flatten(outputs) if leaf is not own]

        if head.linear is None or not others(self.outputs):
            return False
        with head.bypassed(self.model), _nudged(self.model, head.linear):
            after = others(run_eagerly(self.model, self.sample))
        pairs = zip(others(self.outputs), after, strict=True)
        return not all(np.array_equal(first, second) for first, second in pairs)

    def _find_linear(self, squash: int | None, *, from_logits: bool) -> int | None:
        rounded = not from_logits and squash is None
        kind = dataclasses.replace(self.head.kind, multi_label=rounded and not self.sums_to_one)
        head = dataclasses.replace(self.head, squash=squash, from_logits=from_logits, kind=kind)
        layers = all_layers(self.model)
        with head.bypassed(self.model):  # Only here is a `Dense` with a softmax linear.
            candidates = self._from_the_end([_is_linear(layer, head.units) for layer in layers])
            if not candidates:
                return None
            before = head.sketch(run_eagerly(self.model, self.sample))
            for index in candidates:
                with _nudged(self.model, index) as shift:
                    after = head.sketch(run_eagerly(self.model, self.sample))
                if _follows(head, before, after, shift, _tolerance(self.model)):
                    return index
        return None

    def _from_the_end(self, eligible: list[bool]) -> list[int]:
        most = _CANDIDATES * len(keras.tree.flatten(self.outputs))
        return [index for index, flag in enumerate(eligible) if flag][::-1][:most]


def holds_for(
    model: keras.Model, head: Head, run: Callable[[Any], Any], batches: Iterable[Any]
) -> bool:
    """Repeats on all the samples the experiment that found the linear layer on a few.

    Args:
        model: A copy, which is changed for a moment.
        head: Its head, which has a linear layer.
        run: Runs the model on a batch, up to its logits.
        batches: The inputs.
    """
    assert head.linear is not None
    tolerance = _tolerance(model)
    for inputs in batches:
        before = head.sketch(run(inputs))
        with _nudged(model, head.linear) as shift:
            after = head.sketch(run(inputs))
        sound = np.isfinite(before).all(axis=1)  # Any other row is refused later, by its number.
        if not _follows(head, before[sound], after[sound], shift, tolerance):
            return False
    return True


@contextlib.contextmanager
def _nudged(model: keras.Model, index: int) -> Iterator[np.ndarray | float]:
    """Doubles a linear layer's output, and shifts it by what is yielded."""
    layer = all_layers(model)[index]
    saved, shift = layer.get_weights(), np.linspace(1, -1, layer.kernel.shape[-1])
    scale_and_shift(layer, 2.0, shift)
    try:
        yield 0.0 if layer.bias is None else shift
    finally:
        layer.set_weights(saved)


def _follows(
    head: Head, before: np.ndarray, after: np.ndarray, shift: np.ndarray | float, tolerance: float
) -> bool:
    """Tells whether the logits have moved as a `_nudged` layer's output has."""
    expected = 2 * before
    expected[:, -head.units :] += shift
    # A mask that follows the layer hides a class whatever its logit is.
    hidden = (before <= HALF_MASKED_LOGIT / 2) & (after <= HALF_MASKED_LOGIT / 2)
    expected[hidden] = after[hidden]
    rounded = not head.from_logits and head.squash is None
    if rounded and head.kind.multi_label:
        after, expected = map(scipy.special.expit, (after, expected))
    elif rounded:
        after, expected = (scipy.special.softmax(z, axis=1) for z in (after, expected))
    return np.allclose(after, expected, rtol=tolerance, atol=tolerance)


def _tolerance(model: keras.Model) -> float:
    half = any("16" in str(layer.compute_dtype) for layer in all_layers(model))
    return 3e-2 if half else 1e-3


def squash_kind(layer: keras.Layer) -> Squash | None:
    """Returns what a layer turns logits into probabilities with, if it does."""
    if isinstance(getattr(type(layer), "activation", None), property):
        return None  # A recurrent layer only shows its cell's, which cannot be set through it.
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
        and not getattr(layer, "quantization_mode", None)  # `float8` rounds its kernel as it runs.
        and hasattr(layer, "bias")
        and getattr(layer, "activation", None) is keras.activations.linear
    )
