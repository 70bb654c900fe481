"""What a comparison adds for several labels, for tokens or pixels, and for several outputs."""

from collections.abc import Iterator, Sequence

import numpy as np

from keras_pcs.report.compare import classes, confusion
from keras_pcs.report.compare.rows import Row
from keras_pcs.report.text.decisions import Change
from keras_pcs.report.text.layout import ARROW, TextTable
from keras_pcs.report.text.names import quoted
from keras_pcs.report.text.tables import join_cells
from keras_pcs.scoring import scores
from keras_pcs.scoring.origins import Part
from keras_pcs.scoring.predictions import Predictions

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
_OF_A_LABEL = {
    "predicted": "predicted %",
    "observed": "observed %",
    "ece": "ECE %",
    "auroc": "AUROC",
    "nll": "NLL",
    "baseline_nll": "baseline's NLL",
    "threshold": "threshold",
    "your_f1": "your F1 %",
    "f1": "F1 at 0.5, %",
    "f1_at_threshold": "F1 at threshold, %",
}

ByName = dict[str, dict[str, float]]


def figures(row: Row) -> dict[str, float]:
    """Returns a row's further figures after calibration. Each of several outputs has a prefix."""
    found: dict[str, float] = {}
    p = row.calibrated
    for raw, own in zip(row.raw.by_output(), p.by_output(), strict=True):
        if not len(own):
            continue
        values = confusion.figures(own)
        if own.is_multi_label:
            values |= {f"uncalibrated_{k}": v for k, v in confusion.f1_scores(raw).items()}
        if p.has_several_outputs:
            values = {"nll": scores.nll(own), "ece": scores.ece(own), **values}
        found |= {_prefix(p, own) + key: value for key, value in values.items()}
    return found


def label_figures(baseline: Predictions, changes: Sequence[Change], p: Predictions) -> ByName:
    """Returns the figures of each label of each multi-label output. `p` is the result's row."""
    found: ByName = {}
    for own, rival, change in zip(p.by_output(), baseline.by_output(), changes, strict=True):
        if own.is_multi_label:
            found |= {_prefix(p, own) + name: row for name, row in _of_labels(own, rival, change)}
    return found


def sections(
    rows: Sequence[Row], by_row: ByName, result: int, changes: Sequence[Change]
) -> list[str | TextTable]:
    """Returns two tables for each output: one of all rows, and one of the result's parts."""
    p, tables = rows[result].calibrated, []
    baselines, several = rows[0].calibrated.by_output(), p.has_several_outputs
    for own, baseline, change in zip(p.by_output(), baselines, changes, strict=True):
        if not len(own):
            continue
        part, prefix = _part(own), _prefix(p, own)
        columns = []
        for key, heading in _HEADINGS.items():
            names = [
                prefix + k
                for k in (f"uncalibrated_{key}", key)
                if prefix + k in by_row[rows[0].name]
            ]
            cells = ([_cell(row[name], heading) for name in names] for row in by_row.values())
            columns += [(heading, join_cells(cells))] if names else []
        opening = f"Output {quoted(part.name)}. " * several
        caption = opening + (
            f"F1 is at a threshold of 0.5, uncalibrated{ARROW}calibrated, and the rest is after "
            "calibration. Every column but micro F1 is a mean over the labels."
            if part.multi_label
            else "After calibration. All but accuracy are means over classes, so that a common "
            "one cannot hide the others."
        )
        table = _labels_table if part.multi_label else _classes_table
        tables += [TextTable(caption, list(by_row), columns, result)]
        tables += [table(own, baseline, change, opening)]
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


def _of_labels(
    p: Predictions, baseline: Predictions, change: Change
) -> Iterator[tuple[str, dict[str, float]]]:
    f1 = change.f1_scores()
    for k, (own, rival) in enumerate(zip(p.by_label(), baseline.by_label(), strict=True)):
        if len(own):
            values = [
                np.average(own.probabilities[:, 1], weights=own.weights),
                np.average(own.labels, weights=own.weights),
                scores.binary_ece(own),
                classes.ranking_scores(own)[0],
                scores.nll(own),
                scores.nll(rival),
                np.nan if change.thresholds is None else change.thresholds[k],
                *f1[:, k],
            ]
            yield _name(k, change), dict(zip(_OF_A_LABEL, map(float, values), strict=True))


def _labels_table(p: Predictions, baseline: Predictions, change: Change, opening: str) -> TextTable:
    found = sorted(_of_labels(p, baseline, change), key=lambda pair: -pair[1]["ece"])
    shown = found[:_MOST_SHOWN]
    columns = {heading: [row[key] for _, row in shown] for key, heading in _OF_A_LABEL.items()}
    caption = (
        f"{opening}The result's labels, from the worst calibrated down{_cut(len(found))}. Your F1 "
        "is that of your model as it was, at 0.5."
    )
    return _table(caption, [name for name, _ in shown], columns)


def _name(index: int, change: Change) -> str:
    return change.names[index] if change.names else str(index)


def _classes_table(
    p: Predictions, baseline: Predictions, change: Change, opening: str
) -> TextTable:
    eces, (_, true, predicted) = confusion.class_eces(p), confusion.counts(p)
    present = np.flatnonzero((true + predicted) * p.scored_classes)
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
    return _table(
        caption, [_name(k, change) for k in shown], {h: v[shown] for h, v in columns.items()}
    )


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
