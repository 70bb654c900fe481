"""A few small steps on every weight, from held-out samples."""

import dataclasses
import math

from keras_pcs.engine.training import falling_rates
from keras_pcs.engine.working import WorkingModel
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.stages.blend.descent import Descending, Descent


@dataclasses.dataclass(frozen=True)
class Polishing(Descending):
    """How a blend is polished.

    Attributes:
        rates: As shares of how far the weights spread in training. That makes them fit a network
            that was fine-tuned gently as well as one that was trained from nothing.
        warmup_steps: Adam's first steps move every weight by the whole rate.
        clear: A lead that is beyond doubt, in standard errors.
    """

    rates: tuple[float, ...] = (0.03, 0.1, 0.3, 1.0)
    passes: int = 2
    most_steps: int = 200
    warmup_steps: int = 4
    clear: float = 2


class Polisher(Descent):
    """Trains the working network's own weights."""

    def __init__(self, working: WorkingModel, settings: Polishing) -> None:
        super().__init__(working, settings, "polisher")
        self.network, self._settings = working.network, settings
        self._prepare()

    def polish(self, rate: float, method: str | None, seed: int, samples: Samples) -> None:
        """Trains whatever is loaded on `samples`, at a rate that falls from `rate` to zero."""
        settings = self._settings
        batches = math.ceil(len(samples) / samples.table.batch_size)
        steps = min(settings.passes * batches, settings.most_steps)
        rate *= math.sqrt(samples.table.batch_size / settings.usual_batch)  # Small is noisy.
        self._calibrate(samples, method)
        self._descend(samples, falling_rates(rate, steps, settings.warmup_steps), seed)
