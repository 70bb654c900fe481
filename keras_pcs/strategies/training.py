"""Compiling a model's training step ahead of its first real use."""

from typing import Any

import keras
import numpy as np


def compile_and_trace(
    model: keras.Model, x: np.ndarray, y: np.ndarray | None = None, **compile_arguments: Any
) -> None:
    """Compiles a built model and traces `train_on_batch`, leaving its state as it was.

    Args:
        model: A model that computes its own loss.
        x: Inputs with the shape and dtype of every later batch.
        y: Targets, likewise.
        **compile_arguments: Passed to `model.compile`.
    """
    model.compile(auto_scale_loss=False, **compile_arguments)
    model.optimizer.build(model.trainable_variables)
    # Keras traces only by running a step, so the step is undone afterwards.
    variables = [*model.trainable_variables, *model.optimizer.variables]
    values = [np.array(variable.numpy()) for variable in variables]
    model.train_on_batch(x, y)
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
