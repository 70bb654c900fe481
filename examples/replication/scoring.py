"""The paper's figures for one model."""

from typing import Any

import keras
import numpy as np

import keras_pcs
from keras_pcs import metrics

_METRICS = {
    "nll": metrics.negative_log_likelihood,
    "ece": metrics.expected_calibration_error,
    "mce": metrics.maximum_calibration_error,
    "adaptive_ece": metrics.adaptive_calibration_error,
    "classwise_ece": metrics.classwise_calibration_error,
}


class Scorer:
    """Scores models on the test set, and against named sets of out-of-distribution images."""

    def __init__(self, data: Any, strange: dict[str, Any]) -> None:
        self._data, self._strange = data, strange

    def __call__(self, model: keras.Model, folded: float | None = None) -> dict[str, Any]:
        """Returns error and temperature, and the other figures "before" and "after" it.

        Args:
            model: It returns logits.
            folded: The temperature that a search put into it. Otherwise the paper's is fitted.
        """

        def logits(batches: Any) -> np.ndarray:
            return model.predict(batches, verbose=0).astype("float64") * (folded or 1)

        temperature = folded
        if temperature is None:
            validation = self._data.validation
            temperature = keras_pcs.fit_calibration(
                _labels(validation), logits(validation), method="grid", from_logits=True
            ).temperature
        y, z = _labels(self._data.test), logits(self._data.test)
        others = {name: logits(batches) for name, batches in self._strange.items()}

        def figures(t: float) -> dict[str, Any]:
            auroc = keras_pcs.diagnosis.out_of_distribution_auroc
            return {
                **{name: metric(y, z / t, from_logits=True) for name, metric in _METRICS.items()},
                "auroc": {n: auroc(z / t, o / t, from_logits=True) for n, o in others.items()},
            }

        return {
            "error": float(np.mean(z.argmax(axis=1) != y)),
            "temperature": temperature,
            "before": figures(1),
            "after": figures(temperature),
        }


def _labels(batches: Any) -> np.ndarray:
    return np.concatenate([labels for _, labels in batches.as_numpy_iterator()])
