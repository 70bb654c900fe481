"""A search's result beside its baselines, on one set of samples."""

import math
from collections.abc import Mapping, Sequence

from keras_pcs.calibration import scores
from keras_pcs.report import classes, layout, sentences, tables
from keras_pcs.report.intervals import Bootstrap
from keras_pcs.report.reliability import Curve, reliability_curve
from keras_pcs.report.rows import Objective, Row


class Comparison:
    """A search's result beside its baselines. Print it, or show it in a notebook.

    Attributes:
        verdict: The summary's last sentence. It holds the words "is better than" only if the
            result's gain over the user's own, calibrated model is clear.
        rows: Each row's figures, by the row's name. `error`, `nll`, `brier` and `ece` are before
            calibration, `calibrated_error` and so on after it, and `objective` is the search's
            score. Two classes or rare ones add `auroc` and `average_precision`; two classes also
            `classwise_ece` and `calibrated_classwise_ece`. Errors are fractions.
    """

    def __init__(
        self,
        verdict: str,
        rows: dict[str, dict[str, float]],
        sections: Sequence[str | layout.Table],
        curves: Mapping[str, Curve],
    ) -> None:
        self.verdict = verdict
        self.rows = rows
        # All that the page needs. The predictions can take gigabytes, and are not kept.
        self._sections = sections
        self._curves = curves

    def __repr__(self) -> str:
        return layout.as_text([*self._sections, self.verdict])

    def _repr_html_(self) -> str:
        return layout.enclose(self.verdict, layout.as_html(self._sections))


def compare_rows(
    rows: Sequence[Row],
    *,
    result: int,
    objective_name: str,
    objective: Objective,
    data_name: str,
    independent: bool,
    calibration_name: str,
    notes: Sequence[str] = (),
    seed: int = 0,
) -> Comparison:
    """Scores the rows, and judges the result against the first of them.

    Args:
        rows: The user's own model, then any baselines and the search's winner. Names must differ.
        result: The index of the row that the user got back.
        objective_name: The objective's heading. The calibrated NLL is called "NLL".
        objective: The search's score, from predictions before and after calibration.
        data_name: What the samples are called, such as "the holdout".
        independent: Whether the samples played no part in choosing the winner. If they did, no
            gain is claimed.
        calibration_name: What the verdict calls the first row after calibration, such as
            "temperature scaling".
        notes: Sentences to print before the verdict.
        seed: Fixes the resamples and the simulation.

    Raises:
        ValueError: If two rows have the same name.
    """
    names = [row.name for row in rows]
    if len(set(names)) < len(names):
        raise ValueError(f"The rows are named {names}. Give each a name of its own.")
    result = range(len(rows))[result]
    own, chosen = rows[0], rows[result]
    by_class = classes.needs_class_figures(own.raw)
    figures = {row.name: _figures(row, objective, by_class) for row in rows}
    # The name alone could also stand for the NLL before calibration.
    is_nll = objective_name == "NLL" and all(
        math.isclose(row["objective"], row["calibrated_nll"]) for row in figures.values()
    )
    heading = None if is_nll else "objective" if objective_name == "NLL" else objective_name

    bootstrap = Bootstrap(rows, None if is_nll else objective, seed)
    others = range(1, len(rows))
    from_own = {i: bootstrap.differences(i, 0) for i in others}
    from_result = (
        {i: bootstrap.differences(i, result) for i in others if i != result} if result else from_own
    )
    verdict = sentences.verdict(
        from_own[result]["objective"] if result else None,
        [names[i] for i, row in from_result.items() if independent and row["objective"].high < 0],
        data_name=data_name,
        independent=independent,
        calibration_name=calibration_name,
    )

    sections: list[str | layout.Table] = [
        sentences.describe_data(own.raw, data_name, independent),
        tables.figures_table(figures, result, heading),
    ]
    if from_own:
        sections.append(tables.differences_table(names, list(from_own.values()), result, heading))
    if by_class:
        sections.append(tables.ranking_table(figures, result, own.raw.logits.shape[1] == 2))
        sections.append(tables.recall_table(rows, result))
    if by_class or classes.changed_decisions(chosen):
        sections.append(sentences.describe_decisions(chosen))
    sections += [sentences.describe_noise_floor(chosen.calibrated, seed), *notes]
    curves = {
        "Before": reliability_curve(own.raw),
        "Before, calibrated": reliability_curve(own.calibrated),
        "Result": reliability_curve(chosen.calibrated),
    }
    return Comparison(verdict, figures, sections, curves)


def _figures(row: Row, objective: Objective, by_class: bool) -> dict[str, float]:
    measures = [scores.error, scores.nll, scores.brier, scores.ece]
    if row.raw.logits.shape[1] == 2:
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
