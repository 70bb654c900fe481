"""Calibration without a search."""

from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.scaling import check_method, fit_scaling, warn_if_at_bound
from keras_pcs.data.reading import open_held_out
from keras_pcs.evaluation.working import WorkingModel
from keras_pcs.models.preprocessing import preprocessing_of
from keras_pcs.models.weights import require_built


def calibrate(
    model: keras.Model,
    validation_data: Any,
    *,
    method: str = "auto",
    from_logits: bool | None = None,
) -> keras.Model:
    """Returns a calibrated copy of a classifier, with the same inputs and outputs.

    Example:

    ```python
    keras_pcs.calibrate(model, (x_val, y_val)).save("calibrated.keras")
    ```

    Args:
        model: A trained classifier. It is not changed.
        validation_data: Samples that it was not trained on, in any form that `fit` takes.
        method: As for `fit_calibration`.
        from_logits: Whether the model returns logits. By default the model shows it.
    """
    check_method(method)
    require_built(model)
    table = open_held_out(validation_data, "validation_data", prepare=preprocessing_of(model)).table
    _, first = next(table.full_batches())
    working = WorkingModel(model, table.inputs(first), from_logits=from_logits)
    predictions = working.predict(working.task.samples(table, "validation_data"))
    if not np.isfinite(predictions.logits).all():
        raise ValueError(
            "The model predicts NaN or infinity on `validation_data`. Check the inputs."
        )
    calibration = fit_scaling(predictions, method)
    warn_if_at_bound(calibration)
    return working.blueprint.build(working.weights(), calibration)
