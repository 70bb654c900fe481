"""Whether the result is better than the baseline, and whether another row beats it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from keras_pcs.report.compare.figures import FiguresByRow
from keras_pcs.report.compare.intervals import Bootstrap, Interval
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.rows import Lineup, NamedScore

Outcome = Literal["better", "worse", "same", "undecided"]

# A change smaller than this share of the first row's objective is taken to be none.
_MARGIN = 0.01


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
    """

    result: str
    differences: Mapping[str, Mapping[str, Interval]]
    better_rows: list[str]
    objective_name: str
    baseline_score: float
    independent: bool
    shown_only: Collection[str] = ()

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
        change, margin = self.change, _MARGIN * abs(self.baseline_score)
        if change is not None and change.low > 0:
            return "worse"
        if not self.independent:
            return "undecided"
        if change is None:
            no_gain = all(other.low >= -margin for other in self.changes.values())
            return "same" if no_gain else "undecided"
        if change.high < 0:
            return "better"
        return "same" if -margin <= change.low and change.high <= margin else "undecided"


def judge(
    lineup: Lineup, objective: NamedScore, data: JudgingData, figures: FiguresByRow, seed: int
) -> Judgement:
    """Resamples the rows, and sets each against the baseline and against the result."""
    rows, name = lineup.rows, _objective_name(objective, figures)
    bootstrap = Bootstrap(rows, None if name == "NLL" else objective, seed)

    def against(reference: int) -> dict[str, dict[str, Interval]]:
        # A weighted Bonferroni bound: the rows share the 5%, and a row's candidates share its part.
        return {
            row.name: bootstrap.differences(
                index, reference, (len(rows) - 1) * row.tried if data.chosen_here else 1
            )
            for index, row in enumerate(rows)
            if index not in (0, reference)
        }

    from_own, better, shown = against(0), [], [row.name for row in rows if not row.eligible]
    if data.independent:
        from_result = against(lineup.position) if lineup.position else from_own
        better = [other for other, row in from_result.items() if row["objective"].high < 0]
        better = [other for other in better if other not in shown]
    baseline_score = figures[lineup.own.name]["objective"]
    return Judgement(lineup.result, from_own, better, name, baseline_score, data.independent, shown)


def _objective_name(objective: NamedScore, figures: FiguresByRow) -> str:
    # The name alone could also stand for the NLL before calibration.
    is_nll = all(math.isclose(row["objective"], row["calibrated_nll"]) for row in figures.values())
    return "objective" if objective.name == "NLL" and not is_nll else objective.name
