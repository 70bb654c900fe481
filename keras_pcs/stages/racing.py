"""Comparing whole epochs on a part of a large validation set, where that part settles it."""

import math
from collections.abc import Sequence

from keras_pcs.calibration.scaling import rescale
from keras_pcs.evaluation.samples import Samples
from keras_pcs.report.rows import Row
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.study import Study

_FEWEST_SAMPLES = 2048
_FEWEST_MISTAKES = 200  # With a rare class or an accurate model, few samples tell epochs apart.
_SETTLED = 3  # Standard errors.


def heat(study: Study) -> Samples | None:
    """Returns the samples for a first comparison, unless they would be more than half of all."""
    error = study.own_record.trial.calibrated.error
    size = max(_FEWEST_SAMPLES, math.ceil(_FEWEST_MISTAKES / max(error, 1e-9)))
    if study.samples.rows or 2 * size > len(study.samples):
        return None
    some = study.samples.take(slice(size))
    return some if some.weights.any() else None


def race(study: Study, epochs: Sequence[float], some: Samples) -> dict[float, bool]:
    """Returns the epochs from the best down, and for each whether it may yet be the best."""
    scores, rows = {}, {}
    for epoch in epochs:
        candidate = Candidate("", dict.fromkeys(study.choices, epoch))
        raw = study.predict(candidate, some)
        record = study.score(candidate, raw)
        scores[epoch] = record.standing
        if not record.trial.failed:
            rows[epoch] = Row("", raw, rescale(raw, record.calibration))
    best, *others = sorted(scores, key=scores.__getitem__)
    return {best: True} | {
        epoch: epoch in rows
        and study.objective.lead(rows[best], rows[epoch], study.seed) < _SETTLED
        for epoch in others
    }
