"""A search's result beside its baselines, on one set of samples."""

import dataclasses
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

from keras_pcs.report.compare import units
from keras_pcs.report.compare.intervals import Interval
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.measurements import Measurements, measure
from keras_pcs.report.compare.pixel_examples import Picture
from keras_pcs.report.compare.rows import Lineup, NamedScore
from keras_pcs.report.findings import Findings, RivalFindings, RowFindings, strict_json
from keras_pcs.report.flat_metrics import flat_metrics
from keras_pcs.report.page.render import render_summary, save_page
from keras_pcs.report.text import layout, subgroups, summary, unmeasured
from keras_pcs.report.text.advice import advise
from keras_pcs.report.text.calibration import describe_fault
from keras_pcs.report.text.closing import verdict
from keras_pcs.report.text.names import names_by_output
from keras_pcs.report.text.opening import baseline_of
from keras_pcs.report.text.outputs import breakdown_names
from keras_pcs.storage.files import PathLike

_PLAIN_KEYS = (
    *("verdict", "outcome", "result", "baseline", "faults"),
    *("num_samples", "num_units", "num_classes", "class_names"),
)


class Comparison:
    """A search's result beside its baselines. Print it, or show it in a notebook.

    Attributes:
        verdict: The summary's last sentence, for people. A program should read `outcome`.
        outcome: `"better"`, `"worse"`, `"same"` if a change of more than 1% is ruled out, or
            `"undecided"` if these samples cannot tell.
        models: The same word for each of the `models` that were set against the result. It is
            `"better"` for one that clearly beats the result.
        rows: Each row's figures, by the row's name. `error`, `nll`, `brier` and `ece` are before
            calibration, `calibrated_error` and so on after it, and `objective` is the search's
            score. Two classes or rare ones add `auroc` and `average_precision`; two classes also
            `classwise_ece` and `calibrated_classwise_ece`. Errors are fractions. Several labels add
            `micro_f1`, `macro_f1`, `auroc` and `average_precision`, and tokens or pixels
            `accuracy`, `macro_f1`, `mean_iou` and `class_ece`, all after calibration; several
            labels also `uncalibrated_micro_f1` and `uncalibrated_macro_f1`. Each of several outputs
            has these under `"<name>/"`, with its own `nll` and `ece`.
    """

    def __init__(self, findings: Findings) -> None:
        self.verdict = findings.verdict
        self.outcome = findings.outcome
        self.models = {rival.name: rival.outcome for rival in findings.rivals}
        self.rows = {
            row.name: {key: float(value) for key, value in row.figures.items()}
            for row in findings.rows
        }
        self._findings = findings

    def to_dict(self) -> dict[str, Any]:
        """Returns the figures, intervals, counts and verdict as strict JSON.

        A number that is undefined or unbounded is `None`.
        """
        fields = {key: getattr(self._findings, key) for key in _PLAIN_KEYS}
        fields["subgroups"] = {
            subgroup.name: {
                key: Interval(*value)._asdict() if isinstance(value, tuple) else value
                for key, value in vars(subgroup).items()
                if key != "name"
            }
            for subgroup in self._findings.subgroups
        }
        fields["labels"] = {
            label.name: {key: float(value) for key, value in label.figures.items()}
            for label in self._findings.labels
        }
        fields["models"] = {
            rival.name: {
                "outcome": rival.outcome,
                "objective": Interval(*map(float, rival.change))._asdict(),
                "faults": rival.faults,
            }
            for rival in self._findings.rivals
        }
        differences = {
            row.name: {
                key: Interval(*map(float, ends))._asdict() for key, ends in row.differences.items()
            }
            for row in self._findings.rows[1:]
        }
        return strict_json(fields | {"rows": self.rows, "differences": differences}, lambda _: None)

    def to_metrics(self, prefix: str = "") -> dict[str, float]:
        """Returns the figures of the model that you ship, as MLflow and Weights & Biases take them.

        `nll`, `error`, `brier` and `ece` are after calibration. `gain` is the share by which the
        objective is below that of calibration alone, from `gain_low` to `gain_high`. A figure that
        is undefined is left out.

        Args:
            prefix: Comes before each name, such as `"test_"`.
        """
        return flat_metrics(self._findings, prefix)

    def save_report(self, path: PathLike, *, title: str | None = None, examples: int = 0) -> None:
        """Writes one self-contained HTML page, for a reader who has not read the manual.

        Args:
            path: The file.
            title: Its heading, such as what the model predicts and on which data.
            examples: How many of your images it may show, of a model that labels pixels. At most
                three are kept for that.
        """
        save_page(path, for_page(self, title, examples)._findings)

    def __repr__(self) -> str:
        return layout.as_text([*self._findings.sections, self.verdict], self._findings.answer)

    def _repr_html_(self) -> str:
        return render_summary(self._findings)


