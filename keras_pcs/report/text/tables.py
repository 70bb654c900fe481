"""The tables of rows: their scores, their differences, and two for rare classes."""

from collections.abc import Iterable, Sequence

import numpy as np

from keras_pcs.report.compare.classes import Recalls
from keras_pcs.report.compare.figures import FiguresByRow
from keras_pcs.report.compare.intervals import Interval
from keras_pcs.report.compare.outcome import Judgement
from keras_pcs.report.compare.rows import Lineup
from keras_pcs.report.text.layout import ARROW, TextTable, shorten
from keras_pcs.report.text.names import class_label

_HEADINGS = {
    "error": "error %",
    "nll": "NLL",
    "brier": "Brier",
    "ece": "ECE %",
    "classwise_ece": "classwise ECE %",
}
_PERCENTAGES = ("error", "ece", "classwise_ece")
_MAX_CLASSES = 12


def figures_table(figures: FiguresByRow, result: int, objective_name: str) -> TextTable:
    """Returns the main scores before and after calibration, and any other objective."""
    columns = [_before_and_after(figures, key) for key in ("error", "nll", "brier", "ece")]
    if objective_name != "NLL":
        columns.append((objective_name, [number(row["objective"]) for row in figures.values()]))
    caption = f"Uncalibrated{ARROW}calibrated. NLL is log loss. Lower is better; * is the result."
    return TextTable(caption, list(figures), columns, result)


def differences_table(judgement: Judgement, lineup: Lineup, widened: bool) -> TextTable:
    """Returns the differences from the first row."""
    headings = {key: _HEADINGS[key] for key in ("nll", "error", "ece")}
    if judgement.objective_name != "NLL":
        headings = {"objective": judgement.objective_name, **headings}
    columns = [
        (heading, [_interval(row[key], key) for row in judgement.differences.values()])
        for key, heading in headings.items()
    ]
    names, result = lineup.names, lineup.position
    caption = f'Difference from "{names[0]}", both calibrated, with paired 95% intervals.'
    if widened:
        caption += " Each is widened to allow for picking the best of several candidates."
    return TextTable(caption, names[1:], columns, result - 1 if result else None, is_drawn=True)


def ranking_table(figures: FiguresByRow, result: int, names: Sequence[str] | None) -> TextTable:
    """Returns AUROC, average precision and, for two classes, classwise ECE."""
    columns = [
        (heading, [number(row[key]) for row in figures.values()])
        for key, heading in (("auroc", "AUROC"), ("average_precision", "average precision"))
    ]
    if all("classwise_ece" in row for row in figures.values()):
        columns.append(_before_and_after(figures, "classwise_ece"))
        caption = (
            f"These are of {class_label(1, names)}. Classwise ECE is what other tools "
            "call binary ECE."
        )
    else:
        caption = "Each class against the rest after calibration, as a mean over classes present."
    return TextTable(caption, list(figures), columns, result)


def recall_table(found: Recalls, lineup: Lineup, names: Sequence[str] | None) -> TextTable:
    """Returns the recall of each class, or of the rarest if there are very many."""
    counts, recalls = found
    caption = f"Recall % by class (number of samples), uncalibrated{ARROW}calibrated."
    if np.array_equal(recalls[:, 0], recalls[:, 1], equal_nan=True):
        recalls = recalls[:, :1]
        caption = "Recall % by class (number of samples), which calibration did not change."

    shown = np.arange(len(counts))
    if len(counts) > _MAX_CLASSES:
        present = np.flatnonzero(counts)
        shown = present[np.argsort(counts[present], kind="stable")[:_MAX_CLASSES]]
        caption += (
            f" The {len(shown)} rarest are shown; {len(present):,} of the {len(counts):,} classes"
            " are present."
        )
    columns = [
        (f"{shorten(names[k], 32) if names else k} ({counts[k]:,})", _recall_cells(recalls[..., k]))
        for k in shown.tolist()
    ]
    columns.append(("mean", _recall_cells(np.nanmean(recalls, axis=-1))))
    return TextTable(caption, lineup.names, columns, lineup.position)


def _recall_cells(recalls: np.ndarray) -> list[str]:
    if np.isnan(recalls).all():
        return ["n/a"] * len(recalls)
    return join_cells([f"{100 * recall:.1f}" for recall in row] for row in recalls)


def _before_and_after(figures: FiguresByRow, key: str) -> tuple[str, list[str]]:
    return _HEADINGS[key], join_cells(
        [number(row[k], key in _PERCENTAGES) for k in (key, f"calibrated_{key}")]
        for row in figures.values()
    )


def join_cells(cells: Iterable[list[str]]) -> list[str]:
    """Joins each cell's numbers, padded so that the arrows of a column line up."""
    cells = list(cells)
    width = max(len(cell[-1]) for cell in cells)
    return [ARROW.join([*cell[:-1], cell[-1].rjust(width)]) for cell in cells]


def _interval(interval: Interval, key: str) -> str:
    estimate, low, high = (number(value, key in _PERCENTAGES, sign="+") for value in interval)
    return f"{estimate} [{low}, {high}]"


def number(value: float, percent: bool = False, sign: str = "") -> str:
    """Returns a figure as a cell shows it."""
    if np.isnan(value):
        return "n/a"
    return f"{100 * value:{sign}.2f}" if percent else f"{value:{sign}.4f}"
