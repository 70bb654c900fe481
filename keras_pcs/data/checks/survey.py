"""One pass over a set of samples, which keeps what the checks compare."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import keras
import numpy as np

from keras_pcs.data.batches import Batch, Source, count_rows
from keras_pcs.data.checks.sketches import Sketcher
from keras_pcs.data.identity import digest, hash_samples
from keras_pcs.data.reading import TrainingData
from keras_pcs.data.tables import Table

_VALUES_AT_ONCE, _EXAMPLES = 2**18, 48
_MOST_POINTS = 2**19  # Of 256 bytes a view. A random half is dropped whenever there are more.


class Classes(NamedTuple):
    """A number for each sample, which is equal where the labels are, and each sample's weight.

    `plain` says whether the numbers are the model's classes.
    """

    numbers: np.ndarray
    weights: np.ndarray
    plain: bool

    @classmethod
    def unknown(cls, count: int) -> "Classes":
        """Returns those of samples whose labels tell nothing."""
        return cls(np.zeros(count, "int64"), np.ones(count), False)


Classify = Callable[[Table], Classes]


@dataclasses.dataclass(frozen=True)
class Survey:
    """A set of samples, in a random order.

    Attributes:
        inputs: The hash of each one's inputs.
        classes: Their labels.
        sketches: Those of the first so many, which are all unless there are very many.
    """

    inputs: np.ndarray
    classes: Classes
    sketches: np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def points(self) -> np.ndarray:
        """The sketches' first view."""
        return self.sketches[:, 0]

    def views(self) -> list[Self]:
        """Returns a survey for each view of the sketches."""
        parts = np.split(self.sketches, self.sketches.shape[1], axis=1)
        return [dataclasses.replace(self, sketches=part) for part in parts]

    def take(self, rows: np.ndarray) -> Self:
        """Returns some of the samples that have sketches."""
        numbers, weights, plain = self.classes
        classes = Classes(numbers[rows], weights[rows], plain)
        return type(self)(self.inputs[rows], classes, self.sketches[rows])


class TrainingSurvey(NamedTuple):
    """The training data.

    Attributes:
        samples: One pass.
        again: The hashes of another pass's inputs, if those are not the same.
        name: A name for their contents.
        examples: The inputs of a few random samples.
    """

    samples: Survey
    again: np.ndarray | None
    name: str
    examples: list[list[np.ndarray]]


def survey_training(data: TrainingData, sketcher: Sketcher, classify: Classify) -> TrainingSurvey:
    """Reads arrays once and a stream twice."""
    rng, share = np.random.default_rng(0), 1.0
    hashes, classes, keys, points = [], [], [], []
    examples: dict[float, list[np.ndarray]] = {}
    for batch in _joined(_in_bulk(data).epoch(0)):
        hashes.append(hash_samples([batch]))
        try:
            classes.append(classify(Table.from_arrays(batch, count_rows(batch))))
        except ValueError:  # Only the user's loss has to understand the training labels.
            classes.append(Classes.unknown(count_rows(batch)))
        keys.append(rng.random(count_rows(batch)))
        points.append(sketcher.sketch(batch.x)[keys[-1] < share])
        bound = max(examples) if len(examples) == _EXAMPLES else 1
        for row in np.argsort(keys[-1])[: min(_EXAMPLES, np.count_nonzero(keys[-1] < bound))]:
            examples[keys[-1][row]] = [array[[row]] for array in sketcher.shared(batch.x)]
        examples = dict(sorted(examples.items())[:_EXAMPLES])
        if sum(map(len, points)) > _MOST_POINTS:
            points = [p[k[k < share] < share / 2] for p, k in zip(points, keys, strict=True)]
            share /= 2
    inputs, samples = map(np.concatenate, zip(*hashes, strict=True))
    numbers, weights, plain = zip(*classes, strict=True)
    key = np.concatenate(keys)
    order = np.argsort(key)
    survey = Survey(
        inputs[order],
        Classes(np.concatenate(numbers)[order], np.concatenate(weights)[order], all(plain)),
        np.concatenate(points)[np.argsort(key[key < share])],
    )
    found = TrainingSurvey(survey, None, digest(samples), list(examples.values()))
    if not isinstance(data.source, Table):
        again, other = hash_samples(_joined(data.source.epoch(1)))
        if digest(other) != found.name:
            # Augmented samples never repeat, and such data can be known by their size alone.
            return found._replace(again=again, name=f"{len(survey)} varying samples")
    return found


def _in_bulk(data: TrainingData) -> Source:
    """Arrays are read faster in large batches."""
    if not isinstance(data.source, Table):
        return data.source
    return dataclasses.replace(
        data.source, batch_size=data.batch_size * _batches_at_once(data.first)
    )


def _batches_at_once(batch: Batch) -> int:
    values = sum(array.size for array in keras.tree.flatten(batch) if array is not None)
    return max(_VALUES_AT_ONCE // max(values, 16 * count_rows(batch)), 1)


def _joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Joins successive batches of one shape, since small ones take long for their size."""

    def shapes(batch: Batch) -> list[tuple[int, ...]]:
        return [array.shape[1:] for array in keras.tree.flatten(batch) if array is not None]

    def join(*arrays: Any) -> np.ndarray | None:
        return np.concatenate(arrays) if arrays[1:] and arrays[0] is not None else arrays[0]

    for _, alike in itertools.groupby(batches, shapes):
        for first in alike:
            others = itertools.islice(alike, _batches_at_once(first) - 1)  # noqa: B031
            yield keras.tree.map_structure(join, first, *others)
