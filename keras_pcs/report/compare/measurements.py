"""All that a comparison measures. The kind of output decides here which figures there are."""

from dataclasses import dataclass

from keras_pcs.report.compare import (
    calibration_tests,
    classes,
    decisions,
    rivals,
    subgroups,
    tradeoffs,
)
from keras_pcs.report.compare.calibration_tests import Assessment, Fault
from keras_pcs.report.compare.figures import FiguresByRow, row_figures
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.outcome import Judgement, judge
from keras_pcs.report.compare.outputs import OutputFigures, measure_outputs
from keras_pcs.report.compare.reliability import Curve, noise_floor, reliability_curve
from keras_pcs.report.compare.rows import Lineup, NamedScore
from keras_pcs.report.compare.subgroups import Subgroup
from keras_pcs.report.compare.tradeoffs import Line
from keras_pcs.scoring import scores


@dataclass(frozen=True)
class Measurements:
    """A comparison before it is put into words. What does not apply is None or empty.

    Attributes:
        lineup: What was compared.
        data: On what.
        figures: Each row's scores.
        judgement: Their differences, and the outcome.
        recalls: With two classes or rare ones.
        outputs: With several labels, tokens, pixels or outputs.
        changes: In the decisions of each output.
        assessment: Of the result's calibration.
        noise_floor: The mean and 95% range of the ECE that chance would give the result.
        subgroups: If the user named any.
        curves: Of the first row before and after calibration, and of the result.
        abstaining: The risk-coverage curves of the baseline and the result.
        benefits: With two classes, their net benefit and that of acting on every sample.
        rivals: The models that the user set against the result.
    """

    lineup: Lineup
    data: JudgingData
    figures: FiguresByRow
    judgement: Judgement
    recalls: classes.Recalls | None
    outputs: list[OutputFigures]
    changes: list[decisions.Change]
    assessment: Assessment
    noise_floor: tuple[float, float, float]
    subgroups: list[Subgroup[Fault]] | None
    curves: tuple[Curve, Curve, Curve]
    abstaining: tuple[Line, Line]
    benefits: tuple[Line, Line, Line] | None
    rivals: list[rivals.Rival]

    @property
    def in_time(self) -> bool:
        """Whether the subgroups are periods, in order."""
        return bool(self.subgroups and self.data.by and self.data.by.in_time)


def measure(lineup: Lineup, objective: NamedScore, data: JudgingData, seed: int) -> Measurements:
    """Scores the rows, judges the result against the first of them, and tests its calibration."""
    raw, baseline, result = lineup.own.raw, lineup.own.calibrated, lineup.chosen.calibrated
    by_output = not raw.is_plain
    by_class = not by_output and classes.needs_class_figures(raw)
    by_threshold = calibration_tests.main_subject(raw).kind == "class"

    changes = decisions.changes(lineup)
    outputs = measure_outputs(lineup, changes) if by_output else []
    figures = {
        row.name: _prefixed(outputs, row.name) | row_figures(row, objective, by_class)
        for row in lineup.rows
    }
    floor, ece = noise_floor(result, seed), scores.ece(result)
    judgement = judge(lineup, objective, data, figures, seed)
    others = {row.name: row.calibrated for row in lineup.rows if row.name in lineup.rivals}
    return Measurements(
        lineup,
        data,
        figures,
        judgement,
        recalls=classes.recalls_by_row(lineup.rows) if by_class else None,
        outputs=outputs,
        changes=changes,
        assessment=calibration_tests.assess(result, unexplained=ece * (ece > floor[2])),
        noise_floor=floor,
        subgroups=subgroups.measure(result, baseline, data.by, seed, others) if data.by else None,
        curves=(reliability_curve(raw), reliability_curve(baseline), reliability_curve(result)),
        abstaining=(tradeoffs.risk_coverage(baseline), tradeoffs.risk_coverage(result)),
        benefits=(
            (tradeoffs.net_benefit(baseline)[0], *tradeoffs.net_benefit(result))
            if by_threshold
            else None
        ),
        rivals=rivals.measure(lineup, judgement),
    )


def _prefixed(outputs: list[OutputFigures], row: str) -> dict[str, float]:
    return {
        output.prefix + key: value
        for output in outputs
        for key, value in output.by_row[row].items()
    }
