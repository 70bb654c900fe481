"""Whether `validation_split` holds out the samples that `fit` held out.

The search cuts the arrays itself, so its two parts never overlap, whatever the model was trained
on. Only what `fit` logged can show that the cut is in the wrong place.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import map_arrays, standardize
from keras_pcs.engine.optimizers import parts_of
from keras_pcs.predecessors.fingerprints import checksum
from keras_pcs.predecessors.history import TrainedEpoch
from keras_pcs.predecessors.reader import StoreReader

# A loss is a long sum, and rounds otherwise in other batches. A count does not.
_SAME_LOSS, _SAME_METRIC = 2e-3, 1e-6
_REMEDY = "pass samples that the model was not trained on as `validation_data`."


def require_fits_split(
    model: keras.Model, reader: StoreReader | None, validation: tuple[Any, ...], batch_size: int
) -> None:
    """Refuses a split that the model's store or its last `fit` contradicts."""
    last_fit = getattr(getattr(model, "history", None), "history", None) or {}
    if (last_fit and "val_loss" not in last_fit) or (reader and _has_blind_fit(reader.history)):
        raise ValueError(
            "`fit` did not validate in some or all of the training, so the model was trained on "
            "the samples that `validation_split` would hold out. Give every `fit` the same "
            f"`validation_split`, or {_REMEDY}"
        )
    if not (model.compiled and (logged := _logs_of_its_weights(model, reader, last_fit))):
        return
    x, y, weights = (map_arrays(standardize, part) for part in validation)
    found = model.evaluate(
        x, y, batch_size=batch_size, sample_weight=weights, verbose=0, return_dict=True
    )

    def agrees(name: str, value: Any) -> bool:
        if name == "loss":
            return math.isclose(found[name], value, rel_tol=_SAME_LOSS)
        is_count = name in found and np.ndim(value) == 0 and value not in (0, 1)
        return is_count and math.isclose(found[name], value, rel_tol=_SAME_METRIC)

    pairs = (pair for logs in logged for pair in logs.items() if pair[0].startswith("val_"))
    if not any(agrees(name.removeprefix("val_"), value) for name, value in pairs):
        raise ValueError(
            "`validation_split` does not hold out the samples that `fit` validated on: the model's "
            f"loss on them is {found['loss']:.4g}, and `fit` logged {logged[-1]['val_loss']:.4g}. "
            "It may have been trained on some of them. Give the search the very arrays, sample "
            f"weights and `validation_split` that `fit` had. Or {_REMEDY}"
        )


def _has_blind_fit(history: Sequence[TrainedEpoch]) -> bool:
    """Tells whether more epochs in a row went unvalidated than a `validation_freq` explains."""
    sound = [epoch for epoch in history if epoch.loss is not None or epoch.val_loss is not None]
    places = [number for number, epoch in enumerate(sound) if epoch.val_loss is not None]
    if not places[1:]:
        return bool(history) and not places
    return bool(np.diff([-1, *places, len(sound)]).max() > np.diff(places).min())


def _logs_of_its_weights(
    model: keras.Model, reader: StoreReader | None, last_fit: Mapping[str, Sequence[Any]]
) -> list[Mapping[str, Any]]:
    """Returns the logs of each epoch whose weights the model may have, or none if that is open."""
    checksums = [checksum(weight.numpy()) for weight in model.weights] if reader else None
    for entry in reversed(reader.manifest.entries) if reader else ():
        if entry.checksums == checksums and "val_loss" in entry.logs:
            return [entry.logs]
    is_averaged = any(getattr(part, "use_ema", False) for part in parts_of(model.optimizer))
    if is_averaged or len({len(values) for values in last_fit.values()}) != 1:
        return []
    return [dict(zip(last_fit, row, strict=True)) for row in zip(*last_fit.values(), strict=True)]
