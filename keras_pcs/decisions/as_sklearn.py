"""Handing a model to scikit-learn, and to the libraries that are built on it."""

import importlib.util
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_pcs.data.wrappers import unwrap
from keras_pcs.decisions.finished_model import NoSampleError, blueprint_of
from keras_pcs.models.weights import require_built

if TYPE_CHECKING:
    from keras_pcs.decisions.classifier import FittedClassifier


def as_sklearn(
    model: Any,
    *,
    classes: Any = None,
    from_logits: bool | None = None,
    multi_label: bool | None = None,
) -> "FittedClassifier":
    """Returns a model as a fitted scikit-learn classifier, with your own labels.

    It has `predict_proba`, `predict`, `score` and `classes_`. Its `fit` does nothing and its clones
    stay fitted, so no tool retrains the model. As everywhere in scikit-learn, `classes_` is sorted,
    and the columns of `predict_proba` follow it.

    For a multi-label model, `predict_proba` has each label's own probability and `predict` a 0 or 1
    for each, as with scikit-learn's `MLPClassifier`. The columns and `classes_` then keep the order
    of the model's outputs, which is that of the labels that trained it.

    Example:

    ```python
    classifier = keras_pcs.as_sklearn(result.model, classes=["repaid", "defaulted"])
    sklearn.calibration.CalibrationDisplay.from_estimator(
        classifier, x_test, labels_test, pos_label="defaulted"
    )
    ```

    Args:
        model: A trained classifier, or a fitted `keras.wrappers.SKLearnClassifier`. It is not
            copied, so training it further changes the predictions.
        classes: The label of each output, in order. One sigmoid has two, the negative class first.
            By default they are a wrapper's `classes_`, or else 0, 1, ...
        from_logits: Whether the model returns logits. By default the model shows it.
        multi_label: Whether each output is a yes or no of its own. By default the model shows it.
    """
    if importlib.util.find_spec("sklearn") is None:
        raise ImportError("`as_sklearn` needs scikit-learn. Run `pip install scikit-learn`.")
    from keras_pcs.decisions.classifier import FittedClassifier, check_count

    model, coding = unwrap(model)
    require_built(model)
    classes = coding.classes if classes is None else classes
    labels = None if classes is None else _read_classes(classes)
    try:
        (head,) = blueprint_of(model, from_logits=from_logits, multi_label=multi_label).heads
    except NoSampleError as error:
        if labels is None or from_logits is None or (from_logits and multi_label is None):
            raise ValueError(
                f"{error} Pass both `classes` and `from_logits`, and for logits also `multi_label`."
            ) from error.__cause__
        return FittedClassifier(model, labels, from_logits, coding.columns, bool(multi_label))
    labels = np.arange(head.width) if labels is None else labels
    check_count(labels, head.width)
    return FittedClassifier(model, labels, head.from_logits, coding.columns, head.kind.multi_label)


def _read_classes(classes: Any) -> np.ndarray:
    if np.ndim(given := np.asarray(classes, object)) != 1:
        raise TypeError(
            "`classes` must list the labels in the order of the model's outputs. Received a "
            f"{type(classes).__name__}."
        )
    values = [label.decode() if isinstance(label, bytes) else label for label in given]
    # NumPy would turn a number among strings into a string, which no label equals.
    labels = np.array(values)
    if labels.dtype == object or labels.tolist() != values:
        raise ValueError(f"`classes` must be all strings or all numbers. Received: {values}.")
    if len(set(values)) < len(values):
        raise ValueError(
            "`classes` repeats a label. Pass each class once, and not the samples' labels."
        )
    return labels
