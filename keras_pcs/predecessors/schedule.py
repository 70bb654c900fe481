"""When one `fit` writes, and what it keeps."""

import bisect
import dataclasses
import functools
from typing import Literal

from keras_pcs.predecessors.manifest import Entry, tidy_epoch
from keras_pcs.predecessors.sampling import Sampling, plan, thin

SaveFreq = Literal["auto", "epoch"] | int

_MOST_EPOCHS = 100_000  # A longer run, as with `epochs=sys.maxsize`, is planned on so many of them.


@dataclasses.dataclass(frozen=True)
class Schedule:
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
    def budget(self) -> int:
        """How many predecessors these epochs get. A continuation gets its share of the whole."""
        return max(1, round(self.num_predecessors * (self.end - self.start) / self.end))

    def stops(self, epoch: int) -> list[int]:
        """Returns the numbers of batches after which to write, inside the epoch after `epoch`."""
        if self.steps is None or self.save_freq == "epoch":
            return []
        if self.save_freq == "auto":
            parts = min(self.steps, self.budget // (self.end - self.start))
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
        return plan(moments, self.budget, self.sampling, self.seed)

    def keep(self, entries: list[Entry]) -> list[Entry]:
        """Returns the entries that stay."""
        if self.sampling == "full":
            return entries
        best = set(best_epochs(entries).values())
        own = [entry.epoch for entry in entries if entry.epoch > self.start]
        # With several steps for each call, a write comes a little after its planned moment.
        reached = {own[i] for m in self.planned if (i := bisect.bisect_left(own, m)) < len(own)}
        spare = len(best.intersection(own) - reached - set(own[-1:]))
        kept = thin(own, self.budget + spare, reached | best)
        earlier = [entry.epoch for entry in entries if entry.epoch <= self.start]
        kept += thin(earlier, 2 * self.num_predecessors + 4 - len(kept), best)
        return [entry for entry in entries if entry.epoch in kept]


def best_epochs(entries: list[Entry]) -> dict[str, float]:
    """Returns the best epochs by the validation "loss" and "error" that `fit` logged, if any."""
    names = dict.fromkeys(name for entry in entries for name in entry.logs)
    accuracy = [n for n in names if n.endswith(("accuracy", "_acc")) and "top" not in n]
    best = {}
    for criterion, name, sign in [
        ("loss", "val_loss", 1),
        *(("error", n, -1) for n in accuracy[:1]),
    ]:
        scores = {entry.epoch: sign * entry.logs[name] for entry in entries if name in entry.logs}
        if scores:
            best[criterion] = min(scores, key=scores.__getitem__)
    return best
