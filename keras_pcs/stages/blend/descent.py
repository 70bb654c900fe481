"""Gradient descent on the calibrated NLL of held-out samples."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import scaled_tensor, scaling_parameters
from keras_pcs.data.batches import Batch
from keras_pcs.engine.training import Batches, Trainer
from keras_pcs.engine.working import WorkingModel, run_bypassed
from keras_pcs.scoring.tasks.samples import Samples


@dataclasses.dataclass(frozen=True, kw_only=True)
class Descending:
    """The settings of any descent.

    Attributes:
        momentum: Adam's.
        calibration_samples: On how many the temperature and bias are first fitted.
        calibration_pace: How fast those then learn, against everything else.
        loss_scale: Keeps float16 gradients from underflowing. Adam's steps do not depend on it.
        usual_batch: The batch size for which rates and steps are meant.
    """

    momentum: float = 0.9
    calibration_samples: int = 512
    calibration_pace: float = 0.2
    loss_scale: float = 256.0
    usual_batch: int = 128


class Descent(keras.Model):
    """The working network's calibrated logits, as a model that Adam can train.

    Batch norm uses each batch's statistics, and dropout is off. Without the calibration, most of
    the gradient would go into making the network less confident, which a temperature does free.

    Subclasses say what is trained. The network is held in a closure, where Keras does not see it.
    """

    def __init__(self, working: WorkingModel, settings: Descending, name: str) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        self._working, self._descending = lambda: working, settings
        # For each head, the logarithm of the logits' scale, then a bias for each class or label.
        self._ends = np.cumsum([0, *(1 + head.width for head in working.heads)])
        shape = (int(self._ends[-1]),)
        self._start = self.add_weight(shape=shape, initializer="zeros", trainable=False)
        self._pace = self.add_weight(shape=shape, initializer="zeros", trainable=False)
        self._change = self.add_weight(shape=shape, initializer="zeros")

    def _substituted(self) -> contextlib.AbstractContextManager:
        """Returns the scope in which the network has the weights that are being trained."""
        return contextlib.nullcontext()

    def _with_weights(self, mixed: Iterable[tuple[keras.Variable, Any]]) -> keras.StatelessScope:
        """A scope within another sees nothing of that one, so it is given every variable."""
        own, network = {id(weight): value for weight, value in mixed}, self._working().network
        return keras.StatelessScope([(v, own.get(id(v), v)) for v in network.weights])

    def _prepare(self) -> None:
        """Compiles the model, once a subclass has added its variables."""
        self.built, settings = True, self._descending
        self.compile(
            keras.optimizers.Adam(beta_1=settings.momentum, epsilon=settings.loss_scale * 1e-7),
            keras.losses.CategoricalCrossentropy(from_logits=True, dtype="float32"),
            **self._working().compile_options,
        )
        self.optimizer.build(self.trainable_variables)
        self._trainer = Trainer(self, self._working(), seed=0)

    def call(self, inputs: Any) -> Any:
        working = self._working()
        with self._substituted():
            outputs = run_bypassed(working.heads, working.norms, working.network, inputs)
        calibration, found = self._start + self._pace * self._change, []
        for head, (low, high) in zip(working.heads, self._spans(), strict=True):
            logits = scaled_tensor(head.tensor_logits(outputs), calibration[low:high])
            found.append(working.task.descent_logits(head, logits))
        return found

    def _spans(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise(self._ends.tolist()))

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        # Without the network's own penalties.
        return self._descending.loss_scale * sum(map(self.loss, y, y_pred, sample_weight))

    def _calibrate(self, samples: Samples, method: str | None) -> None:
        """Starts from the calibration that suits the loaded weights."""
        start, pace = np.zeros((2, *self._start.shape))
        task = self._working().task
        some = samples.some(task.fewer(self._descending.calibration_samples))
        first = self._working().predict(some, batchwise=True)
        if method is not None and first.finite.all():
            fitted = fit_scaling(first, method)
            for own, (low, high) in zip(fitted.outputs or [fitted], self._spans(), strict=False):
                start[low:high], free = scaling_parameters(own, high - low - 1)
                pace[low:high] = self._descending.calibration_pace * free
        self._start.assign(start)
        self._pace.assign(pace)
        self._change.assign(np.zeros_like(start))

    def _descend(self, samples: Samples, rates: Iterable[float], seed: int) -> None:
        """Takes a step at each rate, with a fresh optimizer."""
        working, rng = self._working(), np.random.default_rng(seed)
        table = working.evened(samples.table)

        def batches() -> Batches:
            while True:
                for positions, filled in table.full_batches(rng.permutation(len(table))):
                    targets = working.task.descent_targets(samples, positions, table.batch_size)
                    yield Batch(table.inputs(filled), *targets)

        self._trainer.train(batches(), rates)
