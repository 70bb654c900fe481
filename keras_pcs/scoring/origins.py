"""Where each row of some predictions came from, when a sample has several.

A row is one decision: the class of a token or a pixel, a yes or no to one label, or the class that
one of several outputs gives. A soft label has a row for each class that it gives a share.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from keras_pcs.models.heads.kinds import Kind


class Part(NamedTuple):
    """One scored output.

    Attributes:
        name: What tables call it, where there are several.
        width: The number of its classes or labels.
        multi_label: Whether each label is a row.
        dense: Whether it has positions.
        thinned: Whether its rows are a weighted sample.
        ignored: The class that is not scored, if any.
    """

    name: str
    width: int
    multi_label: bool = False
    dense: bool = False
    thinned: bool = False
    ignored: int | None = None

    @classmethod
    def of(cls, name: str, kind: Kind, units: int, thinned: bool = False) -> "Part":
        """Describes an output with so many units."""
        ignored = None if kind.multi_label else kind.ignore_label
        return cls(name, max(units, 2), kind.multi_label, kind.rank > 0, thinned, ignored)

    @property
    def num_classes(self) -> int:
        """The number of classes that a row chooses between."""
        return 2 if self.multi_label else self.width

    @property
    def contents(self) -> str:
        """What it holds, in words, such as "3 classes at each position"."""
        text = f"{self.width:,} {'labels' if self.multi_label else 'classes'}"
        return text + " at each position" * self.dense


@dataclasses.dataclass(frozen=True, eq=False)
class Origin:
    """For each row, its sample, its position in `parts`, and its label if that part has several."""

    parts: tuple[Part, ...]
    samples: np.ndarray
    outputs: np.ndarray
    columns: np.ndarray

    def take(self, rows: Any) -> Self:
        """Returns the origin of some rows."""
        return type(self)(self.parts, self.samples[rows], self.outputs[rows], self.columns[rows])

    def alone(self, number: int) -> Self:
        """Returns the origin of rows that are all of one part, as if there were no other."""
        outputs = np.zeros_like(self.outputs)
        return dataclasses.replace(self, parts=(self.parts[number],), outputs=outputs)
