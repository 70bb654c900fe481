"""Whether the result is better than the baseline, and whether another row beats it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from keras_pcs.report.compare.figures import FiguresByRow
from keras_pcs.report.compare.intervals import Bootstrap, Interval
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.rows import Lineup, NamedScore, Row

Outcome = Literal["better", "worse", "same", "undecided"]

# A change smaller than this share of the first row's objective is taken to be none.
MARGIN = 0.01
NOTHING = 0.0005  # A smaller share rounds to none, and is no reason to change a model.


@dataclass(frozen=True)
class Judgement:
    """How the rows stand against the baseline and against the result.

    Attributes:
        result: The name of the result's row.
        differences: For each row but the first, its scores minus the first row's.
        better_rows: The names of the rows, other than the first, that clearly beat the result.
        objective_name: "NLL" for the calibrated NLL, and for no other objective.
        baseline_score: The objective of the first row.
        independent: Whether the samples can support a claim.
        shown_only: The names of the rows that could not be the result.
        result_score: The objective of the result.
        over_free: The best free row and the result's objective minus its, if that row beats the
            first and is not the result.
        rivals: The objective of each of the lineup's rivals, minus the result's.
    """

    result: str
    differences: Mapping[str, Mapping[str, Interval]]
    better_rows: list[str]
    objective_name: str
    baseline_score: float
    independent: bool
    shown_only: Collection[str] = ()
    result_score: float = math.nan
    over_free: tuple[str, Interval] | None = None
    rivals: Mapping[str, Interval] = field(default_factory=dict)

    @property
    def changes(self) -> dict[str, Interval]:
        """The `differences` in the objective, of the rows that could be the result."""
        rows = self.differences.items()
        return {name: row["objective"] for name, row in rows if name not in self.shown_only}

    @property
    def change(self) -> Interval | None:
        """The result's difference in the objective, or None if it is the baseline itself."""
        return self.changes.get(self.result)

    @property
    def outcome(self) -> Outcome:
        """The verdict in one word."""
        margin = MARGIN * abs(self.baseline_score)
        if self.change is not None:
            return self._outcome_of(self.change, margin)
        no_gain = all(other.low >= -margin for other in self.changes.values())
        return "same" if no_gain and self.independent else "undecided"

    def outcome_of_rival(self, name: str) -> Outcome:
        """Returns how a rival stands against the result, on samples that did not make that."""
        margin = MARGIN * abs(self.result_score)
        return self._outcome_of(self.rivals[name], margin) if self.independent else "undecided"

    def _outcome_of(self, change: Interval, margin: float) -> Outcome:
        if change.low > 0:
            return "worse"
        if not self.independent:
            return "undecided"
        if change.high < 0:
            return "better"
        return "same" if -margin <= change.low and change.high <= margin else "undecided"


def judge(
    lineup: Lineup, objective: NamedScore, data: JudgingData, figures: FiguresByRow, seed: int
) -> Judgement:
    """Resamples the rows, and sets each against the baseline and against the result."""
    rows, name = lineup.rows, _objective_name(objective, figures)
    bootstrap = Bootstrap(rows, None if name == "NLL" else objective, seed)

    def choices(row: Row) -> int:
        # A weighted Bonferroni bound: the rows share the 5%, and a row's candidates share its part.
        return (len(rows) - 1) * row.tried if data.chosen_here else 1

    def against(reference: int) -> dict[str, dict[str, Interval]]:
        return {
            row.name: bootstrap.differences(index, reference, choices(row))
            for index, row in enumerate(rows)
            if index not in (0, reference)
        }

    def between(one: str, other: str, choices: int) -> Interval:
        index, reference = map(lineup.names.index, (one, other))
        return bootstrap.differences(index, reference, choices)["objective"]

    def score(name: str) -> float:
        return figures[name]["objective"]

    from_own, better, shown = against(0), [], [row.name for row in rows if not row.eligible]
    if data.independent:
        from_result = against(lineup.position) if lineup.position else from_own
        better = [other for other, row in from_result.items() if row["objective"].high < 0]
        better = [other for other in better if other not in shown]
    own, result, over_free = lineup.own.name, lineup.result, None
    free = min([own, *(row.name for row in rows if row.is_free)], key=score)
    if free != result and score(own) - score(free) > NOTHING * abs(score(own)):
        over_free = free, between(result, free, choices(lineup.chosen))
    return Judgement(
        result,
        from_own,
        better,
        name,
        score(own),
        data.independent,
        shown,
        score(result),
        over_free,
        {rival: between(rival, result, len(lineup.rivals)) for rival in lineup.rivals},
    )


def _objective_name(objective: NamedScore, figures: FiguresByRow) -> str:
    # The name alone could also stand for the NLL before calibration.
    is_nll = all(math.isclose(row["objective"], row["calibrated_nll"]) for row in figures.values())
    return "objective" if objective.name == "NLL" and not is_nll else objective.name
