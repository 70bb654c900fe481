"""Finding a head's layers: by experiment, and from the model's graph where it shows one.

`Probe` and `holds_for` change a layer, run a few samples, and see whether the output moves as it
would if the guess were right. That reads subclassed and nested models, and heads that are followed
by a pooling or an upsampling, as reliably as a final `Dense`.

A few samples cannot show that every sample is treated alike, nor which layer comes last. The graph
can, and `is_direct` and `final_squash` ask it.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import scipy.special

from keras_pcs.models.copy.model import run_eagerly
from keras_pcs.models.heads.head import (
    DAMPING,
    HALF_DAMPING,
    HALF_MASKED_LOGIT,
    Head,
    scale_and_shift,
)
from keras_pcs.models.heads.squashes import SQUASHES, Squash, layers_and_squashes, squash_kind
from keras_pcs.models.weights import all_layers, is_stock

_CANDIDATES = 8  # How many layers from the end are tried for each role and output.
_SUM_TOLERANCE = 2e-2
# What these layers do to logits is the same for every sample, so a few samples speak for all.
_UNIFORM = (
    *("Dropout", "Flatten", "GlobalAveragePooling", "GlobalMaxPooling", "Identity", "Permute"),
    *("Reshape", "Resizing", "Softmax", "UpSampling"),
)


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
        return self.in_range and (self.head.units == 1 or np.allclose(sums, 1, atol=_SUM_TOLERANCE))

    @property
    def is_log_softmax(self) -> bool:
        """Whether they could be the logarithms of such a choice."""
        totals = scipy.special.logsumexp(self.values, axis=1)
        return self.head.units > 1 and np.allclose(totals, 0, atol=_SUM_TOLERANCE)

    @functools.cached_property
    def squash(self) -> tuple[int, Squash] | tuple[None, None]:
        """The layer or operation whose squash gives the output, and which squash it is."""
        parts, tolerance = layers_and_squashes(self.model), tolerance_of(self.model)
        kinds = {index: kind for index, part in enumerate(parts) if (kind := squash_kind(part))}
        layers = [index for index in kinds if isinstance(parts[index], keras.Layer)]
        bare = [index for index in kinds if index not in layers]
        shown = self.values.any(axis=1) | (self.head.kind.rank == 0)  # A mask zeroes padding.
        for index in self._from_the_end(layers) + self._from_the_end(bare):
            with dataclasses.replace(self.head, squash=index).bypassed(self.model):
                expected = SQUASHES[kinds[index]](self.head.few_cells(self._run()))
            if np.allclose(expected[shown], self.values[shown], rtol=tolerance, atol=tolerance):
                return index, kinds[index]
        return None, None

    @functools.cached_property
    def found(self) -> Head | None:
        """The head as far as its layers show what it returns, or None if they do not."""
        (squash, kind), head = self.squash, self.head
        if kind is not None:
            head = self._squashed(kind, squash)
            return self._with_linear(head) or head
        if self.is_log_softmax:
            head = self._squashed("log_softmax")
            return self._with_linear(head) or head
        guesses = [head]
        if self.in_range:
            several = head.units > 1 and self.sums_to_one
            guesses.append(self._squashed("softmax" if several else "sigmoid"))
        elif (self.values <= 0).all():  # First, since far below 0 it passes for logits too.
            guesses.insert(0, self._squashed("log_sigmoid"))
        return next(filter(None, map(self._with_linear, guesses)), None)

    def moves_others(self, head: Head) -> bool:
        """Tells whether another output is computed from this head's logits or probabilities."""

        def others(outputs: Any) -> list[np.ndarray]:
            own = head.output.pick(outputs)
            return [leaf for leaf in keras.tree.flatten(outputs) if leaf is not own]

        if not others(self.outputs):
            return False
        nudged = contextlib.nullcontext() if head.linear is None else _nudged(self.model, head)
        with head.bypassed(self.model), nudged:
            after = others(self._run())
        pairs = zip(others(self.outputs), after, strict=True)
        return not all(np.array_equal(first, second) for first, second in pairs)

    def _squashed(self, kind: Squash, squash: int | None = None) -> Head:
        """Returns the guess for an output that this kind of squash gave."""
        several = kind.endswith("sigmoid") and self.head.units > 1
        return dataclasses.replace(
            self.head,
            from_logits=kind == "log_softmax",
            squash=squash,
            kind=dataclasses.replace(self.head.kind, multi_label=several),
            logs=kind.startswith("log_"),
        )

    def _with_linear(self, guess: Head) -> Head | None:
        """Returns the guess with its linear layer, if it has one."""
        layers = all_layers(self.model)
        with guess.bypassed(self.model):  # Only here is a `Dense` with a softmax linear.
            candidates = [i for i, layer in enumerate(layers) if _is_linear(layer, guess.units)]
        damping = 1.0 if guess.is_exact else HALF_DAMPING if _is_half(self.model) else DAMPING
        for index in self._from_the_end(candidates):
            head = dataclasses.replace(guess, linear=index, damping=damping)
            with head.bypassed(self.model):
                if holds_for(self.model, head, lambda _: self._run(), [self.sample]):
                    return head
        return None

    def _run(self) -> Any:
        return run_eagerly(self.model, self.sample)

    def _from_the_end(self, eligible: list[int]) -> list[int]:
        return eligible[::-1][: _CANDIDATES * len(keras.tree.flatten(self.outputs))]


