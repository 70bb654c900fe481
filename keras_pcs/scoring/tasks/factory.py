"""Which task a model's heads make."""

from collections.abc import Callable

from keras_pcs.models.heads.head import Head
from keras_pcs.scoring.tasks.many_labels import ManyLabels, Masks, Shapes
from keras_pcs.scoring.tasks.one_label import OneLabel
from keras_pcs.scoring.tasks.task import Task


def task_for(heads: tuple[Head, ...], shapes: Callable[[], Shapes], masks: Masks) -> Task:
    """Returns the task of some heads.

    Args:
        heads: The scored outputs.
        shapes: Returns each head's output shape. It runs the model, so it is called only if needed.
        masks: As for `ManyLabels`.
    """
    task = OneLabel(heads)
    return task if task.is_plain else ManyLabels(heads, shapes(), masks)
