"""The figures of a model on test data."""

import keras
import numpy as np

from benchmarks.records import Record
from benchmarks.tasks.splits import Pair
from keras_pcs.report.compare.reliability import noise_floor
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.predictions import Predictions


def predictions_of(
    model: keras.Model, data: Pair, batch_size: int = 500, ignore_label: int | None = None
) -> Predictions:
    """Returns what a finished model, as its user calls it, says of some data."""
    x, y = data
    parts = [model.predict_on_batch(x[n : n + batch_size]) for n in range(0, len(x), batch_size)]
    return read_predictions(y, np.concatenate(parts), False, ignore_label=ignore_label)


def figures_of(p: Predictions) -> dict[str, float]:
    """Returns the scores of some predictions, and the top of the range of their ECE's noise."""
    figures = {s.__name__: s(p) for s in (scores.error, scores.nll, scores.brier, scores.ece)}
    figures["ece_floor"] = noise_floor(p, seed=0)[2]
    return {name: round(value, 5) for name, value in figures.items()}


def change(record: Record, row: str, reference: str) -> float:
    """Returns one row's test NLL against another's, in percent."""
    return 100 * (record["rows"][row]["nll"] / record["rows"][reference]["nll"] - 1)
