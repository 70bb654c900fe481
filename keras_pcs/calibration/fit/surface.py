"""The NLL as the regularised fits see it: in single precision, with a row for each class."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from scipy import optimize

_SUMMARY_ROWS = 48


@dataclasses.dataclass(frozen=True, eq=False)
class Surface:
    """The NLL around some logits.

    Attributes:
        logits: float32 `(k, n)`, because NumPy reduces over a short last axis slowly. The largest
            of each sample is 0.
        labels: `(n,)`.
        weights: `(n,)`, which sum to the effective sample size.
        floor: The share of the uniform distribution that is mixed into the predictions.
        counts: How many classes each row stands for, `(k, 1)`, if not one. See `summarised`.
    """

    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    floor: float = 0.0
    counts: np.ndarray | None = None

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.logits) if self.counts is None else int(self.counts.sum())

    def summarised(self) -> Self:
        """Returns a smaller surface, on which maps that treat all classes alike have much this NLL.

        A sample's largest logits are kept, and the others are averaged in runs of like rank. The
        label's logit follows in a row that stands for no class.
        """
        if len(self.logits) <= 2 * _SUMMARY_ROWS:
            return self
        ranked = np.ascontiguousarray(self.logits.T)
        ranked.sort(axis=1)
        edges = np.unique(np.geomspace(1, len(self.logits) + 1, _SUMMARY_ROWS).round().astype(int))
        sizes = np.diff(edges).astype(np.float32)
        means = np.add.reduceat(ranked[:, ::-1], edges[:-1] - 1, axis=1) / sizes
        return dataclasses.replace(
            self,
            logits=np.ascontiguousarray(np.vstack([means.T, self.label_logits])),
            labels=np.full_like(self.labels, len(sizes)),
            counts=np.append(sizes, np.float32(0))[:, None],
        )

    def moved(self, logits: np.ndarray) -> Self:
        """Returns the surface around other logits, which it takes over."""
        logits -= logits.max(axis=0)
        return dataclasses.replace(self, logits=logits)

    @cached_property
    def _softmax(self) -> tuple[np.ndarray, np.ndarray]:
        # Arithmetic is many times slower near underflow, and such terms add nothing to the sums.
        values = np.maximum(self.logits, -30)
        np.exp(values, out=values)
        if self.counts is not None:
            values *= self.counts
        sums = values.sum(axis=0)
        values /= sums
        return values, np.log(sums)

    @property
    def probabilities(self) -> np.ndarray:
        """The probabilities without the floor, `(k, n)`."""
        return self._softmax[0]

    def log_probabilities(self) -> np.ndarray:
        """Returns their logarithms."""
        return self.logits - self._softmax[1]

    @cached_property
    def _at_labels(self) -> np.ndarray:
        return self.labels * len(self.labels) + np.arange(len(self.labels))

    @cached_property
    def label_logits(self) -> np.ndarray:
        """The logit of each label."""
        return self.logits.take(self._at_labels)

    @cached_property
    def label_logs(self) -> np.ndarray:
        """The log probability of each label, without the floor."""
        return (self.label_logits - self._softmax[1]).astype(np.float64)

    @cached_property
    def _floored_logs(self) -> np.ndarray:
        if not self.floor:
            return self.label_logs
        return np.log((1 - self.floor) * np.exp(self.label_logs) + self.floor / self.num_classes)

    @property
    def nll(self) -> float:
        """The summed NLL, with the floor."""
        return -float(self.weights @ self._floored_logs)

    @cached_property
    def trusted(self) -> np.ndarray:
        """Each weight, times the chance that the label came from the model and not the floor."""
        if not self.floor:
            return self.weights
        return self.weights * (1 - self.floor) * np.exp(self.label_logs - self._floored_logs)

    @cached_property
    def _mean_logits(self) -> np.ndarray:
        return np.einsum("kn,kn->n", self.probabilities, self.logits)

    @property
    def entropies(self) -> np.ndarray:
        """The entropy of each prediction, without the floor."""
        return self._softmax[1] - self._mean_logits

    def slopes(self) -> np.ndarray:
        """Returns the NLL's derivative by each logit, `(k, n)`."""
        trusted = self.trusted.astype(np.float32)
        slopes = self.probabilities * trusted
        slopes.reshape(-1)[self._at_labels] -= trusted
        return slopes

    def curvatures(self) -> np.ndarray:
        """Returns its expected second derivative by each logit, `(k, n)`."""
        return self.probabilities * (1 - self.probabilities) * self.weights.astype(np.float32)

    def scale_slopes(self) -> np.ndarray:
        """Returns its derivative by a factor on each sample's logits, `(n,)`."""
        return self.trusted * (self._mean_logits - self.label_logits)

    @cached_property
    def scale_curvatures(self) -> np.ndarray:
        """Its expected second derivative by that factor, `(n,)`."""
        clipped = np.maximum(self.logits, -30)
        squares = np.einsum("kn,kn,kn->n", self.probabilities, clipped, clipped)
        return self.weights * np.maximum(squares - self._mean_logits**2, 0)


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    curvatures: np.ndarray,
    bounds: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """Returns the parameters that minimise a summed NLL, to a few hundredths of a nat, and it.

    Args:
        objective: Gives the value and its gradient.
        start: The first parameters.
        curvatures: Rough second derivatives. In their units all parameters converge alike.
        bounds: The least and the greatest value of each parameter, `(size, 2)`.
    """
    errors = curvatures**-0.5

    def standardised(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(x * errors)
        return value, gradient * errors

    found = optimize.minimize(
        standardised,
        start / errors,
        jac=True,
        method="L-BFGS-B",
        bounds=None if bounds is None else bounds / errors[:, None],
        options={"gtol": 0.05, "ftol": 1e-6, "maxfun": 40},
    )
    return found.x * errors, float(found.fun)
