"""What names a predecessor, and a combination of predecessors."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

OWN_RUN = 0  # The user's. A search numbers its own from 1, and the user's other models from -1.


class Predecessor(NamedTuple):
    """One moment of one run. It equals the plain tuple `(run, epoch)`."""

    run: int
    epoch: int | float  # `float` alone would read epoch 2 from JSON as 2.0.

    @property
    def short(self) -> "Reference":
        """The form that results show: the epoch alone, for the user's own run."""
        return self.epoch if self.run == OWN_RUN else self

    def __str__(self) -> str:
        return f"epoch {self.epoch}" + ("" if self.run == OWN_RUN else f" of run {self.run}")


Reference = float | tuple[int, float]  # An epoch of the user's own run, or `(run, epoch)`.
# The keys are references. If the type said so, a `dict[float, float]` would not fit it.
Shares = Mapping[Any, float]
Combination = Mapping[str, Reference | Shares]


def predecessor_of(reference: Reference) -> Predecessor:
    """Reads either way of naming a predecessor."""
    try:
        run, epoch = reference if isinstance(reference, tuple) else (OWN_RUN, reference)
        if isinstance(run, int | numbers.Integral):
            return Predecessor(int(run), tidy_epoch(epoch))
    except (TypeError, ValueError):
        pass
    raise TypeError(f"Expected an epoch, or a tuple `(run, epoch)`. Received: {reference!r}.")


def tidy_epoch(epoch: float) -> float:
    """Returns a whole epoch as an `int`, and rounds any other so that it can be typed."""
    rounded = round(float(epoch), 6)
    return int(rounded) if rounded.is_integer() else rounded


def require_combination(combination: object) -> None:
    """Refuses None, which is the `combination` of a result that is the user's own model."""
    if combination is None:
        raise ValueError(
            "`combination` is None. A result's is None where your own model won, or further "
            "training or a soup did. Its weights are then in `result.model`."
        )
