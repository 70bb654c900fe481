"""Finding the padding in an output, also where Keras drops the mask on the way there.

In Keras 3.16, recurrent layers and `TimeDistributed` read a mask and do not hand it on. Turning
that back on would change the predictions wherever a later layer reads the mask, such as a second
recurrent layer. So the mask comes from a pass of its own, whose values are thrown away and which a
compiled step therefore never computes.
"""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import keras
from keras import layers

from keras_pcs.models.copy.model import as_tensors
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.masks import mask_of, with_mask
from keras_pcs.models.heads.outputs import Output
from keras_pcs.models.overrides import overridden
from keras_pcs.models.weights import all_layers


def padding_mask(model: keras.Model, head: Head, inputs: Any, *, lost: bool) -> Any:
    """Returns a head's mask for some tensors, or None. `lost` says that Keras has lost it."""
    with _handing_on(model) if lost else contextlib.nullcontext():
        return mask_of(head.output.pick(model(inputs, training=False)))


def has_lost_mask(model: keras.Model, head: Head, sample: Any) -> bool:
    """Tells whether a mask of the head's positions would reach it, but for those layers."""
    if not head.kind.rank or head.kind.axis == 1 or not any(map(_drops_mask, all_layers(model))):
        return False
    try:
        with _handing_on(model):
            values = head.output.pick(model(as_tensors(sample), training=False))
    except Exception as error:  # The user's layers may raise anything.
        if head.kind.ignore_label is not None:
            return False
        raise ValueError(
            "Cannot tell which positions are padding: this Keras drops the mask after a recurrent "
            "layer, and a later layer of the model fails when it is given that mask. Give the "
            f"padding a label of its own, and pass that as `ignore_label`. The cause: {error}"
        ) from error
    mask = mask_of(values)
    return mask is not None and tuple(mask.shape) == tuple(values.shape[: head.kind.rank + 1])


def skip_padding_in_training(model: keras.Model, lost: Sequence[Output]) -> None:
    """Makes a copy give Keras's own losses the masks that these outputs have lost.

    A loss of the user's never saw that mask, and may not even have a value for each position.
    """
    call = model.call

    def masked_call(*args: Any, **options: Any) -> Any:
        outputs = call(*args, **options)
        if options.get("training") is False or not _has_stock_losses(model):
            return outputs
        with _handing_on(model):
            marked = call(*args, **options)
        for output in lost:
            masked = with_mask(output.pick(outputs), mask_of(output.pick(marked)))
            outputs = output.replace(outputs, masked)
        return outputs

    if lost:
        model.call = masked_call


@contextlib.contextmanager
def _handing_on(model: keras.Model) -> Iterator[None]:
    """Lets masks through. The values are then wrong, and no variable or penalty is changed."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(keras.StatelessScope([(v, v.value) for v in model.variables]))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for layer in all_layers(model):
            changes: dict[str, Any] = {"supports_masking": True} if _drops_mask(layer) else {}
            # These fail on a mask that is not of the shape that they expect.
            if type(layer) in (layers.Softmax, layers.TimeDistributed):
                changes["call"] = functools.partial(_call_unmasked, layer)
            if type(layer) is layers.TimeDistributed:
                changes["compute_mask"] = functools.partial(_mask_of_steps, layer)
            for name, value in changes.items():
                stack.enter_context(overridden(layer, name, value))
        yield


def _drops_mask(layer: keras.Layer) -> bool:
    if isinstance(layer, layers.RNN) and layer.go_backwards:
        return False  # Its outputs are in reverse, and the mask is not.
    stepwise = isinstance(layer, layers.RNN | layers.Bidirectional | layers.TimeDistributed)
    return stepwise and not layer.supports_masking


def _call_unmasked(layer: keras.Layer, inputs: Any, mask: Any = None, **options: Any) -> Any:
    return type(layer).call(layer, inputs, **options)


def _mask_of_steps(layer: keras.Layer, inputs: Any, mask: Any) -> Any:
    """Drops the axes that the wrapped layer does, as one that sums up a word's letters."""
    kept = tuple(layer.compute_output_shape(tuple(inputs.shape))[2:-1])
    while mask is not None and len(mask.shape) > 2 and tuple(mask.shape[2:]) != kept:
        mask = keras.ops.any(mask, axis=-1)
    return mask


def _has_stock_losses(model: keras.Model) -> bool:
    losses = [loss for loss in keras.tree.flatten(getattr(model, "loss", None)) if loss is not None]
    modules = (getattr(loss, "__module__", "keras.") for loss in losses)  # A name has none.
    return bool(losses) and all(module.startswith("keras.") for module in modules)
