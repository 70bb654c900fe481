"""Sixty fine-tuned trials on the CIFAR-10 ResNet: what they find, and what one costs.

python -m benchmarks.full_trials quality   # Resumable.
python -m benchmarks.full_trials cost      # A timing: run nothing beside it.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np

import keras_pcs
from benchmarks.tasks import Run, trained
from keras_pcs.stages.trials import Trials

_TIMED_TRIALS = 12


def quality(run: Run) -> None:
    """Prints the result of the LSTM strategy alone, without the blend, on the test data."""
    settings = {"fine_tune": keras_pcs.FineTuning(), "blend": False, "calibration": "temperature"}
    result = run.search(holdout=0.2, **settings).search(60)
    print(result.combination, result.compare(run.data.test), sep="\n")


def cost(run: Run) -> None:
    """Times whole trials, each beside a bare epoch and a bare validation pass."""
    bare, size = keras.saving.load_model(run.store / "last.keras"), run.task.batch_size
    inner: list[float] = []
    outer: list[float] = []

    def mark(*_: object) -> None:
        inner.append(time.perf_counter())

    # These marks leave out what `fit` and `predict` spend on setting up.
    timer = keras.callbacks.LambdaCallback(
        on_epoch_begin=mark, on_epoch_end=mark, on_predict_begin=mark, on_predict_end=mark
    )
    run_trial = Trials.attempt

    def interleaved(*arguments: Any) -> Any:
        """All that a trial does lies between two of these: proposal, reading and journal too."""
        outer.append(time.perf_counter())
        bare.fit(*run.data.train, batch_size=size, callbacks=[timer], verbose=0)
        bare.predict(run.data.validation[0], size, callbacks=[timer], verbose=0)
        outer.append(time.perf_counter())
        return run_trial(*arguments)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Trials, "attempt", interleaved):
        run.search(
            strategy=keras_pcs.strategies.GumbelSearch(warmup_trials=2),
            fine_tune=keras_pcs.FineTuning(),
            blend=False,
            holdout=None,
            journal_directory=folder,
        ).search(_TIMED_TRIALS + 2, verbose=0)
    # The first of each kind includes tracing, and the last trial has no mark after it.
    epochs, passes = np.diff(np.reshape(inner, (-1, 2, 2)))[1:-1, :, 0].T
    trials = np.diff(outer)[3::2]
    low, median, high = np.quantile(trials / (epochs + passes), [0, 0.5, 1])
    print(
        f"Medians of {len(trials)}: trial {np.median(trials):.2f} s, bare epoch "
        f"{np.median(epochs):.2f} s, bare validation pass {np.median(passes):.2f} s.\n"
        f"Trial / (epoch + pass), pair by pair: {median:.2f} (from {low:.2f} to {high:.2f})."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["quality", "cost"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    options = parser.parse_args()
    {"quality": quality, "cost": cost}[options.what](trained("resnet", options.seed, options.runs))


if __name__ == "__main__":
    main()
