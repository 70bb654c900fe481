"""Whether `validation_split` holds out the samples that `fit` held out.

The search cuts the arrays itself, so its two parts never overlap, whatever the model was trained
on. Only what `fit` logged can show that the cut is in the wrong place.
"""

import math
from typing import Any

from keras_pcs.study.run import Run

# A loss is a long sum, and rounds otherwise in other batches. A count does not.
_SAME_LOSS, _SAME_METRIC = 2e-3, 1e-6
_REMEDY = (
    "Give the search the very arrays, sample weights and `validation_split` that `fit` had. Or "
    "pass samples that the model was not trained on as `validation_data`."
)


def require_fits_split(run: Run, validation: tuple[Any, ...], batch_size: int) -> None:
    """Refuses a split that the store or the model's last `fit` contradicts."""
    if run.was_validated is False:
        raise ValueError(
            "`fit` did not validate, so the model was trained on the samples that "
            "`validation_split` would hold out. Train again with `fit(..., validation_split=...)`, "
            "or pass samples that the model was not trained on as `validation_data`."
        )
    entry = run.own_entry
    if not (entry and "val_loss" in entry.logs and run.model.compiled):
        return
    x, y, weights = validation
    found = run.model.evaluate(
        x, y, batch_size=batch_size, sample_weight=weights, verbose=0, return_dict=True
    )

    def agrees(name: str, logged: float) -> bool:
        if name == "loss":
            return math.isclose(found[name], logged, rel_tol=_SAME_LOSS)
        return logged not in (0, 1) and math.isclose(found[name], logged, rel_tol=_SAME_METRIC)

    logs = {name.removeprefix("val_"): value for name, value in entry.logs.items()}
    if not any(agrees(name, logged) for name, logged in logs.items() if name in found):
        raise ValueError(
            "`validation_split` does not hold out the samples that `fit` validated on: the model's "
            f"loss on them is {found['loss']:.4g}, and `fit` logged {logs['loss']:.4g}. It may "
            f"have been trained on some of them. {_REMEDY}"
        )
