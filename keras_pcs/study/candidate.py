"""A set of weights that the search may return."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from keras_pcs.predecessors.combination import Combination
from keras_pcs.storage.disk_array import DiskArray

OWN_KIND = "your model"


@dataclasses.dataclass(frozen=True, eq=False)
class Candidate:
    """Says where a model's weights are, and holds none of them in memory.

    Attributes:
        kind: That of the stage which made it.
        combination: The mix of the store that it comes from, in which whatever is left out takes
            the last epoch. None for the user's own model.
        weights: Those that differ from that mix, as after training, by position. They are on disk.
        logits: If it learned from the samples that rank it, cross-fitted predictions of them.
    """

    kind: str
    combination: Combination | None
    weights: Mapping[int, np.ndarray] = dataclasses.field(default_factory=dict)
    logits: np.ndarray | DiskArray | None = None
