"""A heat: whole epochs are compared on a part of a large validation set, where that settles it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

from keras_pcs.calibration.maps import rescale
from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class Heat:
    """How large a heat is, and what it settles.

    Attributes:
        fewest_mistakes: Where a model is accurate, few samples tell epochs apart.
        settled: By how many standard errors an epoch must trail in order to drop out.
        size: Its samples. Another device may count one mistake more, so this is in no stamp.
    """

    fewest_samples: int = 2048
    fewest_mistakes: int = 200
    settled: float = 3
    size: int = dataclasses.field(default=0, compare=False)

    def for_error(self, error: float) -> Self:
        """Returns the heat of a model that errs so often."""
        needed = math.ceil(self.fewest_mistakes / (error if error > 0 else 1e-9))
        return dataclasses.replace(self, size=max(self.fewest_samples, needed))

    def samples(self, study: Study) -> Samples:
        """Returns its samples, or all of them if those have no weight."""
        some = study.samples.some(self.size)
        return some if some.weights.any() else study.samples

    def ranked(self, study: Study, epochs: Sequence[float]) -> list[float]:
        """Returns the epochs from the best down."""
        some = self.samples(study)
        return sorted(epochs, key=lambda epoch: study.score_epoch(epoch, some))

    def contenders(self, study: Study, epochs: Sequence[float]) -> list[float]:
        """Returns the epochs that may yet be the best."""
        rows, some, settings = {}, self.samples(study), study.settings
        for epoch in epochs:
            record, raw = study.try_epoch(epoch, some)
            if not record.trial.failed:
                rows[epoch] = Row("", raw, rescale(raw, record.calibration))
        best, *others = self.ranked(study, epochs)

        def is_close(epoch: float) -> bool:
            return settings.objective.lead(rows[best], rows[epoch], settings.seed) < self.settled

        return [best, *(epoch for epoch in others if epoch in rows and is_close(epoch))]
