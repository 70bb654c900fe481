"""Calibration without a search."""

import dataclasses
from typing import Any

import keras

from keras_pcs.calibration.calibrators import calibrator_for_model
from keras_pcs.calibration.fit.families import warn_if_absent
from keras_pcs.calibration.fit.scaling import check_method, warn_if_at_bound
from keras_pcs.data.reading import open_held_out
from keras_pcs.data.wrappers import unwrap
from keras_pcs.engine.held_out import read_held_out
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.heads.detect import Hints, OutputSpec
from keras_pcs.models.preprocessors import preprocessing_of
from keras_pcs.models.weights import require_built


def calibrate(
    model: Any,
    validation_data: Any,
    *,
    method: str = "auto",
    from_logits: bool | None = None,
    output: OutputSpec = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
) -> keras.Model:
    """Returns a calibrated copy of a classifier, with the same inputs and outputs.

    Example:

    ```python
    keras_pcs.calibrate(model, (x_val, y_val)).save("calibrated.keras")
    ```

    Args:
        model: A trained classifier. It is not changed. It may be a fitted
            `keras.wrappers.SKLearnClassifier`, and the data then have its labels.
        validation_data: Samples that it was not trained on, in any form that `fit` takes.
        method: As for `fit_calibration`. For a model of a custom class, and for tokens or pixels,
            `"auto"` keeps to what the head's weights can hold.
        from_logits: Whether the model returns logits. By default the model shows it.
        output: As for `PredecessorCombinationSearch`. Every other output stays exactly as it is.
        multi_label: Likewise.
        ignore_label: Likewise.
    """
    check_method(method)
    listed: Any = output if output is None or isinstance(output, list | tuple) else [output]
    hints = Hints(listed, from_logits, multi_label, ignore_label)
    model, coding = unwrap(model)
    require_built(model)
    validation_data = coding.encode(validation_data, "validation_data")
    data = open_held_out(validation_data, "validation_data", prepare=preprocessing_of(model))
    table = data.table
    _, first = next(table.full_batches())
    inputs, labels, _ = table.read(first)
    working = WorkingModel(model, inputs, hints=hints, labels=labels)
    table = working.task.in_small_batches(table)
    working.confirm_heads(table)
    data = dataclasses.replace(data, table=table)
    samples, _ = read_held_out(data, "validation_data", working.task)
    predictions = working.predict_finite(samples, "validation_data")
    calibrator = calibrator_for_model(
        method, working.network, working.heads, working.blueprint.sample
    )
    calibration = calibrator.fit(predictions)
    warn_if_absent(predictions)
    warn_if_at_bound(calibration)
    return working.blueprint.build(working.weights(), calibration)
