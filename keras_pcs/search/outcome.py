"""All that a result is made of. It refers to neither the search, the store nor the data."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_pcs.calibration.maps import Calibration
from keras_pcs.data.checks.overlap import Used
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.student import Teacher
from keras_pcs.predecessors.combination import Combination
from keras_pcs.report.comparison import Comparison
from keras_pcs.search.spending import Spending
from keras_pcs.study.objectives import ObjectiveSpec
from keras_pcs.study.records import Trial


@dataclasses.dataclass(frozen=True)
class Contender:
    """One row of the summary: all its weights, its calibration, and the epochs that it is from.

    An ensemble has `members` in the place of weights.
    """

    weights: Mapping[int, np.ndarray]
    calibration: Calibration
    combination: Combination | None
    members: Sequence[Teacher] = ()


@dataclasses.dataclass(frozen=True)
class Verdict:
    """Each stage's best candidate by name, the user's own first, and which of them won.

    `thresholds` has an array for each scored output. A result of format version 1 has none.
    """

    contenders: Mapping[str, Contender]
    winner: str
    comparison: Comparison
    thresholds: Sequence[np.ndarray] | None


@dataclasses.dataclass(frozen=True)
class SearchOutcome:
    """A verdict, with what it takes to build its models and to judge them on other data.

    Attributes:
        objective: None for a function of the user's that was left behind in saving.
        settings: The search's, as in its journal.
        versions: Of the libraries that ran it.
        seen: The hashes of the inputs that trained the model, and of those that chose the winner.
            A sample can be guessed from its hash, so they are never saved.
        spending: None for a result of format version 1.
    """

    verdict: Verdict
    blueprint: Blueprint
    trials: Sequence[Trial]
    objective: ObjectiveSpec
    settings: dict[str, Any]
    versions: dict[str, str]
    seen: Sequence[Used]
    spending: Spending | None
