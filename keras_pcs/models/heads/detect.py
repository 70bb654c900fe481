"""Telling what kind of classifier a model is, from its layers, its loss and its labels.

`read_heads` takes what a `Probe` finds in the layers. Where they leave it open, it goes by the
user's `Hints`, the compiled `Loss` and the labels, and refuses the model if none of them tells.
"""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_pcs.models.copy.model import run_eagerly
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.kinds import Kind, check_ignore_label
from keras_pcs.models.heads.name_tags import tagged_sigmoid
from keras_pcs.models.heads.outputs import Output, find_output
from keras_pcs.models.heads.probe import Probe, without_linear
from keras_pcs.models.heads.squashes import squash_kind
from keras_pcs.models.weights import all_layers

OutputSpec = str | int | Sequence[str | int] | None

_UNKNOWN_OUTPUT = (
    "Cannot tell that the model returns probabilities or logits, from its layers or from "
    "its loss. Pass `from_logits=True` for logits, or `from_logits=False` for "
    "probabilities. Those must sum to 1, unless you pass `multi_label=True`."
)
_LAST_LAYERS = 4  # For each output. A squash further back is more likely a gate or an attention.
# How the names of Keras's losses for numbers start.
_REGRESSION = ("mse", "mae", "mape", "msle", "mean_", "huber", "log_cosh", "poisson")
_SURE = 4.0  # A logit that is clearly right or wrong.
# A penalty on the logits' size stays under this share of what a wrong answer costs.
_NEGLIGIBLE = 0.02


@dataclasses.dataclass(frozen=True)
class Hints:
    """The user's word on a model's outputs. The search's arguments of these names describe it.

    With `must_show`, logits that nothing explains are refused even where there are no labels to
    check a guess against.
    """

    output: OutputSpec = None
    from_logits: bool | None = None
    multi_label: bool | None = None
    ignore_label: int | None = None
    must_show: bool = False

    def __post_init__(self) -> None:
        check_ignore_label(self.ignore_label)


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


def read_heads(
    model: keras.Model, sample: Any, hints: Hints, *, loss: Any = None, labels: Any = None
) -> tuple[Head, ...]:
    """Finds the heads of a classifier, and refuses any other model by name.

    Args:
        model: A copy of the user's model. It is changed during the call and then restored.
        sample: A few inputs.
        hints: What the user said.
        loss: What the user's model was compiled with.
        labels: A batch of labels.
    """
    outputs = run_eagerly(model, sample)
    listed = isinstance(hints.output, list | tuple)
    wanted: Any = hints.output if listed else [hints.output]
    chosen = [find_output(model, outputs, choice) for choice in wanted]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"`output` must name each output once. Received: {hints.output!r}.")
    heads = []
    for output in chosen:
        own_loss = _read_loss(None if loss is None else output.pick(loss))
        try:
            probe = _best_layout(model, sample, outputs, output, own_loss, hints)
            head = _read(probe, own_loss, hints, None if labels is None else output.pick(labels))
        except ValueError as error:
            if len(chosen) == 1:
                raise
            raise ValueError(f"Output {output.title}: {error}") from None
        if listed and probe.moves_others(head):  # Its calibration must then come after it.
            head = without_linear(model, head, sample)
            if probe.moves_others(head):
                head = dataclasses.replace(head, squash=None)
        heads.append(head)
    return tuple(heads)


def warn_if_regression(model: keras.Model) -> None:
    """Warns of a model that no search will take. It runs nothing, and sees only clear cases."""
    losses = [loss for loss in keras.tree.flatten(getattr(model, "loss", None)) if loss is not None]
    read = list(map(_read_loss, losses))
    if not read or not all(loss.is_regression for loss in read):
        return
    if not any(map(squash_kind, all_layers(model)[-_LAST_LAYERS * len(read) :])):
        warnings.warn(
            f"This looks like a regression model: its loss is {read[0].name!r} and it ends in no "
            "softmax or sigmoid. Its predecessors are stored, but only classifiers can be searched "
            "and calibrated. If its outputs are class logits, the search takes `from_logits=True`.",
            stacklevel=3,
        )


def _read_loss(loss: Any) -> Loss:
    """Reads what `compile` was given for one output."""
    if isinstance(loss, keras.Loss):
        config = loss.get_config()
        return Loss(loss, loss.name, *map(config.get, ("from_logits", "ignore_class", "axis")))
    name = (loss if isinstance(loss, str) else getattr(loss, "__name__", "")).lower()
    kinds = ("binary", "categorical", "sparse_categorical")
    return Loss(loss, name, False if name in {f"{kind}_crossentropy" for kind in kinds} else None)


def _best_layout(
    model: keras.Model, sample: Any, outputs: Any, output: Output, loss: Loss, hints: Hints
) -> Probe:
    """Returns the guess at the units' axis that a layer confirms, or else the likeliest."""
    values = np.asarray(output.pick(outputs))
    if not np.isfinite(values).all():
        raise ValueError(
            "The model predicts NaN or infinity. Check the inputs; if training diverged, first "
            "load an earlier epoch with `PredecessorStore.load_into`."
        )
    shape = values.shape
    axes: list[int | None] = [-1]
    if len(shape) > 2:
        axes = [1, -1] if loss.axis == 1 or shape[1] == 1 < shape[-1] else [-1, 1]
    if len(shape) > 1 and shape[-1] > 1:
        axes.append(None)
    probes = []
    for axis in axes:
        kind = Kind(rank=max(len(shape) - (1 if axis is None else 2), 0), axis=axis)
        probe = Probe(model, sample, Head(output, kind.units(shape), True, kind=kind), outputs)
        several = probe.head.units > 1 or axis == -1
        normalised = probe.squash[1] in ("softmax", "log_softmax") or probe.is_log_softmax
        if (normalised and several) or (probe.found and probe.found.linear is not None):
            return probe
        probes.append(probe)
    if hints.multi_label is False and probes[-1].squash[1] == "sigmoid" and len(shape) > 2:
        return probes[-1] if probes[0].head.units > 1 else probes[0]
    return next((p for p in probes if p.head.units > 1 and p.sums_to_one), probes[0])


