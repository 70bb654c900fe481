"""Several networks as one stock model."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_pcs.calibration.fold.after_head import inputs_for
from keras_pcs.calibration.fold.arithmetic import Arithmetic
from keras_pcs.calibration.maps import tempering
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.student import Teacher
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.heads.head import Head
from keras_pcs.models.preprocessors import has_preprocessor

ENSEMBLE = "ensemble"
# The matrix that restates two classes' logits in so many units.
_IN_UNITS = {1: np.array([[-1.0], [1.0]]), 2: np.array([[0.0, 1.0]])}


def joined(blueprint: Blueprint, members: Sequence[Teacher]) -> Blueprint:
    """Returns a blueprint whose model, with its present weights, is the mean of some networks.

    The mean is of their calibrated logits, and comes in the form of `blueprint`'s outputs. A mean
    of probabilities would be underconfident, and folds leave no samples on which to mend that.
    An output that is not scored is the first member's. No head's weights could hold a further
    calibration, so that is added after it.
    """
    models, own_heads = [], []
    for number, member in enumerate(members):
        own = member.blueprint or blueprint
        models.append(
            own.build(member.weights, member.calibration or tempering(member.temperatures))
        )
        models[-1].name = f"member_{number + 1}"
        own_heads.append(own.heads)
    inputs = inputs_for(blueprint.model, blueprint.sample, blueprint.heads[0].kind)
    outputs = [model(inputs) for model in models]
    ends = keras.tree.flatten(outputs[0])
    places = keras.tree.pack_sequence_as(outputs[0], list(range(len(ends))))
    shares = np.array([member.share for member in members]) / sum(m.share for m in members)
    for head, heads in zip(blueprint.heads, zip(*own_heads, strict=True), strict=True):
        place = heads[0].output.pick(places)
        ends[place] = _Mean(f"{ENSEMBLE}_{place}").of(heads, outputs, shares, head)
    # Losses and labels find an output by its name.
    names = getattr(blueprint.model, "output_names", [])
    names = names if len(set(names)) == len(ends) else [f"mean_{n}" for n in range(len(ends))]
    ends = [layers.Identity(name=n, dtype=e.dtype)(e) for n, e in zip(names, ends, strict=True)]
    model = keras.Model(inputs, keras.tree.pack_sequence_as(outputs[0], ends), name=ENSEMBLE)
    heads = tuple(
        dataclasses.replace(head, linear=None, squash=None, mixable=False, damping=1.0)
        for head in blueprint.heads
    )
    return Blueprint(model, heads, blueprint.sample)


def running(whole: Blueprint) -> WorkingModel:
    """Returns what `joined` made, ready to predict."""
    return WorkingModel(whole.model, whole.sample, heads=whole.heads)


def warn_if_unprepared(blueprint: Blueprint) -> None:
    """Nothing would stop a raw image from going into an ensemble that expects a scaled one."""
    if has_preprocessor(blueprint.model):
        warnings.warn(
            "The ensemble is a plain model without the preprocessor. Give it "
            "`model.preprocessor(x)`.",
            stacklevel=3,
        )


class _Mean(Arithmetic):
    """The layers that average one output."""

    def __init__(self, prefix: str) -> None:
        self.name_from(prefix)

    def of(self, heads: Sequence[Head], outputs: list[Any], shares: np.ndarray, like: Head) -> Any:
        """Returns the mean of the members' logits, in the form of the head `like`."""
        parts = [
            self.affine(self._logits(head, head.output.pick(own), like.units), share)
            for head, own, share in zip(heads, outputs, shares, strict=True)
        ]
        mean = self.layer(layers.Add)(parts) if parts[1:] else parts[0]
        if like.from_logits and like.logs:
            return self.activation("log_softmax", mean)
        return like.output_layer(self.next_name())(mean)

    def _logits(self, head: Head, values: Any, units: int) -> Any:
        logits = values if head.from_logits else self.read(head, values)
        if head.units == units:
            return logits
        return self.linear(logits, _IN_UNITS[units], np.zeros(units))
