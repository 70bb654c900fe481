"""What the user of a well-trained run can have without us: some models, and two calibrations."""

import time
from collections.abc import Callable

import keras
import numpy as np

from benchmarks.methods import Methods
from benchmarks.tasks import Run
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import rescale
from keras_pcs.data.splitting import folds
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.predictions import Predictions

Map = Callable[[Predictions], Predictions]

_LOW_RATE = 0.3  # Of the run's highest.
_COLD_STEPS = 10


def temperature(known: Predictions) -> Map:
    """A temperature, with a bias where the data clearly call for one."""
    calibration = fit_scaling(known, "auto")
    return lambda p: rescale(p, calibration)


def probmetrics(known: Predictions) -> Map:
    """That library's default."""
    from probmetrics.calibrators import get_calibrator

    peer = get_calibrator("logistic").fit(known.probabilities, known.labels)
    return lambda p: read_predictions(
        p.labels, peer.predict_proba(p.probabilities), from_logits=False
    )


def cross_validated(fit: Callable[[Predictions], Map], p: Predictions) -> float:
    """Returns the NLL by which a careful user would choose: each third, fitted to the others."""
    numbers = folds(p.labels, p.units, 3, seed=0)
    parts = (fit(p.take(numbers != n))(p.take(numbers == n)) for n in range(3))
    return float(np.mean([scores.nll(part) for part in parts]))


def train_on(methods: Methods, epochs: float) -> float:
    """Goes on with the run's own optimizer state, at a low rate that falls to zero.

    The weights are left in `methods.working`. Returns the CPU seconds of a warm epoch.
    """
    run: Run = methods.run
    model = keras.saving.load_model(run.store / "last.keras")
    per_epoch = len(run.data.train[1]) // run.task.batch_size
    steps, done = round(epochs * per_epoch), int(model.optimizer.iterations)
    first = _LOW_RATE * float(run.task.optimizer().learning_rate)
    schedule = keras.optimizers.schedules.PolynomialDecay(
        first * (done + steps) / steps, done + steps, end_learning_rate=0
    )
    optimizer = type(model.optimizer).from_config(
        model.optimizer.get_config() | {"learning_rate": schedule}
    )
    optimizer.build(model.trainable_variables)
    states = (
        [v for v in o.variables if "rate" not in v.name] for o in (optimizer, model.optimizer)
    )
    for new, old in zip(*states, strict=True):
        new.assign(old)
    model.compile(optimizer, model.loss)
    times: list[float] = []

    def after_step(batch: int, logs: dict) -> None:
        times.append(time.process_time())
        model.stop_training = len(times) >= steps

    keras.utils.set_random_seed(run.seed + 1)
    model.fit(
        **run.fit_arguments(),
        epochs=int(epochs) + 1,
        callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=after_step)],
        verbose=0,
    )
    methods.working.load(dict(enumerate(model.get_weights())))
    return per_epoch * float(np.diff(times[_COLD_STEPS:]).mean())
