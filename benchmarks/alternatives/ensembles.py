"""Separately trained networks, and the two figures that a budget is set between."""

from collections.abc import Sequence

import keras
import numpy as np

from benchmarks.alternatives.calibrations import temperature
from benchmarks.figures import figures_of, predictions_of
from benchmarks.tasks.registry import WELL_TRAINED_SEEDS
from benchmarks.tasks.run import Run, trained
from benchmarks.tasks.splits import FIRST_TUNING_SEED, Pair
from keras_pcs.calibration.calibrators import calibrator_for
from keras_pcs.calibration.maps import rescale
from keras_pcs.scoring.predictions import Predictions

LAST, CALIBRATED, ENSEMBLE = "last epoch, temperature", "`calibrate`", "ensemble of four"


def siblings(run: Run, count: int) -> list[Run]:
    """Returns the runs of up to three other seeds, trained in the same way on the same data."""
    seeds = [*WELL_TRAINED_SEEDS.get(run.name, (3, 4, 5)), FIRST_TUNING_SEED]
    others = [seed for seed in seeds if seed != run.seed][:count]
    return [trained(run.options, run.name, seed, like=run) for seed in others]


def calibrated(run: Run, models: Sequence[keras.Model]) -> dict[str, float]:
    """Returns the test figures of some models' mean logits, after our full calibration."""

    def mean(data: Pair) -> Predictions:
        parts = [predictions_of(model, data) for model in models]
        return parts[0].with_logits(np.mean([part.logits for part in parts], axis=0))

    calibration = calibrator_for("auto").fit(mean(run.data.validation))
    return figures_of(rescale(mean(run.data.test), calibration))


def references(run: Run) -> dict[str, dict[str, float]]:
    """Returns the test figures of the last epoch, in two calibrations, and of an ensemble."""
    known, test = (predictions_of(run.model, data) for data in (run.data.validation, run.data.test))
    return {
        LAST: figures_of(temperature(known)(test)),
        CALIBRATED: calibrated(run, [run.model]),
        ENSEMBLE: calibrated(run, [run.model, *(own.model for own in siblings(run, 3))]),
    }
