"""The one place where held-out data are set against the training data."""

from typing import NamedTuple

import numpy as np

from keras_pcs.data.checks.columns import check_scales
from keras_pcs.data.checks.groups import Grouping, find_groups
from keras_pcs.data.checks.overlap import check_overlap
from keras_pcs.data.checks.shares import check_shares
from keras_pcs.data.checks.sketches import Sketcher
from keras_pcs.data.checks.survey import Classes, Survey, TrainingSurvey
from keras_pcs.data.tables import Table


class Reference(NamedTuple):
    """The training data, and what the user has settled about them.

    Attributes:
        training: Their survey.
        sketcher: What sketched them.
        allow_overlap: The user's argument.
        num_classes: None where the user has said how common the classes are.
        allow_shift: The user's argument.
    """

    training: TrainingSurvey
    sketcher: Sketcher
    allow_overlap: bool
    num_classes: int | None
    allow_shift: bool = False


def check_held_out(
    name: str,
    table: Table,
    inputs: np.ndarray,
    classes: Classes,
    given: Grouping | None,
    reference: Reference | None,
) -> Grouping:
    """Refuses data that would mislead, and returns their groups.

    Args:
        name: Their argument.
        table: The samples.
        inputs: The hash of each one's inputs.
        classes: Their labels.
        given: The groups that the user named. Those are believed.
        reference: Without it, only close copies and sequences can be noticed.
    """
    if given and not reference:
        return given
    sketcher = reference.sketcher.of(table) if reference else Sketcher(table)
    held = Survey(inputs, classes, sketcher.sketch_table())
    if not reference:
        return find_groups(held, sketcher, table.rows, None)
    training = reference.training
    if not reference.allow_shift:
        check_scales(sketcher.shared(sketcher.sample), training.examples, name)
    if not reference.allow_overlap:
        check_overlap(held, training, sketcher, name)
    grouping = given or find_groups(held, sketcher, table.rows, training)
    if reference.num_classes:
        check_shares(classes, training.samples, reference.num_classes, grouping, name)
    return grouping