def holds_for(
    model: keras.Model, head: Head, run: Callable[[Any], Any], batches: Iterable[Any]
) -> bool:
    """Tests that scaling and shifting the head's linear layer does the same to its logits.

    Args:
        model: A copy, which is changed for a moment.
        head: Its head, which has a linear layer.
        run: Runs the `bypassed` model on a batch.
        batches: The inputs.
    """
    tolerance = tolerance_of(model)
    undamped = dataclasses.replace(head, damping=1.0)
    for inputs in batches:
        before = head.sketch(run(inputs))
        sound = np.isfinite(before).all(axis=1)  # Any other row is refused later, by its number.
        with _nudged(model, head) as shift:
            after, expected = head.sketch(run(inputs)), 2 * before
        expected[:, -head.units :] += shift
        # A mask that follows the layer hides a class whatever its logit is.
        hidden = (before <= HALF_MASKED_LOGIT / 2) & (after <= HALF_MASKED_LOGIT / 2)
        expected[hidden] = after[hidden]
        if not _agree(head, after[sound], expected[sound], tolerance):
            return False
        if head.damping != 1:  # Damped logits would slip under a cap that the real ones meet.
            with _nudged(model, head, head.damping, 0):
                real = undamped.sketch(run(inputs))
            if not _agree(head, real[sound], before[sound], tolerance):
                return False
    return True


def tolerance_of(model: keras.Model) -> float:
    """Returns the relative error that rounding may leave in an experiment on this model."""
    return 3e-2 if _is_half(model) else 1e-3


def is_direct(model: keras.Model, head: Head) -> bool:
    """Tells whether all that follows the linear layer treats every sample alike.

    False means that the graph does not show it, as for every subclassed model.
    """
    layers = layers_and_squashes(model)
    linear, squash = (None if i is None else layers[i] for i in (head.linear, head.squash))
    output = head.output.pick(model.output) if isinstance(model, keras.Function) else None
    for layer in _backwards(model, output):
        inner = layer.layer if type(layer) is keras.layers.TimeDistributed else layer
        if inner is squash and not isinstance(inner, keras.Layer | None):
            continue
        if inner is None or not is_stock(inner):
            return False
        if inner is linear:
            return True
        plain_squash = not inner.weights and inner is squash
        if not (plain_squash or type(inner).__name__.startswith(_UNIFORM)):
            return False
    return False


def final_squash(model: keras.Model, head: Head, sample: Any) -> Any:
    """Returns the head's squash if it can be taken off, for added layers to read the logits."""
    if head.squash is None or not shows_graph(model):
        return None
    squash = layers_and_squashes(model)[head.squash]
    if isinstance(model, keras.Sequential):
        is_last = squash is model.layers[-1] and len(model.outputs) == 1
    else:
        is_last = squash is maker_of(model, head.output.pick(model.output))
    if not is_last or head.is_masked(model, sample):  # The logits before it lack the mask.
        return None
    # Another output might read the probabilities of a layer that has to lose its activation.
    return (
        squash if only_squashes(squash) or (is_stock(squash) and len(model.outputs) == 1) else None
    )


def without_linear(model: keras.Model, head: Head, sample: Any) -> Head:
    """Returns the head as it is read if all of a calibration comes after its output."""
    squash = None if final_squash(model, head, sample) is None else head.squash
    return dataclasses.replace(head, linear=None, squash=squash, damping=1.0)


def only_squashes(squash: Any) -> bool:
    """Tells whether a squash is given the logits, and does not compute them as a `Dense` does."""
    bare = not isinstance(squash, keras.Layer)
    return bare or type(squash) in (keras.layers.Softmax, keras.layers.Activation)


def shows_graph(model: keras.Model) -> bool:
    """Tells whether a model does nothing but run its graph of layers."""
    if type(model) is keras.Sequential:
        return hasattr(model, "inputs")  # It has no graph if it takes a structure.
    return isinstance(model, keras.Function) and type(model).call.__qualname__ == "Functional.call"


def maker_of(model: keras.Model, tensor: keras.KerasTensor) -> Any:
    """Returns the layer or operation of a functional model whose first call gave a tensor."""
    return next((op for op in model.operations if getattr(op, "output", None) is tensor), None)


@contextlib.contextmanager
def _nudged(
    model: keras.Model, head: Head, scale: float = 2, reach: float = 1
) -> Iterator[np.ndarray | float]:
    """Scales the linear layer's output, and shifts it by what is yielded."""
    assert head.linear is not None
    layer = all_layers(model)[head.linear]
    saved, shift = layer.get_weights(), np.linspace(reach, -reach, layer.kernel.shape[-1])
    scale_and_shift(layer, scale, shift)
    try:
        yield 0.0 if layer.bias is None else shift
    finally:
        layer.set_weights(saved)


def _agree(head: Head, found: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    """Compares two sketches. Behind a squash, only their probabilities are known."""
    if head.squash is None and (head.logs or not head.from_logits):
        squash = SQUASHES["sigmoid" if head.kind.multi_label else "softmax"]
        found, expected = squash(found), squash(expected)
    return np.allclose(found, expected, rtol=tolerance, atol=tolerance)


def _is_half(model: keras.Model) -> bool:
    return any("16" in str(layer.compute_dtype) for layer in all_layers(model))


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


def _backwards(part: Any, output: Any) -> Iterator[Any]:
    """Yields the layers that lead to an output, from the last. None ends what the graph shows."""
    if type(part) is keras.Sequential:
        for layer in reversed(part.layers):
            yield from _backwards(layer, None)
    elif shows_graph(part):
        output = part.output if output is None else output
        while not isinstance(layer := maker_of(part, output), keras.Model | None):
            yield layer
            output = layer.input  # A list, and so no layer's output, if it is also given a mask.
        yield None
    else:
        yield part
