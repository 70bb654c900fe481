"""What a comparison holds, and its form in JSON.

Saved results contain that form, so the names and types of these fields, and of `TextTable`,
`Curve`, `Line`, `Subgroup` and `Picture`, are a file format.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from keras_pcs.report.compare.outcome import Outcome
from keras_pcs.report.compare.pixel_examples import Picture
from keras_pcs.report.compare.reliability import Curve
from keras_pcs.report.compare.subgroups import Subgroup
from keras_pcs.report.compare.tradeoffs import Line
from keras_pcs.report.text.layout import Section

# Strict JSON has no such numbers, so they are saved as text that `float` reads.
Number = float | Literal["nan", "inf", "-inf"]


@dataclass(frozen=True)
class RowFindings:
    """One row's figures, and its differences from the first row as estimate, low and high."""

    name: str
    figures: dict[str, Number]
    differences: dict[str, tuple[Number, Number, Number]]


@dataclass(frozen=True)
class RivalFindings:
    """A model that the user set against the result, and its objective minus the result's."""

    name: str
    outcome: Outcome
    change: tuple[Number, Number, Number]
    faults: list[str]


@dataclass(frozen=True)
class Findings:
    """All that the summary and the page need. The predictions can take gigabytes, and are not kept.

    Attributes:
        answer: The summary's opening lines.
        verdict: The summary's last sentence.
        outcome: The verdict in one word.
        result: The name of the result's row.
        baseline: What the first row is called after calibration.
        num_samples: The samples that have weight.
        num_units: The groups that have weight or, without groups, the samples.
        num_classes: The classes or labels, present or not, of all scored outputs.
        class_names: The user's, if any.
        rows: In the order of the tables. A list, because JSON's objects need not keep an order.
        sections: The summary's paragraphs and tables.
        curves: Of the first row before and after calibration, and of the result.
        faults: How the result is clearly miscalibrated.
        subgroups: Empty unless the user named some.
        abstaining: The risk-coverage curves of the baseline and the result.
        benefits: With two classes, their net benefit and that of acting on every sample.
        facts: Headings and texts that identify the model and the search.
        multi_label: Whether the curves are of several labels together.
        pictures: A few images, of a model that labels pixels. They are shown only on request.
        labels: The figures of each of several labels.
        is_measured: False if no sample could measure the result. It then has no row, and the curves
            are another's.
        recommendation: The page's headline. Without one, that is the verdict.
        title: The page's, if the user gave one.
        in_time: Whether the subgroups are periods, in order.
        rivals: Each also has a row.
    """

    answer: list[str]
    verdict: str
    outcome: Outcome
    result: str
    baseline: str
    num_samples: int
    num_units: int
    num_classes: int
    class_names: list[str] | None
    rows: list[RowFindings]
    sections: list[Section]
    curves: tuple[Curve, Curve, Curve]
    faults: list[str]
    subgroups: list[Subgroup[str]]
    abstaining: tuple[Line, Line]
    benefits: tuple[Line, Line, Line] | None
    facts: list[tuple[str, str]]
    multi_label: bool = False
    pictures: list[Picture] = dataclasses.field(default_factory=list)
    labels: list[RowFindings] = dataclasses.field(default_factory=list)
    is_measured: bool = True
    recommendation: str = ""
    title: str | None = None
    in_time: bool = False
    rivals: list[RivalFindings] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        names = {row.name for row in self.rows}
        if len(names) < len(self.rows) or (self.result in names) != self.is_measured:
            raise ValueError("Each row needs a name of its own, and `result` must be one of them")
        if not 0 < self.num_units <= self.num_samples or self.num_classes < 2:
            raise ValueError("The counts of samples, units and classes are impossible")
        if self.class_names is not None and len(self.class_names) != self.num_classes:
            raise ValueError("Each class needs one name")
        if not all("objective" in row.differences for row in self.rows[1:]) or not all(
            {"objective", "nll", "calibrated_nll"} <= row.figures.keys() for row in self.rows
        ):
            raise ValueError("A row lacks some of its figures")

    def row(self, name: str) -> RowFindings:
        """Returns the row of that name."""
        return next(row for row in self.rows if row.name == name)


def strict_json(value: Any, non_finite: Callable[[float], Any]) -> Any:
    """Returns a copy made of JSON's types, with what `non_finite` gives for NaN and infinity."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: strict_json(item, non_finite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item, non_finite) for item in value]
    return non_finite(value) if isinstance(value, float) and not math.isfinite(value) else value
