"""A search's result beside its baselines, on one set of samples."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_pcs.report import page
from keras_pcs.report.compare import calibration_tests, classes, parts, subgroups, tradeoffs, units
from keras_pcs.report.compare.findings import Findings, RowFindings, strict_json
from keras_pcs.report.compare.intervals import Bootstrap, Interval
from keras_pcs.report.compare.outcome import judge
from keras_pcs.report.compare.reliability import noise_floor, reliability_curve
from keras_pcs.report.compare.rows import Row, RowScore
from keras_pcs.report.pictures import Picture
from keras_pcs.report.text import decisions, layout, opening, sentences, tables
from keras_pcs.scoring import scores
from keras_pcs.storage.files import PathLike

_PLAIN_KEYS = (
    *("verdict", "outcome", "result", "baseline", "faults"),
    *("num_samples", "num_units", "num_classes", "class_names"),
)


class Comparison:
    """A search's result beside its baselines. Print it, or show it in a notebook.

    Attributes:
        verdict: The summary's last sentence. It holds the words "is better than" only if the
            result's gain over the user's own, calibrated model is clear.
        outcome: `"better"`, `"worse"`, `"same"` if a change of more than 1% is ruled out, or
            `"undecided"` if these samples cannot tell.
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
        differences = {
            row.name: {
                key: Interval(*map(float, ends))._asdict() for key, ends in row.differences.items()
            }
            for row in self._findings.rows[1:]
        }
        return strict_json(fields | {"rows": self.rows, "differences": differences}, lambda _: None)

    def save_report(self, path: PathLike, *, examples: int = 0) -> None:
        """Writes the summary and its plots as one self-contained HTML page.

        Args:
            path: The file.
            examples: How many of your images it may show, of a model that labels pixels. At most
                three are kept for that.
        """
        page.save_page(path, with_examples(self, examples))

    def __repr__(self) -> str:
        return layout.as_text([*self._findings.sections, self.verdict], self._findings.answer)

    def _repr_html_(self) -> str:
        return layout.as_html("fragment", findings=self._findings, plots=[])


def with_facts(comparison: Comparison, facts: Sequence[tuple[str, str]]) -> Comparison:
    """Returns the same comparison with these headings and texts on its page."""
    return Comparison(dataclasses.replace(comparison._findings, facts=list(facts)))