def _read(probe: Probe, loss: Loss, hints: Hints, labels: Any) -> Head:
    """Completes what the probe found with whether the output is logits, and for which labels."""
    found, squashed_by = probe.found, probe.squash[1]
    if squashed_by in ("softmax", "log_softmax") and probe.head.units == 1:
        raise ValueError(
            "The model ends in a softmax over one unit, which is always 1. Use a sigmoid."
        )
    squashed = found is not None and (found.logs or not found.from_logits)
    if not squashed and hints.from_logits is None and loss.is_regression:
        raise ValueError(
            f"This looks like a regression model: its loss is {loss.name!r} and it ends in no "
            "softmax or sigmoid. Only classifiers can be calibrated. If its outputs are class "
            "logits, pass `from_logits=True`."
        )
    if found and hints.from_logits not in (None, found.from_logits):
        returned = "logits" if found.from_logits else "probabilities"
        raise ValueError(
            f"Received `from_logits={hints.from_logits}`, but the model's last layer returns "
            f"{'log probabilities' if found.logs else returned}. Leave `from_logits` out."
        )
    head = found or dataclasses.replace(probe.head, from_logits=_says_logits(probe, loss, hints))
    multi_label = _is_multi_label(probe, head, loss, hints, labels)
    if not (found or head.from_logits or (probe.in_range if multi_label else probe.sums_to_one)):
        raise ValueError(_UNKNOWN_OUTPUT)
    ignored = loss.ignore_class if hints.ignore_label is None else int(hints.ignore_label)
    kind = dataclasses.replace(head.kind, multi_label=multi_label, ignore_label=ignored)
    head = dataclasses.replace(head, kind=kind)
    return without_linear(probe.model, head, probe.sample) if head.linear is None else head


def _says_logits(probe: Probe, loss: Loss, hints: Hints) -> bool:
    """Tells whether an output is logits, where its layers do not show it."""
    tagged = None if tagged_sigmoid(probe.model) is None else True
    for answer in (hints.from_logits, loss.from_logits, tagged):
        if answer is not None:
            return answer
    if probe.head.units > 1 and probe.sums_to_one:
        return False  # A softmax in some other spelling. Logits do not sum to 1 by chance.
    raise ValueError(_UNKNOWN_OUTPUT)


def _is_multi_label(probe: Probe, head: Head, loss: Loss, hints: Hints, labels: Any) -> bool:
    if head.units == 1:
        return False
    told, is_logits = hints.multi_label, head.from_logits and not head.logs
    shown = head.kind.multi_label if probe.found and not is_logits else None
    if shown is not None and told not in (None, shown):
        raise ValueError(
            f"Received `multi_label={told}`, but the model ends in "
            f"{'a sigmoid on each unit' if shown else 'a softmax'}. Leave `multi_label` out."
        )
    if told is not None:
        return bool(told)
    one_of_many = "categorical" in loss.name
    if shown and one_of_many:
        raise ValueError(
            f"The model has a sigmoid on each of {head.units} units, as a multi-label model "
            f"has, but its loss {loss.name!r} chooses one class. If each sample has one class, end "
            "the model in a softmax. Otherwise pass `multi_label=True`."
        )
    if shown is not None:
        return shown
    if one_of_many or loss.name.startswith("binary_"):
        return not one_of_many
    shape = np.shape(head.output.pick(probe.outputs))
    counts = None if labels is None else _count_labels(labels, head.kind, shape)
    if not is_logits:
        return counts is not None and bool((counts > 1).any())
    if (tagged := tagged_sigmoid(probe.model)) is not None:
        return tagged
    if counts is not None and (not counts.size or (counts > 1).any()):
        return bool(counts.size)
    softmax, lacks = loss.takes_softmax(head.kind, shape), counts is not None and not counts.all()
    if softmax is False and lacks:
        return True
    # Should a later sample have several labels, it is refused when it is read.
    if softmax or (softmax is None and not lacks and (counts is not None or not hints.must_show)):
        return False
    place = "position" if head.kind.rank else "sample"
    raise ValueError(
        f"Cannot tell whether the model's {head.units} logits are for one softmax or for a sigmoid "
        f"each, from its layers, its loss or any labels. Pass `multi_label=False` if each {place} "
        "has exactly one class, or `multi_label=True` if it may have none or several."
    )


def _count_labels(labels: Any, kind: Kind, shape: tuple[int, ...]) -> np.ndarray:
    """Returns how many labels each sample or position has. It is empty for class indices."""
    if np.ndim(labels) != len(shape) or kind.units(np.shape(labels)) != kind.units(shape):
        return np.zeros(0)
    cells = kind.cells(labels)
    given = ((cells > 0.5) & (cells <= 1)).sum(axis=2)
    # Shares of one class may all be small, and a number outside 0 to 1 marks what is unknown.
    unclear = (cells.sum(axis=2) > 0.5) | (cells < 0).any(axis=2)
    return np.maximum(given, unclear)