def findings_of(comparison: Comparison) -> Findings:
    """Returns all that a comparison keeps."""
    return comparison._findings


def with_facts(comparison: Comparison, facts: Sequence[tuple[str, str]]) -> Comparison:
    """Returns the same comparison with these headings and texts on its page."""
    return Comparison(dataclasses.replace(comparison._findings, facts=list(facts)))


def with_unmeasured_result(
    comparison: Comparison, result: str, notes: Sequence[layout.Section]
) -> Comparison:
    """Returns what still holds of a comparison when the user gets a network that is not in it."""
    findings = comparison._findings
    changed = dataclasses.replace(
        findings,
        answer=unmeasured.answer(result),
        recommendation=unmeasured.RECOMMENDATION,
        verdict=unmeasured.verdict(),
        outcome="undecided",
        result=result,
        sections=[*unmeasured.without_result(findings.sections, findings.result), *notes],
        faults=[],
        pictures=[],
        labels=[],
        is_measured=False,
    )
    return Comparison(changed)


def for_page(comparison: Comparison, title: str | None, examples: int) -> Comparison:
    """Returns the same comparison with a title, and no more than so many of the user's images."""
    if not isinstance(title, str | None):
        raise TypeError(f"`title` must be a string. Received: {title!r}.")
    if not isinstance(examples, numbers.Integral) or examples < 0:
        raise ValueError(f"`examples` must be an integer, 0 or more. Received: {examples!r}.")
    findings = comparison._findings
    pictures, title = findings.pictures[:examples], title or findings.title
    return Comparison(dataclasses.replace(findings, pictures=pictures, title=title))


def to_state(comparison: Comparison) -> dict[str, Any]:
    """Returns strict JSON from which `from_state` makes the same comparison."""
    return strict_json(comparison._findings, str)


def from_state(state: dict[str, Any]) -> Comparison:
    """Reads what `to_state` returned, trusting nothing in it.

    Raises:
        ValueError: If it is malformed.
    """
    import msgspec  # Not at the top, so that `import keras_pcs` does not wait for it.

    try:
        return Comparison(msgspec.convert(state, Findings))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise ValueError(f"The saved comparison is damaged ({str(error)[:200]!r}).") from None


def compare_rows(
    lineup: Lineup,
    objective: NamedScore,
    data: JudgingData,
    *,
    remarks: Sequence[str] = (),
    notes: Sequence[layout.Section] = (),
    pictures: Sequence[Picture] = (),
    seed: int = 0,
) -> Comparison:
    """Measures the rows, puts that into words, and keeps what the summary and the page need.

    Args:
        lineup: The rows, and which is the result.
        objective: The search's score.
        data: What is known of the samples.
        remarks: Further lines for the summary's opening.
        notes: Sentences or tables to print before the verdict.
        pictures: For the page.
        seed: Fixes the resamples and the simulation.
    """
    measured = measure(lineup, objective, data, seed)
    judgement, p, names = measured.judgement, lineup.own.raw, data.class_names
    advice = advise(measured)
    findings = Findings(
        answer=summary.answer(measured, remarks, advice.step),
        verdict=verdict(judgement, baseline_of(lineup), data.name),
        outcome=judgement.outcome,
        result=lineup.result,
        baseline=lineup.baseline,
        num_samples=p.num_samples,
        num_units=units.count(p),
        num_classes=sum(part.width for part in p.parts),
        class_names=names,
        rows=[
            RowFindings(name, {**figures}, {**judgement.differences.get(name, {})})
            for name, figures in measured.figures.items()
        ],
        sections=[*summary.sections(measured), *notes],
        curves=measured.curves,
        faults=[describe_fault(fault, names) for fault in measured.assessment.faults],
        subgroups=[subgroups.in_words(subgroup, names) for subgroup in measured.subgroups or ()],
        abstaining=measured.abstaining,
        benefits=measured.benefits,
        facts=[],
        multi_label=p.is_multi_label,
        pictures=list(pictures),
        labels=[
            RowFindings(name, figures, {}) for name, figures in dict(_labels(measured)).items()
        ],
        recommendation=advice.recommendation,
        in_time=measured.in_time,
        rivals=[
            RivalFindings(name, outcome, change, [describe_fault(f, names) for f in found.faults])
            for name, change, outcome, found, _ in measured.rivals
        ],
    )
    return Comparison(findings)


def _labels(measured: Measurements) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the name and the figures of each label of each multi-label output."""
    names = names_by_output(measured.lineup.own.raw, measured.data.class_names)
    for output in measured.outputs:
        own = breakdown_names(output.breakdown, names[output.number])
        for name, figures in zip(own, output.exported, strict=False):
            yield output.prefix + name, figures
