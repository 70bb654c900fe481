"""The checks of held-out data, without a network."""

import numpy as np

from keras_pcs.data.checks.groups import Grouping
from keras_pcs.data.checks.sketches import Sketcher
from keras_pcs.data.checks.survey import Classes, survey_training
from keras_pcs.data.checks.validation import Reference, check_held_out
from keras_pcs.data.reading import open_held_out, open_training


def classify(table):
    y, weights = (None if c is None else table.column(c) for c in table.columns[1:])
    numbers = y.argmax(axis=1) if y.ndim > 1 else y.astype(int)
    return Classes(numbers, np.ones(len(y)) if weights is None else weights, True)


def surveyed(data, batch_size=None, steps=None):
    training = open_training(data, batch_size, None, steps)
    table = open_held_out(tuple(training.first), "data").table
    return survey_training(training, Sketcher(table), lambda t: Classes.unknown(len(t)))


def checked(validation, train=None, *, allow_overlap=False, allow_shift=False, units=None):
    """Returns the validation data's table, and their groups."""
    data, reference = open_held_out(validation, "validation_data"), None
    classes = classify(data.table)
    if train is not None:
        sketcher = Sketcher(data.table)
        survey = survey_training(open_training(train, 256, None, None), sketcher, classify)
        size = max(classes.numbers.max(), survey.samples.classes.numbers.max(), 1) + 1
        reference = Reference(survey, sketcher, allow_overlap, size, allow_shift)
    given = None if units is None else Grouping(units[data.table.rows], None)
    found = check_held_out("validation_data", data.table, data.inputs, classes, given, reference)
    return data.table, found
