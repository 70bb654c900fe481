"""A few small steps on every weight, from held-out samples."""

import math

import numpy as np

from keras_pcs.evaluation.descent import Descent
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.working import WorkingModel

_PASSES = 2
_MOST_STEPS = 200
_WARMUP_STEPS = 4  # Adam's first steps move every weight by the whole rate.


class Polisher(Descent):
    """Trains the working network's own weights."""

    def __init__(self, working: WorkingModel) -> None:
        super().__init__(working, "polisher")
        self.network = working.network
        self._prepare()

    def polish(self, samples: Samples, rate: float, method: str | None, seed: int) -> None:
        """Trains whatever is loaded on `samples`, at a rate that falls from `rate` to zero."""
        batches = math.ceil(len(samples) / samples.table.batch_size)
        steps = np.arange(min(_PASSES * batches, _MOST_STEPS))
        rate *= math.sqrt(samples.table.batch_size / 128)  # Smaller batches are noisier.
        rates = rate * np.minimum((steps + 1) / _WARMUP_STEPS, 1) * (1 - steps / len(steps))
        self._descend(samples, rates, method, seed)
