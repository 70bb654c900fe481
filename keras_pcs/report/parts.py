"""What a comparison adds for several labels, for tokens or pixels, and for several outputs."""

from collections.abc import Sequence

import numpy as np

from keras_pcs.report import classes, confusion
from keras_pcs.report.layout import TextTable
from keras_pcs.report.names import names_by_output, quoted
from keras_pcs.report.rows import Row
from keras_pcs.scoring import scores
from keras_pcs.scoring.origins import Part
from keras_pcs.scoring.predictions import Predictions

_MOST_SHOWN = 12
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


def figures(row: Row) -> dict[str, float]:
    """Returns a row's further figures after calibration. Each of several outputs has a prefix."""
    found: dict[str, float] = {}
    p = row.calibrated
    for own in filter(len, p.by_output()):
        values = confusion.figures(own)
        if p.has_several_outputs:
            values = {"nll": scores.nll(own), "ece": scores.ece(own), **values}
        found |= {_prefix(p, own) + key: value for key, value in values.items()}
    return found


def sections(
    rows: Sequence[Row], by_row: dict[str, dict[str, float]], result: int, names: list[str] | None
) -> list[str | TextTable]:
    """Returns two tables for each output: one of all rows, and one of the result's worst parts."""
    p, tables = rows[result].calibrated, []
    baselines, several = rows[0].calibrated.by_output(), p.has_several_outputs
    for own, baseline, labels in zip(
        p.by_output(), baselines, names_by_output(p, names), strict=True
    ):
        if not len(own):
            continue
        part, prefix = _part(own), _prefix(p, own)
        keys = [k for k in _HEADINGS if prefix + k in by_row[rows[0].name]]
        columns = [
            (_HEADINGS[key], [_cell(row[prefix + key], _HEADINGS[key]) for row in by_row.values()])
            for key in keys
        ]
        opening = f"Output {quoted(part.name)}. " * several
        caption = opening + (
            "After calibration. F1 is at a threshold of 0.5. "
            "Every column but micro F1 is a mean over the labels."
            if part.multi_label
            else "After calibration. All but accuracy are means over classes, so that a common "
            "one cannot hide the others."
        )
        table = _worst_labels if part.multi_label else _worst_classes
        tables += [TextTable(caption, list(by_row), columns, result)]
        tables += [table(own, baseline, labels or list(map(str, range(part.width))), opening)]
    return [*tables]


def describe(p: Predictions) -> str:
    """Says what a sample holds, and how it was scored."""
    assert p.origin
    parts = p.origin.parts
    if p.has_several_outputs:
        text = f"{len(parts)} outputs, which count equally"
    else:
        text = f"{parts[0].width:,} {'labels' if parts[0].multi_label else 'classes'}"
        text += " at each position" * parts[0].dense
    if any(part.thinned for part in parts):
        text += (
            f". The figures are estimates from {len(p):,} of their predictions, which were drawn "
            "with more of the rare classes and weighted to match"
        )
    return text


def _worst_labels(
    p: Predictions, baseline: Predictions, names: list[str], opening: str
) -> TextTable:
    pairs = [
        (n, q, b)
        for n, q, b in zip(names, p.by_label(), baseline.by_label(), strict=True)
        if len(q)
    ]
    pairs.sort(key=lambda pair: -scores.binary_ece(pair[1]))
    shown = pairs[:_MOST_SHOWN]
    columns = {
        "predicted %": [np.average(q.probabilities[:, 1], weights=q.weights) for _, q, _ in shown],
        "observed %": [np.average(q.labels, weights=q.weights) for _, q, _ in shown],
        "ECE %": [scores.binary_ece(q) for _, q, _ in shown],
        "AUROC": [classes.ranking_scores(q)[0] for _, q, _ in shown],
        "NLL": [scores.nll(q) for _, q, _ in shown],
        "baseline's NLL": [scores.nll(b) for _, _, b in shown],
    }
    caption = f"{opening}The result's labels, from the worst calibrated down{_cut(len(pairs))}."
    return _table(caption, [name for name, _, _ in shown], columns)


def _worst_classes(
    p: Predictions, baseline: Predictions, names: list[str], opening: str
) -> TextTable:
    eces, (_, true, predicted) = confusion.class_eces(p), confusion.counts(p)
    present = np.flatnonzero(true + predicted)
    shown = present[np.argsort(-np.nan_to_num(eces[present], nan=-1), kind="stable")][:_MOST_SHOWN]
    columns = {
        "true %": true / true.sum(),
        "predicted %": predicted / true.sum(),
        "ECE %": eces,
        "baseline's ECE %": confusion.class_eces(baseline),
        "IoU %": confusion.overlaps(p)[1],
        "baseline's IoU %": confusion.overlaps(baseline)[1],
    }
    caption = (
        f"{opening}The result's classes, from the worst calibrated down{_cut(len(present))}. A "
        "class's ECE is among whatever is predicted to be of it, and is noisy where that is little."
    )
    return _table(caption, [names[k] for k in shown], {h: v[shown] for h, v in columns.items()})


def _table(caption: str, names: list[str], columns: dict) -> TextTable:
    cells = [(head, [_cell(value, head) for value in values]) for head, values in columns.items()]
    return TextTable(caption, names, cells, None)


def _cut(count: int) -> str:
    return f" ({_MOST_SHOWN} of {count:,})" * (count > _MOST_SHOWN)


def _cell(value: float, heading: str) -> str:
    if np.isnan(value):
        return "n/a"
    return f"{100 * value:.2f}" if heading.endswith("%") else f"{value:.4f}"


def _part(p: Predictions) -> Part:
    assert p.origin
    return p.origin.parts[0]


def _prefix(whole: Predictions, own: Predictions) -> str:
    return f"{_part(own).name}/" * whole.has_several_outputs