def with_examples(comparison: Comparison, examples: int) -> Comparison:
    """Returns the same comparison with no more than so many of the user's images."""
    if not isinstance(examples, numbers.Integral) or examples < 0:
        raise ValueError(f"`examples` must be an integer, 0 or more. Received: {examples!r}.")
    findings = comparison._findings
    return Comparison(dataclasses.replace(findings, pictures=findings.pictures[:examples]))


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
    rows: Sequence[Row],
    *,
    result: int,
    objective_name: str,
    objective: RowScore,
    data_name: str,
    independent: bool,
    calibration_name: str,
    chosen_here: bool = False,
    returned: Row | None = None,
    thresholds: Sequence[np.ndarray] | None = None,
    final: bool = False,
    class_names: list[str] | None = None,
    by: subgroups.Membership | None = None,
    notes: Sequence[str] = (),
    pictures: Sequence[Picture] = (),
    seed: int = 0,
) -> Comparison:
    """Scores the rows, and judges the result against the first of them.

    Args:
        rows: The user's own model, then any baselines and the search's winner. Names must differ.
        result: The index of the row that the user got back.
        objective_name: The objective's heading. The calibrated NLL is called "NLL".
        objective: The search's score, from predictions before and after calibration.
        data_name: What the samples are called, such as "the holdout".
        independent: Whether no row's prediction of a sample was fitted to that sample and, unless
            `chosen_here`, the samples played no part in choosing. If not, no gain is claimed.
        calibration_name: What the verdict calls the first row after calibration, such as
            "temperature scaling".
        chosen_here: Whether the result was picked among these rows on these samples. Each interval
            is then widened for the number of rows and its row's `tried`.
        returned: The result with the calibration that the user gets, if its row has another, such
            as a cross-fitted one. Its decisions are read from this.
        thresholds: The result's, for each output.
        final: Whether these are the user's test data, so that no other check is advised.
        class_names: What the classes are called.
        by: The subgroup of each sample.
        notes: Sentences to print before the verdict.
        pictures: For the page.
        seed: Fixes the resamples and the simulation.

    Raises:
        ValueError: If two rows have the same name.
    """
    names = [row.name for row in rows]
    if len(set(names)) < len(names):
        raise ValueError(f"The rows are named {names}. Give each a name of its own.")
    result = range(len(rows))[result]
    own, chosen = rows[0], rows[result]
    origin = None if own.raw.is_plain else own.raw.origin
    by_class = origin is None and classes.needs_class_figures(own.raw)
    further = {row.name: parts.figures(row) if origin else {} for row in rows}
    figures = {row.name: further[row.name] | _figures(row, objective, by_class) for row in rows}
    # The name alone could also stand for the NLL before calibration.
    is_nll = objective_name == "NLL" and all(
        math.isclose(row["objective"], row["calibrated_nll"]) for row in figures.values()
    )
    heading = None if is_nll else "objective" if objective_name == "NLL" else objective_name

    bootstrap = Bootstrap(rows, None if is_nll else objective, seed)
    others = range(1, len(rows))

    def differences(index: int, reference: int) -> dict[str, Interval]:
        # A weighted Bonferroni bound: the rows share the 5%, and a row's candidates share its part.
        choices = len(others) * rows[index].tried if chosen_here else 1
        return bootstrap.differences(index, reference, choices)

    from_own = {names[i]: differences(i, 0) for i in others}
    from_result = (
        {names[i]: differences(i, result) for i in others if i != result} if result else from_own
    )
    better = [
        name for name, row in from_result.items() if independent and row["objective"].high < 0
    ]
    baseline = figures[own.name]["objective"]
    outcome, verdict = judge(
        {name: row["objective"] for name, row in from_own.items()},
        chosen.name,
        better,
        baseline=baseline,
        objective_name=heading or "NLL",
        data_name=data_name,
        independent=independent,
        calibration_name=calibration_name,
    )

    sections: list[str | layout.TextTable] = [
        sentences.describe_data(own.raw, data_name, independent, chosen_here),
        tables.figures_table(figures, result, heading),
    ]
    if from_own:
        sections.append(
            tables.differences_table(names, list(from_own.values()), result, heading, chosen_here)
        )
    p, is_binary = chosen.calibrated, own.raw.logits.shape[1] == 2
    is_binary = is_binary and not (p.is_multi_label or p.has_several_outputs)
    if by_class:
        sections.append(tables.ranking_table(figures, result, is_binary, class_names))
        sections.append(tables.recall_table(rows, result, class_names))
    changes = decisions.changes(own.raw, (returned or chosen).calibrated, thresholds, class_names)
    if origin:
        sections += parts.sections(rows, further, result, changes)
    elif by_class or changes[0].share:
        sections.append(decisions.describe(changes[0]))
    floor, ece, groups = noise_floor(p, seed), scores.ece(p), []
    found = calibration_tests.assess(p, class_names, ece * (ece > floor[2]))
    sections.append(sentences.describe_calibration(p, found, class_names))
    sections.append(sentences.describe_noise_floor(p, floor, bool(found.faults)))
    if by is not None:
        groups = subgroups.measure(p, own.calibrated, by, class_names, seed)
        sections += subgroups.sections(groups, calibration_tests.main_event(p, class_names).subject)
    findings = Findings(
        [
            *opening.identify(chosen.name, own.name, calibration_name),
            opening.weigh(
                outcome, from_own.get(chosen.name), baseline, heading or "NLL", independent, better
            ),
            opening.rate(found, groups),
            *decisions.opening(changes),
            opening.advise(
                outcome,
                chosen.name,
                own.name,
                better,
                found,
                groups,
                final and independent,
                (figures[own.name]["nll"], figures[chosen.name]["calibrated_nll"]),
            ),
        ],
        verdict,
        outcome,
        chosen.name,
        calibration_name,
        num_samples=units.count_samples(own.raw),
        num_units=units.count(own.raw),
        num_classes=sum(part.width for part in origin.parts) if origin else p.logits.shape[1],
        class_names=class_names,
        rows=[RowFindings(n, {**figures[n]}, {**from_own.get(n, {})}) for n in names],
        sections=[*sections, *notes],
        curves=(
            reliability_curve(own.raw),
            reliability_curve(own.calibrated),
            reliability_curve(p),
        ),
        faults=found.faults,
        subgroups=groups,
        abstaining=(tradeoffs.risk_coverage(own.calibrated), tradeoffs.risk_coverage(p)),
        benefits=(
            (tradeoffs.net_benefit(own.calibrated)[0], *tradeoffs.net_benefit(p))
            if is_binary
            else None
        ),
        facts=[],
        multi_label=p.is_multi_label,
        pictures=list(pictures),
        labels=[
            RowFindings(name, {**row}, {})
            for name, row in parts.label_figures(own.calibrated, changes, p).items()
        ],
    )
    return Comparison(findings)


def _figures(row: Row, objective: RowScore, by_class: bool) -> dict[str, float]:
    measures = [scores.error, scores.nll, scores.brier, scores.ece]
    if row.raw.logits.shape[1] == 2 and row.raw.is_plain:
        measures.append(scores.classwise_ece)
    figures = {
        prefix + measure.__name__: measure(p)
        for prefix, p in (("", row.raw), ("calibrated_", row.calibrated))
        for measure in measures
    }
    figures["objective"] = float(objective(row.raw, row.calibrated))
    if by_class:
        figures["auroc"], figures["average_precision"] = classes.ranking_scores(row.calibrated)
    return figures
