"""At which moments a `fit` writes its weights, and which of them it keeps."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from keras_pcs.predecessors.combination import tidy_epoch
from keras_pcs.predecessors.manifest import Entry, best_epochs

_LAPLACE_SPAN = 2.0  # A piece covers this many scales: epochs mapped to (0, 10), at scale 5.
_PIECE_OPENING = 5  # Moments always kept at the start of a piece, where weights change fastest.
_FIRST_PIECE_SHARE = 22 / 14  # The paper gives its three pieces 22, 14 and 14 predecessors.
_MOST_EPOCHS = 100_000  # A longer run, as with `epochs=sys.maxsize`, is planned on so many of them.


@dataclasses.dataclass(frozen=True)
class PiecewiseLaplace:
    """Keeps most predecessors just after the start and just after each drop of the learning rate.

    Example:

    ```python
    PredecessorCheckpoint("run", sampling=PiecewiseLaplace([150, 250]))
    ```

    Args:
        drops: The numbers of epochs after which the learning rate drops.
    """

    drops: Sequence[float]

    def __post_init__(self) -> None:
        drops = np.atleast_1d(self.drops).tolist()
        if not drops or not all(isinstance(drop, int | float) and drop > 0 for drop in drops):
            raise ValueError(
                "`drops` must list the epochs after which the learning rate drops, such as "
                f"[150, 250]. Received: drops={self.drops!r}."
            )
        object.__setattr__(self, "drops", tuple(sorted(set(drops))))


Sampling = str | PiecewiseLaplace
SaveFreq = Literal["auto", "epoch"] | int


def check_sampling(sampling: Sampling) -> None:
    """Refuses an unknown way of sampling."""
    names = ("uniform", "random", "laplace", "full")
    if not isinstance(sampling, PiecewiseLaplace) and sampling not in names:
        raise ValueError(
            f"`sampling` must be one of {names} or `PiecewiseLaplace(drops)`. "
            f"Received: sampling={sampling!r}."
        )


def choose_moments(
    moments: Sequence[float], count: int, sampling: Sampling, seed: int
) -> list[float]:
    """Chooses `count` of the sorted `moments`, always with the last."""
    if sampling == "full" or len(moments) <= count:
        return list(moments)
    if sampling == "uniform":
        return [moments[round(len(moments) * (i + 1) / count) - 1] for i in range(count)]
    rng = np.random.default_rng(seed)
    earlier = np.array(moments[:-1])
    if isinstance(sampling, PiecewiseLaplace):
        chosen = _draw_piecewise(earlier, count - 1, sampling.drops, rng)
    elif sampling == "laplace":
        chosen = _draw_laplace(earlier, count - 1, rng)
    else:
        chosen = rng.choice(earlier, count - 1, replace=False).tolist()
    return [*sorted(chosen), moments[-1]]


def thin(epochs: Sequence[float], count: int, protected: Collection[float] = ()) -> list[float]:
    """Drops the most crowded of the sorted `epochs` until `count` remain, or only protected ones.

    The last is always protected.
    """
    kept = list(epochs)
    while len(kept) > count:
        before = [0, *kept]
        gaps = {
            index: kept[index + 1] - before[index]
            for index in range(len(kept) - 1)
            if kept[index] not in protected
        }
        if not gaps:
            break
        del kept[min(gaps, key=gaps.__getitem__)]
    return kept


def _draw_laplace(moments: np.ndarray, count: int, rng: np.random.Generator) -> list[float]:
    if count == 0:
        return []
    density = np.exp(-np.linspace(0, _LAPLACE_SPAN, len(moments)))
    return rng.choice(moments, count, replace=False, p=density / density.sum()).tolist()


def _draw_piecewise(
    moments: np.ndarray, count: int, drops: Sequence[float], rng: np.random.Generator
) -> list[float]:
    edges = itertools.pairwise([-np.inf, *drops, np.inf])
    pieces = [moments[(moments > low) & (moments <= high)] for low, high in edges]
    pieces = [piece for piece in pieces if len(piece)]
    shares = [_FIRST_PIECE_SHARE] + [1.0] * (len(pieces) - 1)
    counts = [0] * len(pieces)
    for _ in range(count):  # One at a time, so that a short piece passes on what it cannot hold.
        open_pieces = [i for i, piece in enumerate(pieces) if counts[i] < len(piece)]
        counts[min(open_pieces, key=lambda i: (counts[i] + 0.5) / shares[i])] += 1
    chosen: list[float] = []
    for piece, size in zip(pieces, counts, strict=True):
        opening = min(size, _PIECE_OPENING)
        chosen += piece[:opening].tolist() + _draw_laplace(piece[opening:], size - opening, rng)
    return chosen


@dataclasses.dataclass(frozen=True)
class Sampler:
    """The plan for the epochs from `start` to `end`.

    Nobody knows whether a run will stop early, so every moment is written. Those that the plan
    does not want fill the places of planned ones that have not come yet, and leave as they come.
    """

    start: int
    end: int
    steps: int | None
    num_predecessors: int
    sampling: Sampling
    save_freq: SaveFreq
    seed: int

    @property
    def quota(self) -> int:
        """How many predecessors these epochs get. A continuation gets its share of the whole."""
        return max(1, round(self.num_predecessors * (self.end - self.start) / self.end))

    def stops(self, epoch: int) -> list[int]:
        """Returns the numbers of batches after which to write, inside the epoch after `epoch`."""
        if self.steps is None or self.save_freq == "epoch":
            return []
        if self.save_freq == "auto":
            parts = min(self.steps, self.quota // (self.end - self.start))
            return [round(self.steps * part / parts) for part in range(1, parts)]
        first = self.save_freq - (epoch - self.start) * self.steps % self.save_freq
        return list(range(first, self.steps, self.save_freq))

    def moment(self, epoch: int, batches: int) -> float:
        """Returns the epochs trained after `epoch` whole ones and some batches."""
        return tidy_epoch(epoch + batches / self.steps) if self.steps else epoch

    @functools.cached_property
    def planned(self) -> list[float]:
        """The moments that are kept if the run goes to its end."""
        stride = (self.end - self.start - 1) // _MOST_EPOCHS + 1
        moments = [
            moment
            for epoch in reversed(range(self.end - 1, self.start - 1, -stride))
            for moment in [*(self.moment(epoch, stop) for stop in self.stops(epoch)), epoch + 1]
        ]
        return choose_moments(moments, self.quota, self.sampling, self.seed)

    def keep(self, entries: list[Entry]) -> list[Entry]:
        """Returns the entries that stay."""
        if self.sampling == "full":
            return entries
        best = set(best_epochs(entries).values())
        own = [entry.epoch for entry in entries if entry.epoch > self.start]
        # With several steps for each call, a write comes a little after its planned moment.
        reached = {own[i] for m in self.planned if (i := bisect.bisect_left(own, m)) < len(own)}
        spare = len(best.intersection(own) - reached - set(own[-1:]))
        kept = thin(own, self.quota + spare, reached | best)
        earlier = [entry.epoch for entry in entries if entry.epoch <= self.start]
        kept += thin(earlier, 2 * self.num_predecessors + 4 - len(kept), best)
        return [entry for entry in entries if entry.epoch in kept]
