"""What the command line tells a suite."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.records import Case

REPORTED_SEEDS = (3, 4, 5)
_REHEARSED_TRIALS = 2


@dataclasses.dataclass(frozen=True)
class Options:
    """The settings of one command.

    Attributes:
        results: The file of the suite's records.
        runs: The folder that keeps trained runs.
        seeds: What replaces the suite's own seeds.
        rehearse: Whether to run at a tiny size, on simulated data and with no further package.
    """

    results: Path
    runs: Path
    seeds: Sequence[int] | None
    rehearse: bool

    @property
    def num_trials(self) -> int | None:
        """What a default search is given."""
        return _REHEARSED_TRIALS if self.rehearse else None

    @property
    def search_settings(self) -> dict[str, Any]:
        """What its constructor is given. On a toy, the blend would take half the time."""
        return {"blend": False} if self.rehearse else {}

    def grid(self, seeds: Sequence[int] = REPORTED_SEEDS, **fields: Iterable[Any]) -> list[Case]:
        """Returns a case for each combination of the fields' values, at each seed."""
        fields["seed"] = self.seeds or (seeds[:1] if self.rehearse else seeds)
        return [dict(zip(fields, v, strict=True)) for v in itertools.product(*fields.values())]
