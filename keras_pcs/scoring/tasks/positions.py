"""The decisions on which samples with several are scored: all of them, or a seeded sample.

The logits of every pixel would not fit in memory. So each class keeps a number of its positions
that grows with the square root of how many it has, and a rare class keeps them all. A position
weighs as much as those that it stands for, which leaves every mean unbiased.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np

from keras_pcs.models.heads.head import Head
from keras_pcs.scoring.labels import Labels
from keras_pcs.scoring.origins import Origin, Part
from keras_pcs.scoring.weights import require_weight

MOST_LOGITS = 1_000_000  # For each output and candidate.
_FEWEST_ROWS = 2000
_RESERVED = 0.25  # The share of the rows that is divided evenly among the classes.

Reader = Callable[[Head], Iterator[tuple[np.ndarray, Labels]]]  # Some samples' numbers and labels.


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """The kept decisions, in the order of their samples. A soft label makes several rows.

    Attributes:
        places: Each one's index among its sample's decisions for that output.
        sizes: `(samples, outputs)`, how many decisions the labels hold, kept or not.
    """

    origin: Origin
    places: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray

    def of(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows of some samples, and for each the position of its own in `samples`."""
        counts = self._starts[samples + 1] - self._starts[samples]
        owners = np.repeat(np.arange(len(samples)), counts)
        firsts = self._starts[samples] - (counts.cumsum() - counts)
        return firsts[owners] + np.arange(len(owners)), owners

    def take(self, samples: np.ndarray) -> Self:
        """Returns the rows of some samples, which are numbered anew."""
        rows, owners = self.of(samples)
        origin = dataclasses.replace(self.origin.take(rows), samples=owners)
        places, labels, weights = self.places[rows], self.labels[rows], self.weights[rows]
        return type(self)(origin, places, labels, weights, self.sizes[samples])

    def rarest_classes(self) -> np.ndarray:
        """Numbers each sample's rarest class, which is the one that a split could lose."""
        origin, width = self.origin, max(part.width for part in self.origin.parts)
        keys = (origin.outputs * width + origin.columns) * width + self.labels
        classes = np.unique(keys, return_inverse=True)[1]
        rarest_last = np.argsort(-np.bincount(classes, self.weights)[classes], kind="stable")
        found = np.zeros(len(self.sizes), np.int64)
        found[origin.samples[rarest_last]] = classes[rarest_last]
        return found

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.origin.samples, np.arange(len(self.sizes) + 1))


def choose_rows(heads: Sequence[Head], count: int, read: Reader) -> Rows:
    """Picks the decisions of `count` samples. Each output gets the same total weight."""
    sizes, parts, found = np.zeros((count, len(heads)), np.int64), [], []
    for number, head in enumerate(heads):
        rates, rng, kept = _rates(head, read), np.random.default_rng(0), []
        for samples, (labels, weights) in read(head):
            sizes[samples, number], chances = labels.shape[1], rates[_strata(head, labels)]
            at = np.nonzero((weights > 0) & (rng.random(labels.shape, "float32") < chances))
            kept.append((samples[at[0]], at[1], labels[at], weights[at] / chances[at]))
        samples, places, labels, weights = map(np.concatenate, zip(*kept, strict=True))
        kind = head.kind
        columns = places % head.units if kind.multi_label else np.zeros_like(places)
        weights *= count / weights.sum()
        found.append((samples, np.full(len(places), number), columns, places, labels, weights))
        thinned = bool((rates < 1).any())
        parts.append(Part.of(head.output.title, kind, head.units, thinned))
    arrays = list(map(np.concatenate, zip(*found, strict=True)))
    order = np.argsort(arrays[0], kind="stable")
    samples, outputs, columns, places, labels, weights = (array[order] for array in arrays)
    return Rows(Origin(tuple(parts), samples, outputs, columns), places, labels, weights, sizes)


def _strata(head: Head, labels: np.ndarray) -> np.ndarray:
    """Numbers each class, or each label's yes and no."""
    if not head.kind.multi_label:
        return labels
    return 2 * (np.arange(labels.shape[1])[:, None] % head.units) + labels


def _rates(head: Head, read: Reader) -> np.ndarray:
    """Returns the share of each stratum that is kept."""
    size = 2 * head.units if head.kind.multi_label else head.width
    counts = sum(np.bincount(_strata(head, y)[w > 0], minlength=size) for _, (y, w) in read(head))
    require_weight(np.asarray(counts))
    room = max(MOST_LOGITS // head.num_classes, _FEWEST_ROWS)
    if head.kind.is_plain or np.sum(counts) <= room:
        return np.ones(size)
    roots = np.sqrt(counts)
    even = _RESERVED / np.count_nonzero(counts)
    wanted = room * (even + (1 - _RESERVED) * roots / roots.sum())
    return np.minimum(wanted / np.maximum(counts, 1), 1)
