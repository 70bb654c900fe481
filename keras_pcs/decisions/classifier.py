"""The estimator that `as_sklearn` returns. No other module imports scikit-learn."""

from typing import Any, Self

import keras
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from keras_pcs.data.wrappers import Coding
from keras_pcs.decisions.probabilities import input_batches, probabilities


class FittedClassifier(ClassifierMixin, BaseEstimator):
    """A trained Keras classifier, which scikit-learn can use and cannot train.

    Attributes:
        model: The Keras model.
        classes: The labels, in the order of its outputs.
        from_logits: Whether it returns logits.
        columns: The columns to take from a DataFrame. By default all, as they come.
        multi_label: Whether each output is a yes or no of its own.
    """

    multi_label = False  # Stored pickles may lack it.

    def __init__(
        self,
        model: keras.Model,
        classes: np.ndarray,
        from_logits: bool,
        columns: list[str] | None = None,
        multi_label: bool = False,
    ) -> None:
        self.model = model
        self.classes = classes
        self.from_logits = from_logits
        self.columns = columns
        self.multi_label = multi_label

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        return self.classes[self._order]

    @property
    def _order(self) -> np.ndarray:
        # scikit-learn's metrics assume sorted classes, but match several labels by their columns.
        return np.arange(len(self.classes)) if self.multi_label else np.argsort(self.classes)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Does nothing, so that tools which refit their estimator keep the calibrated model."""
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns each sample's probabilities, with a column for each of `classes_`."""
        batches = input_batches(self.model, Coding(columns=self.columns).inputs(X, "X"), "X")
        predicted = probabilities(self.model, batches, self.from_logits, "X", self.multi_label)
        check_count(self.classes, predicted.shape[1])
        return predicted[:, self._order]

    def predict(self, X: Any) -> np.ndarray:
        """Returns each sample's most probable label, or a 0 or 1 for each of several."""
        predicted = self.predict_proba(X)
        if self.multi_label:
            return (predicted > 0.5).astype(int)
        return self.classes_[predicted.argmax(axis=1)]

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        # The default would copy the model by saving it, once for each fold.
        return type(self)(**self.get_params(deep=False))


def check_count(classes: np.ndarray, num_classes: int) -> None:
    """Refuses labels that are too many or too few for the model."""
    if len(classes) != num_classes:
        raise ValueError(
            f"`classes` has {len(classes)} labels, and the model has {num_classes} classes. Give "
            "one for each class, in order; one sigmoid has two, the negative class first."
        )
