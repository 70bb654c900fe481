"""Training by the paper's recipe, from wherever an earlier run stopped."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_pcs

# The log that each way of stopping early follows, and the sign that makes lower better.
_CRITERIA = {"loss": ("val_nll", 1), "error": ("val_accuracy", -1), "ECE": ("val_ece", 1)}


def train(
    model: keras.Model, data: Any, folder: Path, options: argparse.Namespace, drops: Sequence[float]
) -> None:
    """Trains to the last epoch, or loads it. `drops` are fractions of the run."""
    drops = [max(1, round(share * options.epochs)) for share in drops]
    sampling = options.sampling
    if sampling == "piecewise_laplace":
        sampling = keras_pcs.PiecewiseLaplace(drops)
    model.compile(
        **keras_pcs.paper.compile_arguments(options.loss),
        metrics=[
            "accuracy",
            keras.metrics.SparseCategoricalCrossentropy("nll", from_logits=True),
            keras_pcs.metrics.ExpectedCalibrationError(from_logits=True),
        ],
    )
    rate = float(model.optimizer.learning_rate.numpy())
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda e: rate / 10 ** sum(e >= d for d in drops)),
        keras_pcs.PredecessorCheckpoint(
            folder / "predecessors",
            num_predecessors=options.predecessors,
            sampling=sampling,
            save_freq="epoch",
            seed=options.seed,
        ),
        _BestEpochs(folder),
        # Last, so that an epoch counts as done only once the others have seen it.
        keras.callbacks.BackupAndRestore(
            str(folder / "backup"), double_checkpoint=True, delete_checkpoint=False
        ),
    ]
    model.fit(
        data.train,
        validation_data=data.validation,
        epochs=options.epochs,
        callbacks=callbacks,
        shuffle=False,  # The data shuffle themselves.
        verbose=2,
    )


def stopping_points(model: keras.Model, folder: Path) -> Iterator[str]:
    """Gives the model the weights of each row that needs no search, and yields the row's name."""
    yield "last epoch"
    last = model.get_weights()
    for criterion in _CRITERIA:
        with np.load(folder / f"best-{criterion}.npz") as best:
            model.set_weights([best[f"arr_{index}"] for index in range(len(last))])
        yield f"early stopping on {criterion}"
    model.set_weights(last)


class _BestEpochs(keras.callbacks.Callback):
    """Keeps the best weights with their score, which `ModelCheckpoint` forgets on resuming."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        for criterion, (name, sign) in _CRITERIA.items():
            path, score = self._folder / f"best-{criterion}.npz", sign * logs[name]
            if path.exists():
                with np.load(path) as best:
                    if not score < best["score"]:
                        continue
            partial = self._folder / "partial.npz"
            np.savez(partial, *self.model.get_weights(), score=score, epoch=epoch + 1)
            partial.replace(path)
