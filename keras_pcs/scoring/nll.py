"""The negative log-likelihood (NLL) of labels under logits, with its derivatives.

Scores and fits all normalise their logits with `_exponentials`. `Surface` gives the NLL around some
logits, and its derivatives by each. `Rescalings` gives it for any temperature and bias, in pieces
and in place, which is much faster among many classes. `sigmoid_losses` is the form for two classes.
"""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

# From so many logits on, a temperature and a bias are fitted in single precision.
MANY_LOGITS = 100_000
# From so many on, they wait on disk, and a fit ends once a step gains less than this share.
HUGE_LOGITS, HUGE_TOLERANCE = 2**22, 3e-5
# Arithmetic is many times slower near underflow, and such terms add nothing to a softmax's sum. So
# a fit raises logits to this, or for a temperature and a bias to one of the next two.
_LOWEST = -30
_LOWEST_SINGLE, _LOWEST_DOUBLE = -60, -500
_MASK_SINGLE = -1e10  # A mask's logit, times e⁻⁶⁰, must still come to nothing.
_CELLS_AT_ONCE = 2**17  # So many logits, with what is made of them, stay in the processor's cache.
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
        values = np.maximum(self.logits, _LOWEST)
        values, sums = _exponentials(values, self.counts, out=values)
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
        found = 1 - self.probabilities
        found *= self.probabilities
        found *= self.weights.astype(np.float32)
        return found

    def scale_slopes(self) -> np.ndarray:
        """Returns its derivative by a factor on each sample's logits, `(n,)`."""
        return self.trusted * (self._mean_logits - self.label_logits)

    @cached_property
    def scale_curvatures(self) -> np.ndarray:
        """Its expected second derivative by that factor, `(n,)`."""
        clipped = np.maximum(self.logits, _LOWEST)
        squares = np.einsum("kn,kn,kn->n", self.probabilities, clipped, clipped)
        return self.weights * np.maximum(squares - self._mean_logits**2, 0)


class Rescalings:
    """The summed NLL of `scale * logits + bias`, as a function of the scale and the bias.

    Sums use `einsum`, which avoids BLAS: on arrays this small its threads cost more than they
    save, and far more while a model trains beside them.

    Args:
        logits: `(n, k)`, which are read some rows at a time.
        labels: `(n,)`.
        weights: `(n,)`.

    Attributes:
        is_single: Whether there are so many logits that it computes in single precision.
        pieces: The logits of consecutive rows, as a `Surface` has them, and their weights.
        counts: The weight of each class's labels.
    """

    def __init__(self, logits: Any, labels: np.ndarray, weights: np.ndarray) -> None:
        self.is_single = logits.size >= MANY_LOGITS
        self.counts = np.bincount(labels, weights, logits.shape[1])
        self.pieces: list[tuple[np.ndarray, np.ndarray]] = []
        # The labels' own term is linear in the scale and the bias, so it is summed only once.
        self._label_logits = 0.0
        for rows in spans(logits):
            own = np.array(logits[rows].T, order="C")
            own -= own.max(axis=0)
            self._label_logits += (own[labels[rows], np.arange(own.shape[1])] * weights[rows]).sum()
            if self.is_single:
                own = own.clip(_MASK_SINGLE).astype(np.float32)
            self.pieces.append((own, weights[rows]))

    def nll_and_slopes(
        self, scale: float, bias: np.ndarray | None = None
    ) -> tuple[float, float, np.ndarray]:
        """Returns the NLL and its derivatives by the scale and, if there is one, by the bias."""
        nll, by_scale, by_bias = -scale * self._label_logits, -self._label_logits, -self.counts
        for logits, weights, chances, log_sums in self._softmax(scale, bias):
            nll += (log_sums * weights).sum()
            by_scale += (np.einsum("kn,kn->n", chances, logits) * weights).sum()
            if bias is not None:
                by_bias += np.einsum("kn,n->k", chances, weights.astype(logits.dtype, copy=False))
        nll -= 0 if bias is None else (bias * self.counts).sum()
        return float(nll), float(by_scale), by_bias

    def curvatures(self, scale: float, prior: float) -> np.ndarray:
        """Returns `prior` plus its second derivatives: by the scale, and by each bias at 0."""
        found = np.full(1 + len(self.counts), prior)
        for logits, weights, chances, _ in self._softmax(scale, None):
            deviations = logits - np.einsum("kn,kn->n", chances, logits)
            found[0] += np.einsum("kn,kn->n", chances * deviations, deviations) @ weights
            found[1:] += np.einsum("kn,n->k", chances * (1 - chances), weights)
        return found

    def _softmax(self, scale: float, bias: np.ndarray | None) -> Iterator[tuple[np.ndarray, ...]]:
        """Yields each piece's logits, weights, probabilities, and logarithms of its normalisers."""
        lowest = _LOWEST_SINGLE if self.is_single else _LOWEST_DOUBLE
        for logits, weights in self.pieces:
            values, peaks = np.multiply(logits, scale, dtype=logits.dtype), 0.0
            if bias is not None:
                values += bias[:, None].astype(values.dtype, copy=False)
                peaks = values.max(axis=0)
                values -= peaks
            values, sums = _exponentials(np.maximum(values, lowest, out=values), out=values)
            values /= sums
            yield logits, weights, values, np.log(sums) + peaks


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Returns the log probabilities of `(n, k)` logits, however small they are."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(_exponentials(shifted.T)[1])[:, None]


def sigmoid_losses(odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the NLL of each 0 or 1, given the log-odds of a 1."""
    return np.logaddexp(0, odds) - labels * odds


def spans(logits: Any) -> list[slice]:
    """Divides the rows of `(n, k)` logits so that their probabilities take little memory."""
    step = max(_CELLS_AT_ONCE // logits.shape[1], 1)
    return [slice(low, low + step) for low in range(0, len(logits), step)]


def _exponentials(
    logits: np.ndarray, counts: np.ndarray | None = None, out: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the terms of a softmax of `(k, n)` logits of at most 0, and their sums."""
    values = np.exp(logits, out=out)
    if counts is not None:
        values *= counts
    return values, values.sum(axis=0)
