"""One model's entry in a comparison."""

from collections.abc import Callable
from dataclasses import dataclass

from keras_pcs.scoring.predictions import Predictions

# Scores a model from its predictions before and after calibration. Lower is better.
RowScore = Callable[[Predictions, Predictions], float]


@dataclass(frozen=True)
class Row:
    """A model's predictions. All rows of a comparison hold the same samples in the same order.

    Attributes:
        name: What the tables call the model.
        raw: Its predictions before calibration.
        calibrated: Its predictions after calibration.
        tried: Of how many candidates, all scored on these very samples, it was the best.
    """

    name: str
    raw: Predictions
    calibrated: Predictions
    tried: int = 1
