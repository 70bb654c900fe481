"""The models that are compared. Each is one row of the summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.scoring.predictions import Predictions

# Scores a model from its predictions before and after calibration. Lower is better.
RowScore = Callable[[Predictions, Predictions], float]
# The rows, besides the user's model, that they could have without a search.
FREE_ROWS = ("early stopping", "plain average", "greedy average", "uniform soup", "greedy soup")


class NamedScore(Protocol):
    """A `RowScore` with a heading, such as a search's objective."""

    @property
    def name(self) -> str:
        """The heading. That of the calibrated NLL is "NLL"."""

    def __call__(self, raw: Predictions, calibrated: Predictions, /) -> float:
        """Returns the score."""


@dataclass(frozen=True)
class Row:
    """A model's predictions. All rows of a comparison hold the same samples in the same order.

    Attributes:
        name: What the tables call the model.
        raw: Its predictions before calibration.
        calibrated: Its predictions after calibration.
        tried: Of how many candidates, all scored on these very samples, it was the best.
        eligible: Whether it could be the result. One that could not is shown, and never advised.
    """

    name: str
    raw: Predictions
    calibrated: Predictions
    tried: int = 1
    eligible: bool = True

    @classmethod
    def of(
        cls, name: str, raw: Predictions, calibration: Calibration, eligible: bool = True
    ) -> Self:
        """Calibrates a model's predictions, and refuses any that are not finite."""
        if not raw.finite.all():
            raise ValueError(f"NaN or infinity in the predictions ({name}). Check the inputs.")
        return cls(name, raw, rescale(raw, calibration), eligible=eligible)

    @property
    def is_free(self) -> bool:
        """Whether it is one of the free alternatives."""
        return self.name in FREE_ROWS

    @property
    def is_calibrated(self) -> bool:
        """Whether calibration changed anything."""
        return not self.raw.has_logits_of(self.calibrated)


@dataclass(frozen=True)
class Lineup:
    """The rows of a comparison, and which of them the user got.

    Attributes:
        rows: The user's own model, and then the others.
        result: The name of the row that the user got back.
        baseline: What the first row is called after calibration, such as "temperature scaling".
        returned: The result's predictions with the calibration that the user gets, if its row has
            another, such as a cross-fitted one. Its decisions are read from these.
        thresholds: The result's, for each output. None for a result that was saved without them.
        rivals: The names of the rows that the user set against the result.
    """

    rows: Sequence[Row]
    result: str
    baseline: str
    returned: Predictions | None = None
    thresholds: Sequence[np.ndarray] | None = None
    rivals: Sequence[str] = ()

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.rows):
            raise ValueError(f"The rows are named {self.names}. Give each a name of its own.")

    @property
    def names(self) -> list[str]:
        """The rows' names, in order."""
        return [row.name for row in self.rows]

    @property
    def position(self) -> int:
        """Where the result stands among the rows."""
        return self.names.index(self.result)

    @property
    def own(self) -> Row:
        """The row of the user's own model."""
        return self.rows[0]

    @property
    def chosen(self) -> Row:
        """The result's row."""
        return self.rows[self.position]
