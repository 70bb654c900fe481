"""From a user's held-out data to samples that can be believed."""

import dataclasses

import numpy as np

from keras_pcs.data.checks.groups import Grouping
from keras_pcs.data.checks.validation import Reference, check_held_out
from keras_pcs.data.reading import HeldOutData
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.scoring.tasks.task import Task

# Inputs with so many observations, or with very uneven numbers, are cells that other data have too.
_CELL = 20


def read_held_out(
    data: HeldOutData,
    name: str,
    task: Task,
    given: Grouping | None = None,
    reference: Reference | None = None,
) -> tuple[Samples, str | None]:
    """Returns the samples with their groups, and what the summary should say of those.

    Args:
        data: The opened data.
        name: Their argument.
        task: Reads the labels.
        given: The groups that the user named.
        reference: What to check them against, where the training data are at hand.
    """
    samples = task.samples(data.table, name, given and given.units)
    given = given and given._replace(units=samples.units)
    table = samples.table  # Counts have become rows.
    classes = task.classes(table)._replace(weights=samples.weights)
    inputs = data.inputs[data.table.locate(table)]
    if len(table) > len(data.table):
        given, sizes = given or Grouping(None, None), np.unique(inputs, return_counts=True)[1]
        if reference and (sizes.mean() >= _CELL or sizes.std() > sizes.mean() / 4):
            reference = reference._replace(allow_overlap=True)
    units, note, redundancy = check_held_out(name, table, inputs, classes, given, reference)
    return dataclasses.replace(samples, units=units, redundancy=redundancy), note
