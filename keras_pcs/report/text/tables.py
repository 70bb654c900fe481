"""The tables of a comparison: which figures they hold, and in what units."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from keras_pcs.report.compare import classes
from keras_pcs.report.compare.intervals import Interval
from keras_pcs.report.compare.rows import Row
from keras_pcs.report.text.layout import ARROW, TextTable, shorten
from keras_pcs.report.text.names import class_label

FiguresByRow = Mapping[str, Mapping[str, float]]

_HEADINGS = {
    "error": "error %",
    "nll": "NLL",
    "brier": "Brier",
    "ece": "ECE %",
    "classwise_ece": "classwise ECE %",
}
_PERCENTAGES = ("error", "ece", "classwise_ece")
_MAX_CLASSES = 12


def figures_table(figures: FiguresByRow, result: int, objective_name: str | None) -> TextTable:
    """Returns the main scores before and after calibration, and the objective if it is named."""
    columns = [_before_and_after(figures, key) for key in ("error", "nll", "brier", "ece")]
    if objective_name is not None:
        columns.append((objective_name, [_number(row["objective"]) for row in figures.values()]))
    caption = f"Uncalibrated{ARROW}calibrated. Lower is better, and * marks the result."
    return TextTable(caption, list(figures), columns, result)


def differences_table(
    names: Sequence[str],
    differences: Sequence[Mapping[str, Interval]],
    result: int,
    objective_name: str | None,
    widened: bool,
) -> TextTable:
    """Returns the differences from the first row. `differences` starts at the second."""
    headings = {key: _HEADINGS[key] for key in ("nll", "error", "ece")}
    if objective_name is not None:
        headings = {"objective": objective_name, **headings}
    columns = [
        (heading, [_interval(row[key], key) for row in differences])
        for key, heading in headings.items()
    ]
    caption = f'Difference from "{names[0]}", both calibrated, with paired 95% intervals.'
    if widened:
        caption += " Each is widened to allow for picking the best of several candidates."
    return TextTable(caption, names[1:], columns, result - 1 if result else None)


def ranking_table(
    figures: FiguresByRow, result: int, is_binary: bool, names: Sequence[str] | None
) -> TextTable:
    """Returns AUROC, average precision and, for two classes, classwise ECE."""
    columns = [
        (heading, [_number(row[key]) for row in figures.values()])
        for key, heading in (("auroc", "AUROC"), ("average_precision", "average precision"))
    ]
    if is_binary:
        columns.append(_before_and_after(figures, "classwise_ece"))
        caption = (
            f"These are of {class_label(1, names)}. Classwise ECE is what other tools "
            "call binary ECE."
        )
    else:
        caption = "Each class against the rest after calibration, as a mean over classes present."
    return TextTable(caption, list(figures), columns, result)


def recall_table(rows: Sequence[Row], result: int, names: Sequence[str] | None) -> TextTable:
    """Returns the recall of each class, or of the rarest if there are very many."""
    counts = classes.class_counts(rows[0].raw)
    recalls = np.array([[classes.recalls(p) for p in (r.raw, r.calibrated)] for r in rows])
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
    return TextTable(caption, [row.name for row in rows], columns, result)


def _recall_cells(recalls: np.ndarray) -> list[str]:
    if np.isnan(recalls).all():
        return ["n/a"] * len(recalls)
    return join_cells([f"{100 * recall:.1f}" for recall in row] for row in recalls)


def _before_and_after(figures: FiguresByRow, key: str) -> tuple[str, list[str]]:
    return _HEADINGS[key], join_cells(
        [_number(row[key], key), _number(row[f"calibrated_{key}"], key)] for row in figures.values()
    )


def join_cells(cells: Iterable[list[str]]) -> list[str]:
    """Joins each cell's numbers, padded so that the arrows of a column line up."""
    cells = list(cells)
    width = max(len(cell[-1]) for cell in cells)
    return [ARROW.join([*cell[:-1], cell[-1].rjust(width)]) for cell in cells]


def _interval(interval: Interval, key: str) -> str:
    estimate, low, high = (_number(value, key, sign="+") for value in interval)
    return f"{estimate} [{low}, {high}]"


def _number(value: float, key: str = "", sign: str = "") -> str:
    if np.isnan(value):
        return "n/a"
    return f"{100 * value:{sign}.2f}" if key in _PERCENTAGES else f"{value:{sign}.4f}"
