"""The estimator ψ: an LSTM that predicts a trial's result from its choice of predecessors."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pcs.strategies.base import Space
from keras_pcs.strategies.settings import Settings
from keras_pcs.strategies.training import compile_and_trace

_UNITS = 16
_BATCH_SIZE = 64


class Estimator(keras.Model):
    """Reads a choice as a sequence of blocks, and predicts its rank or the objective's terms.

    A choice is shaped `(blocks, largest size)`. Each row holds a block's shares of its
    predecessors, and is zero beyond that block's size.

    Args:
        space: The space of the search.
        settings: The shape of the network, and how it is fitted.
        rng: Draws the initial weights' seeds, and later the batches.
    """

    def __init__(self, space: Space, settings: Settings, rng: np.random.Generator) -> None:
        # Explicit names, dtypes and seeds keep every layer clear of Keras's global state.
        super().__init__(name="estimator", dtype="float32")
        self._settings = settings
        self._rng = rng
        self._choice_shape = (len(space.sizes), max(space.sizes))
        self._bumps = _gaussian_bumps(space, settings.num_bumps) if settings.num_bumps else None
        self._score_weights = np.array(
            (1.0,) if settings.rank_targets else space.term_weights, "float32"
        )
        self._loss_weights = np.full_like(self._score_weights, settings.later_term_weight)
        self._loss_weights[0] = 1.0

        seeds = iter(rng.integers(1, 2**31 - 1, size=5).tolist())
        self.embedding = keras.layers.EinsumDense(
            "bmf,mfe->bme" if settings.embed_by_block else "bmf,fe->bme",
            output_shape=(len(space.sizes), _UNITS),
            bias_axes="e",
            kernel_initializer=_glorot_uniform(settings.num_bumps or max(space.sizes), next(seeds)),
            name="embedding",
            dtype="float32",
        )
        self.lstm = keras.layers.LSTM(
            _UNITS,
            kernel_initializer=keras.initializers.GlorotUniform(next(seeds)),
            recurrent_initializer=_Orthogonal(seed=next(seeds)),
            seed=next(seeds),
            # A network has a handful of blocks, so a loop would cost more than its body. JAX is
            # the exception: it compiles a loop sooner, and runs it as fast.
            unroll=keras.backend.backend() != "jax",
            use_cudnn=False,
            name="lstm",
            dtype="float32",
        )
        self.head = keras.layers.Dense(
            len(self._score_weights),
            kernel_initializer=keras.initializers.GlorotUniform(next(seeds)),
            name="head",
            dtype="float32",
        )
        self.build((None, *self._choice_shape))

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        """Creates the weights without running the network."""
        batch, num_blocks, width = input_shape
        self.embedding.build((batch, num_blocks, self._settings.num_bumps or width))
        self.lstm.build((batch, num_blocks, _UNITS))
        self.head.build((batch, _UNITS))

    def call(self, choices: Any) -> Any:
        """Maps `(batch, blocks, largest size)` to `(batch, outputs)`."""
        if self._bumps is not None:
            choices = ops.einsum("bmk,mkf->bmf", choices, self._bumps)
        outputs = self.head(self.lstm(self.embedding(choices)))
        return outputs if self._settings.rank_targets else 2 * ops.sigmoid(outputs)

    def score(self, outputs: Any) -> Any:
        """Maps outputs or targets to scores, shaped `(batch,)`. Lower is better."""
        return ops.sum(ops.multiply(outputs, self._score_weights), axis=-1)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        """The weighted sum of each output's mean squared error."""
        errors = ops.mean(ops.square(ops.subtract(y_pred, y)), axis=0)
        return ops.sum(ops.multiply(errors, self._loss_weights))

    def prepare(self) -> None:
        """Compiles and traces the training step."""
        settings = self._settings
        metrics = []
        if settings.stop_at_kendall is not None:
            # As a metric it comes out of the training step, and needs no second pass.
            metrics.append(
                keras.metrics.MeanMetricWrapper(
                    lambda y, y_pred: kendall_tau(self.score(y), self.score(y_pred)),
                    name="kendall_tau",
                    dtype="float32",
                )
            )
        compile_and_trace(
            self,
            np.zeros((_BATCH_SIZE, *self._choice_shape), "float32"),
            np.zeros((_BATCH_SIZE, len(self._score_weights)), "float32"),
            optimizer=keras.optimizers.Adam(
                settings.estimator_rate, beta_1=settings.estimator_beta_1, epsilon=1e-8
            ),
            metrics=metrics or None,
        )

    def learn(self, choices: np.ndarray, targets: np.ndarray, *, first: bool) -> None:
        """Continues training on the memory.

        Args:
            choices: Shaped `(trials, blocks, largest size)`.
            targets: Shaped `(trials, outputs)`.
            first: Whether this is the fit that ends the warm-up, which never stops early.
        """
        settings = self._settings
        threshold = None if first else settings.stop_at_kendall
        for _ in range(settings.warmup_steps if first else settings.refit_steps):
            # A small memory is repeated to fill the batch, whose shape must never change.
            batch = np.resize(self._rng.permutation(len(choices)), _BATCH_SIZE)
            logs = self.train_on_batch(choices[batch], targets[batch], return_dict=True)
            if threshold is not None and logs["kendall_tau"] > threshold:
                break


class _Orthogonal(keras.initializers.Orthogonal):
    """Keras's own, through NumPy where the device lacks QR, as Apple's GPUs do in older PyTorch."""

    def __call__(self, shape: tuple[int, int], dtype: Any = None) -> Any:
        try:
            return super().__call__(shape, dtype)
        except NotImplementedError:
            draws = keras.random.normal((max(shape), min(shape)), seed=self.seed, dtype=dtype)
            q, r = np.linalg.qr(ops.convert_to_numpy(draws))
            q *= np.sign(np.diag(r))
            return ops.convert_to_tensor(q.T.copy() if shape[0] < shape[1] else q, dtype)


def kendall_tau(truth: Any, estimate: Any) -> Any:
    """Kendall's τ-b of two vectors, or 1 if `truth` is constant and has no order to learn."""
    true_order = ops.sign(truth[:, None] - truth[None, :])
    estimated_order = ops.sign(estimate[:, None] - estimate[None, :])
    true_pairs, estimated_pairs = ops.sum(ops.abs(true_order)), ops.sum(ops.abs(estimated_order))
    scale = ops.sqrt(ops.maximum(true_pairs * estimated_pairs, 1.0))
    return ops.where(true_pairs > 0, ops.sum(true_order * estimated_order) / scale, 1.0)


def _gaussian_bumps(space: Space, num_bumps: int) -> np.ndarray:
    """Features that neighbouring epochs share, shaped `(blocks, largest size, bumps)`."""
    bumps = np.zeros((len(space.sizes), max(space.sizes), num_bumps), "float32")
    for block, size in enumerate(space.sizes):
        distances = np.linspace(0, num_bumps - 1, size)[:, None] - np.arange(num_bumps)
        bumps[block, :size] = np.exp(-0.5 * distances**2)
    return bumps


def _glorot_uniform(num_features: int, seed: int) -> keras.Initializer:
    """Glorot's initialiser for one block's embedding, however many blocks the kernel stacks."""
    limit = (6 / (num_features + _UNITS)) ** 0.5
    return keras.initializers.RandomUniform(-limit, limit, seed=seed)
