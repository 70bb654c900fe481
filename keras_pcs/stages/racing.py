"""Comparing whole epochs on a part of a large validation set, where that part settles it."""

import math
from collections.abc import Sequence

from keras_pcs.calibration.fit.scaling import rescale
from keras_pcs.engine.samples import Samples
from keras_pcs.report.compare.rows import Row
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.objectives import NLL
from keras_pcs.study.study import Study

_FEWEST_SAMPLES = 2048
_FEWEST_MISTAKES = 200  # Where a model is accurate, few samples tell epochs apart.
_SETTLED = 3  # Standard errors.


def heat(study: Study) -> Samples | None:
    """Returns the samples for a first comparison, unless they would be more than half of all."""
    error = study.own_record.trial.calibrated.error
    size = max(_FEWEST_SAMPLES, math.ceil(_FEWEST_MISTAKES / max(error, 1e-9)))
    # Another objective need not be a mean over samples, or even be defined on a part of them.
    if (
        not isinstance(study.objective.spec, NLL)
        or study.samples.rows
        or 2 * size > len(study.samples)
    ):
        return None
    some = study.samples.some(size)
    return some if some.weights.any() else None


def contenders(study: Study, epochs: Sequence[float], some: Samples) -> list[float]:
    """Returns the epochs that may yet be the best."""
    rows = {epoch: _run(study, epoch, some) for epoch in epochs}
    best, *others = ranked(study, epochs, some)

    def is_close(row: Row | None, leader: Row | None) -> bool:
        return bool(row and leader and study.objective.lead(leader, row, study.seed) < _SETTLED)

    return [best, *(epoch for epoch in others if is_close(rows[epoch], rows[best]))]


def ranked(study: Study, epochs: Sequence[float], some: Samples) -> list[float]:
    """Returns the epochs from the best down."""
    for epoch in epochs:
        if epoch not in study.heat_scores:
            _run(study, epoch, some)
    return sorted(epochs, key=study.heat_scores.__getitem__)


def _run(study: Study, epoch: float, some: Samples) -> Row | None:
    """Notes an epoch's score, and returns its predictions unless it failed."""
    candidate = Candidate("", dict.fromkeys(study.choices, epoch))
    raw = study.predict(candidate, some)
    record = study.score(candidate, raw)
    study.heat_scores[epoch] = record.standing
    return None if record.trial.failed else Row("", raw, rescale(raw, record.calibration))
