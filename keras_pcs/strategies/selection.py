"""The selection variables α, and their descent along the estimator's gradient."""

from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import special

from keras_pcs.strategies.base import Indices, Space
from keras_pcs.strategies.estimator import Estimator
from keras_pcs.strategies.settings import Settings
from keras_pcs.strategies.training import compile_and_trace


class Selection(keras.Model):
    """A Gumbel-Softmax distribution over each block's predecessors.

    Noise is drawn on the host and passed in, so the compiled step has no random state.

    Args:
        space: The space of the search.
        settings: The temperature, the noise, and how α is updated.
        rng: Draws the initial α, and later the noise.
    """

    def __init__(self, space: Space, settings: Settings, rng: np.random.Generator) -> None:
        super().__init__(name="selection", dtype="float32")
        self._settings = settings
        self._rng = rng
        # Rows are padded to the largest block. Padding is never picked and gets no share.
        exists = np.arange(max(space.sizes)) < np.array(space.sizes)[:, None]
        self._padding = np.where(exists, 0.0, -1e30).astype("float32")
        self.alpha = self.add_weight(shape=exists.shape, initializer="zeros", name="alpha")
        self.alpha.assign((1e-3 * rng.standard_normal(exists.shape)).astype("float32"))
        # One estimator cannot be trainable in its own step and frozen in this one: toggling
        # `trainable` after tracing raises on JAX and is ignored on TensorFlow.
        self.frozen_estimator = Estimator(space, settings, rng)
        self.frozen_estimator.trainable = False
        self.built = True

    def call(self, noise: Any) -> Any:
        """Maps noise, shaped `(draws, blocks, largest size)`, to each draw's estimated score."""
        logits = ops.add(self.alpha, noise) / self._settings.temperature
        choices = ops.softmax(ops.add(logits, self._padding))
        return self.frozen_estimator.score(self.frozen_estimator(choices))

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        """The mean estimated score, plus the penalty on α."""
        return ops.mean(y_pred) + self._settings.selection_l2 / 2 * ops.sum(ops.square(self.alpha))

    def prepare(self) -> None:
        """Compiles and traces the step on α."""
        compile_and_trace(
            self,
            np.zeros((self._settings.num_draws or 1, *self._padding.shape), "float32"),
            optimizer=keras.optimizers.Adam(self._settings.selection_rate, epsilon=1e-8),
        )

    def draw_noise(self, num_draws: int) -> np.ndarray:
        """Returns scaled Gumbel noise, shaped `(draws, blocks, largest size)`."""
        shape = (num_draws, *self._padding.shape)
        return self._rng.gumbel(scale=self._settings.noise_scale, size=shape).astype("float32")

    def pick(self, noise: np.ndarray) -> list[Indices]:
        """Returns the combination that each draw of noise selects."""
        return [tuple(row) for row in self._logits(noise).argmax(axis=-1).tolist()]

    def relax(self, noise: np.ndarray) -> np.ndarray:
        """Returns ρ, the soft choice that one draw of noise makes."""
        return special.softmax(self._logits(noise), axis=-1)

    def descend(self, estimator: Estimator, trial_noise: np.ndarray | None) -> None:
        """Moves α toward the combinations that the estimator expects to score best.

        Args:
            estimator: Supplies the gradient, and is left unchanged.
            trial_noise: The draw that selected the latest trial, if one did. Settings that
                step on the trial's own noise take no step without it.
        """
        settings = self._settings
        self.frozen_estimator.set_weights(estimator.get_weights())
        if settings.selection_shrink:
            # Without this the softmax saturates, and α can no longer follow a better estimate.
            self.alpha.assign((1 - settings.selection_shrink) * self.alpha.numpy())
        for _ in range(settings.selection_steps):
            if settings.num_draws is not None:
                self.train_on_batch(self.draw_noise(settings.num_draws))
            elif trial_noise is not None:
                self.train_on_batch(trial_noise[None])

    def _logits(self, noise: np.ndarray) -> np.ndarray:
        return (self.alpha.numpy() + noise) / self._settings.temperature + self._padding
