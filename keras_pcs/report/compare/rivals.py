"""The models that a user sets against the result, such as a retrained one."""

from typing import NamedTuple

from keras_pcs.report.compare.calibration_tests import Assessment, assess
from keras_pcs.report.compare.decisions import Change
from keras_pcs.report.compare.intervals import Interval
from keras_pcs.report.compare.outcome import Judgement, Outcome
from keras_pcs.report.compare.rows import Lineup


class Rival(NamedTuple):
    """One such model.

    Attributes:
        change: Its objective minus the result's.
        outcome: That in one word.
        assessment: Of its calibration.
        changes: From the result's decisions to its own, in each output.
    """

    name: str
    change: Interval
    outcome: Outcome
    assessment: Assessment
    changes: list[Change]


def measure(lineup: Lineup, judgement: Judgement) -> list[Rival]:
    """Returns the lineup's rivals, in order."""
    deployed, rivals = lineup.chosen.calibrated.by_output(), []
    for name, change in judgement.rivals.items():
        own = lineup.rows[lineup.names.index(name)].calibrated
        changes = [Change(*pair, None) for pair in zip(deployed, own.by_output(), strict=True)]
        rivals.append(Rival(name, change, judgement.outcome_of_rival(name), assess(own), changes))
    return rivals
