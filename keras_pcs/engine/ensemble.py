"""Several networks as one stock model."""

import dataclasses
from collections.abc import Sequence

import keras

from keras_pcs.calibration.fold.after_head import inputs_for
from keras_pcs.calibration.maps import Calibration
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.student import Teacher

ENSEMBLE = "ensemble"


def joined(blueprint: Blueprint, members: Sequence[Teacher]) -> Blueprint:
    """Returns a blueprint whose model, with its present weights, is the mean of some networks.

    Each is calibrated by its temperatures. The mean is of whatever they return: of probabilities,
    or of logits. It has no head whose weights could hold a calibration, so that is added after it.
    """
    models = []
    for number, (weights, temperatures) in enumerate(members):
        parts = tuple(map(Calibration, temperatures))
        models.append(
            blueprint.build(weights, Calibration(outputs=parts) if parts[1:] else parts[0])
        )
        models[-1].name = f"member_{number + 1}"
    inputs = inputs_for(models[0], blueprint.sample, blueprint.heads[0].kind)
    outputs = [model(inputs) for model in models]
    ends = list(zip(*map(keras.tree.flatten, outputs), strict=True))
    # Losses and labels find an output by its name.
    names = getattr(models[0], "output_names", [])
    names = names if len(set(names)) == len(ends) else [f"mean_{n}" for n in range(len(ends))]
    means = [
        keras.layers.Average(name=name, dtype="float32")(list(end))
        for name, end in zip(names, ends, strict=True)
    ]
    model = keras.Model(inputs, keras.tree.pack_sequence_as(outputs[0], means), name=ENSEMBLE)
    heads = tuple(
        dataclasses.replace(head, linear=None, squash=None, mixable=False, damping=1.0)
        for head in blueprint.heads
    )
    return Blueprint(model, heads, blueprint.sample)
