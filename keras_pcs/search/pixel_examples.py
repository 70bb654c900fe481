"""Choosing and running the few images that a page shows."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from scipy import special

from keras_pcs.calibration.maps import Calibration, calibrated_logits
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.heads.head import Head
from keras_pcs.report.compare.pixel_examples import Picture
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples


def take_pictures(
    working: WorkingModel, samples: Samples, p: Predictions, calibration: Calibration
) -> Iterator[Picture]:
    """Yields the best, a middling and the worst sample of the first output that labels pixels.

    Args:
        working: Holds the result's weights.
        samples: What was predicted.
        p: The result's calibrated predictions.
        calibration: The result's.
    """
    task = working.task
    if (number := task.pixel_output) is None:
        return
    head, own = task.heads[number], p.by_output()[number]
    calibration = calibration.outputs[number] if calibration.outputs else calibration
    sums, totals = (np.bincount(own.samples, own.weights * x) for x in (own.losses, 1))
    ranked = sorted(np.flatnonzero(totals), key=lambda sample: sums[sample] / totals[sample])
    for sample in dict.fromkeys([ranked[0], ranked[len(ranked) // 2], ranked[-1]]):
        table = working.evened(samples.table.take(np.array([sample])))
        inputs = table.inputs(np.zeros(table.batch_size, int))
        outputs = working.outputs(inputs)
        places = head.kind.places(np.shape(head.output.pick(outputs)))
        classes, shares = task.read(head, table)
        cells, labels, weights = (
            _plane(array[0].reshape(*places, -1))
            for array in (head.cells(outputs), classes[..., 0], shares.sum(axis=2))
        )
        columns = np.arange(cells.size) % head.units
        logits = calibrated_logits(head.logits(cells), calibration, columns)
        probabilities = special.softmax(logits, axis=1).reshape(*labels.shape, -1)
        wrong = (probabilities.argmax(axis=3) != labels) & (weights > 0)
        yield Picture.of(
            f"row {table.rows[0]}, NLL {sums[sample] / totals[sample]:.3f}",
            _image(inputs, head),
            probabilities.max(axis=3).min(axis=2),
            wrong.any(axis=2),
            weights.sum(axis=2) > 0,
        )


def _image(inputs: Any, head: Head) -> np.ndarray:
    """Returns the first input that has the output's axes, or a blank one."""
    for array in keras.tree.flatten(inputs):
        if (image := head.kind.as_image(array)) is not None:
            return _plane(image)
    return np.zeros((1, 1, 1))


def _plane(array: np.ndarray) -> np.ndarray:
    return array[len(array) // 2] if array.ndim == 4 else array
