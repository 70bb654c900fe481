"""Calibration without a search."""

import dataclasses
import warnings
from typing import Any

import keras

from keras_pcs.calibration.fit.families import warn_if_absent
from keras_pcs.calibration.fit.scaling import check_method, warn_if_at_bound
from keras_pcs.calibration.maps import Calibration
from keras_pcs.data.folds import read_folds, require_new_fold
from keras_pcs.data.reading import HeldOutData, open_held_out
from keras_pcs.engine.ensemble import joined, running, warn_if_unprepared
from keras_pcs.engine.given import read_models
from keras_pcs.engine.held_out import read_held_out
from keras_pcs.engine.member_checks import require_same_preprocessing
from keras_pcs.engine.members import read_members, require_unexposed, shares_of
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.heads.detect import Hints, OutputSpec
from keras_pcs.models.preprocessors import preprocessing_of
from keras_pcs.scoring.tasks.samples import Samples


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

    Of several models it returns their calibrated ensemble, as one stock model.

    Example:

    ```python
    keras_pcs.calibrate(model, (x_val, y_val)).save("calibrated.keras")
    ```

    Args:
        model: A trained classifier. It is not changed. It may be a fitted
            `keras.wrappers.SKLearnClassifier`, and the data then have its labels. It may also be a
            list of classifiers with the same inputs and classes, or a KerasTuner tuner that has
            searched. The result then has the inputs and outputs of the first, or of the best trial.
        validation_data: Samples that no model was trained on, in any form that `fit` takes. For
            the models of a cross-validation, a list with each one's own held-out samples.
        method: As for `fit_calibration`. For a model of a custom class, and for tokens or pixels,
            `"auto"` keeps to what the head's weights can hold.
        from_logits: Whether the model returns logits. By default the model shows it.
        output: As for `PredecessorCombinationSearch`. Every other output stays exactly as it is.
        multi_label: Likewise.
        ignore_label: Likewise.
    """
    check_method(method)
    listed: Any = output if output is None or isinstance(output, list | tuple) else [output]
    hints, models = Hints(listed, from_logits, multi_label, ignore_label), read_models(model)
    sets = read_folds(validation_data, len(models.each), models.first)
    sets = {name: models.coding.encode(data, name) for name, data in sets.items()}
    require_same_preprocessing(models, next(iter(sets.values())))
    prepare = preprocessing_of(models.first)
    opened = {name: open_held_out(data, name, prepare=prepare) for name, data in sets.items()}
    contents = [data.name for data in opened.values()]
    for number, name in enumerate(opened):
        require_new_fold(name, contents[number], contents[:number])
    table = next(iter(opened.values())).table
    inputs, labels, _ = table.read(next(table.full_batches())[1])
    working = WorkingModel(models.first, inputs, hints=hints, labels=labels)
    working.confirm_heads(working.task.in_small_batches(table))
    held_out = [_samples(data, name, working) for name, data in opened.items()]

    blueprint = working.blueprint
    if models.each[1:] or models.notes:
        members = read_members(models, working, hints, held_out, method)
        if not (held_out[1:] or models.is_sweep):
            require_unexposed(members)
        pairs = zip(members, shares_of(members, working), strict=True)
        warn_if_unprepared(blueprint)
        blueprint = joined(blueprint, [member.teacher(share) for member, share in pairs if share])
        if models.notes:
            warnings.warn(" ".join(models.notes), stacklevel=2)
        if held_out[1:]:  # Each sample has trained some member, so none can calibrate their mean.
            return blueprint.build({}, Calibration())
        working = running(blueprint)
    predictions = working.predict_finite(held_out[0], "validation_data")
    calibration = working.calibrator(method).fit(predictions)
    warn_if_absent(predictions)
    warn_if_at_bound(calibration)
    return blueprint.build(working.weights(), calibration)


def _samples(data: HeldOutData, name: str, working: WorkingModel) -> Samples:
    data = dataclasses.replace(data, table=working.task.in_small_batches(data.table))
    return read_held_out(data, name, working.task)[0]
