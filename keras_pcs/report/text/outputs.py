"""The tables of each output, for several labels, for tokens or pixels, and for several outputs."""

from collections.abc import Sequence

import numpy as np

from keras_pcs.report.compare.figures import FiguresByRow
from keras_pcs.report.compare.outputs import Breakdown, OutputFigures
from keras_pcs.report.text.layout import TextTable
from keras_pcs.report.text.names import quoted
from keras_pcs.report.text.tables import join_cells, number
from keras_pcs.report.text.wordings import wording_of

_MOST_SHOWN = 100
_HEADINGS = {
    "nll": "NLL",
    "ece": "ECE %",
    "accuracy": "accuracy %",
    "micro_f1": "micro F1 %",
    "macro_f1": "macro F1 %",
    "mean_iou": "mean IoU %",
    "class_ece": "ECE by class %",
    "auroc": "AUROC",
    "average_precision": "average precision",
    "classwise_ece": "ECE by label %",
}


def output_tables(
    output: OutputFigures, result: int, names: Sequence[str] | None
) -> list[TextTable]:
    """Returns a table of all rows, and one of the result's labels or classes.

    `names` are those of this output's.
    """
    opening = "" if output.name is None else f"Output {quoted(output.name)}. "
    count = len(output.breakdown.indices)
    order = "from the worst calibrated down" + f" ({_MOST_SHOWN} of {count:,})" * (
        count > _MOST_SHOWN
    )
    wording = wording_of(output.part)
    of_result = opening + wording.of_result.format(order=order)
    return [
        _rows_table(opening + wording.of_rows, output.by_row, result),
        _breakdown_table(of_result, output.breakdown, wording.headings, names),
    ]


def breakdown_names(breakdown: Breakdown, names: Sequence[str] | None) -> list[str]:
    """Returns what a table calls each label or class."""
    return [names[k] if names else str(k) for k in breakdown.indices.tolist()]


def _rows_table(caption: str, by_row: FiguresByRow, result: int) -> TextTable:
    columns, first = [], next(iter(by_row.values()))
    for key, heading in _HEADINGS.items():
        if keys := [k for k in (f"uncalibrated_{key}", key) if k in first]:
            cells = ([_cell(row[k], heading) for k in keys] for row in by_row.values())
            columns.append((heading, join_cells(cells)))
    return TextTable(caption, list(by_row), columns, result)


def _breakdown_table(
    caption: str, breakdown: Breakdown, headings: dict[str, str], names: Sequence[str] | None
) -> TextTable:
    eces = np.nan_to_num(breakdown.columns["ece"], nan=-1)
    shown, every = np.argsort(-eces, kind="stable")[:_MOST_SHOWN], breakdown_names(breakdown, names)
    columns = [
        (heading, [_cell(value, heading) for value in breakdown.columns[key][shown]])
        for key, heading in headings.items()
    ]
    return TextTable(caption, [every[k] for k in shown], columns, None)


def _cell(value: float, heading: str) -> str:
    return number(value, percent=heading.endswith("%"))
