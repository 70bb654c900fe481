"""From candidates' predictions to a `Comparison`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.report.compare.comparison import Comparison, compare_rows
from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.study.objectives import Objective


def row_of(name: str, raw: Predictions, calibration: Calibration) -> Row:
    """Calibrates a candidate's predictions, and refuses any that are not finite."""
    if not np.isfinite(raw.logits).all():
        raise ValueError(f"NaN or infinity in the predictions ({name}). Check the inputs.")
    return Row(name, raw, rescale(raw, calibration))


def tabulate(
    rows: Sequence[Row], winner: str, objective: Objective, baseline: str, **options: Any
) -> Comparison:
    """Compares the rows. The first is the user's model, which after calibration is `baseline`."""
    return compare_rows(
        rows,
        result=[row.name for row in rows].index(winner),
        objective_name=objective.name,
        objective=objective,
        calibration_name=baseline,
        **options,
    )
