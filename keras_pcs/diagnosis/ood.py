"""Whether a classifier is less sure of inputs that are unlike its training data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_pcs.report.compare.classes import rank
from keras_pcs.scoring import inputs
from keras_pcs.scoring.predictions import Predictions


def out_of_distribution_auroc(
    y_pred: Any, y_pred_strange: Any, *, from_logits: bool = False, multi_label: bool = False
) -> dict[str, float]:
    """Returns how well `"entropy"` and `"confidence"` tell strange samples from ordinary ones.

    Each is an AUROC: the chance that the model is less sure of a random strange sample than of a
    random ordinary one, with ties counting half. 1 is perfect, and 0.5 is a guess.

    Args:
        y_pred: Outputs on ordinary test samples: `(n, classes)`, or `(n,)` or `(n, 1)` for one
            sigmoid. With tokens or pixels before the last axis, a sample's doubt is their mean.
        y_pred_strange: The same model's outputs on out-of-distribution samples.
        from_logits: Whether both hold logits and not probabilities.
        multi_label: Whether each column is a sigmoid of its own. The doubt is then their mean.

    Examples:
        >>> out_of_distribution_auroc([[0.9, 0.1], [0.6, 0.4]], [[0.3, 0.7]])
        {'entropy': 0.5, 'confidence': 0.5}
    """
    ordinary = _read(y_pred, from_logits, multi_label)
    try:
        strange = _read(y_pred_strange, from_logits, multi_label)
    except ValueError as error:
        raise ValueError(str(error).replace("`y_pred`", "`y_pred_strange`")) from None
    if ordinary.logits.shape[1] != strange.logits.shape[1]:
        raise ValueError(
            f"`y_pred` has {ordinary.logits.shape[1]} classes and `y_pred_strange` has "
            f"{strange.logits.shape[1]}. Pass one model's outputs for both."
        )
    is_strange = np.repeat([False, True], [len(y_pred), len(y_pred_strange)])
    weights = np.ones(len(is_strange))

    def by_sample(doubt: Callable[[Predictions], np.ndarray]) -> np.ndarray:
        pairs = (ordinary, y_pred), (strange, y_pred_strange)
        return np.concatenate([doubt(p).reshape(len(y), -1).mean(axis=1) for p, y in pairs])

    return {
        name: rank(by_sample(doubt), is_strange, weights)[0]
        for name, doubt in [("entropy", _entropy), ("confidence", _other_classes)]
    }


def _read(y_pred: Any, from_logits: bool, multi_label: bool) -> Predictions:
    outputs, dtype = inputs.read_numbers(y_pred, "y_pred")
    inputs.require_samples(outputs)
    rows = outputs.reshape(-1, 1 if multi_label or outputs.ndim == 1 else outputs.shape[-1])
    labels = np.zeros(len(rows), np.int64)
    return Predictions.of_outputs(rows, dtype, labels, labels + 1.0, from_logits)


def _entropy(p: Predictions) -> np.ndarray:
    # Summed in sorted order, so that the same probabilities tie whichever classes have them.
    return np.sort(-p.probabilities * p.log_probabilities, axis=1).sum(axis=1)


def _other_classes(p: Predictions) -> np.ndarray:
    """Returns 1 − confidence, as a sum that still tells samples apart where confidence is 1."""
    return np.sort(p.probabilities, axis=1)[:, :-1].sum(axis=1)
