"""The figures of each output, for several labels, for tokens or pixels, and for several outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_pcs.report.compare import classes, confusion
from keras_pcs.report.compare.decisions import Change
from keras_pcs.report.compare.figures import FiguresByRow
from keras_pcs.report.compare.rows import Lineup, Row
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

_OF_A_LABEL = ("predicted", "observed", "ece", "auroc", "nll", "baseline_nll")


class Breakdown(NamedTuple):
    """The result's figures for each label or class that occurs, as one array for each figure."""

    indices: np.ndarray
    columns: dict[str, np.ndarray]


class OutputFigures(NamedTuple):
    """The figures of one output.

    Attributes:
        number: Its position among the scored outputs.
        name: None unless there are several.
        multi_label: Whether `breakdown` is by label, and not by class.
        by_row: Each row's figures after calibration.
        breakdown: The result's.
    """

    number: int
    name: str | None
    multi_label: bool
    by_row: FiguresByRow
    breakdown: Breakdown

    @property
    def prefix(self) -> str:
        """What its keys start with, among those of other outputs."""
        return "" if self.name is None else f"{self.name}/"


def measure_outputs(lineup: Lineup, changes: Sequence[Change]) -> list[OutputFigures]:
    """Returns the figures of each output that has predictions."""
    whole, found = lineup.chosen.calibrated, []
    assert whole.origin
    several, baselines = whole.has_several_outputs, lineup.own.calibrated.by_output()
    figures = {row.name: _of_each_output(row, several) for row in lineup.rows}
    for number, (part, p) in enumerate(zip(whole.origin.parts, whole.by_output(), strict=True)):
        if not len(p):
            continue
        if part.multi_label:
            breakdown = _by_label(p, baselines[number], changes[number])
        else:
            breakdown = _by_class(p, baselines[number])
        name, by_row = part.name if several else None, {k: v[number] for k, v in figures.items()}
        found.append(OutputFigures(number, name, part.multi_label, by_row, breakdown))
    return found


def _of_each_output(row: Row, several: bool) -> dict[int, dict[str, float]]:
    found = {}
    for number, (raw, p) in enumerate(
        zip(row.raw.by_output(), row.calibrated.by_output(), strict=True)
    ):
        if not len(p):
            continue
        found[number] = {"nll": scores.nll(p), "ece": scores.ece(p)} if several else {}
        found[number] |= confusion.figures(p)
        if p.is_multi_label:
            found[number] |= {f"uncalibrated_{k}": v for k, v in confusion.f1_scores(raw).items()}
    return found


def _by_label(p: Predictions, baseline: Predictions, change: Change) -> Breakdown:
    labels, rivals = p.by_label(), baseline.by_label()
    present = np.flatnonzero(list(map(len, labels)))
    values = np.array([_of_a_label(labels[k], rivals[k]) for k in present])
    thresholds = np.full(len(labels), np.nan) if change.thresholds is None else change.thresholds
    columns = dict(zip(_OF_A_LABEL, values.T, strict=True)) | {"threshold": thresholds[present]}
    f1 = zip(("your_f1", "f1", "f1_at_threshold"), change.f1_scores()[:, present], strict=True)
    return Breakdown(present, columns | dict(f1))


def _of_a_label(p: Predictions, baseline: Predictions) -> list[float]:
    return [
        np.average(p.probabilities[:, 1], weights=p.weights),
        np.average(p.labels, weights=p.weights),
        scores.binary_ece(p),
        classes.ranking_scores(p)[0],
        scores.nll(p),
        scores.nll(baseline),
    ]


def _by_class(p: Predictions, baseline: Predictions) -> Breakdown:
    _, true, predicted = confusion.counts(p)
    present = np.flatnonzero((true + predicted) * p.scored_classes)
    columns = {
        "true": true / true.sum(),
        "predicted": predicted / true.sum(),
        "ece": confusion.class_eces(p),
        "baseline_ece": confusion.class_eces(baseline),
        "iou": confusion.overlaps(p)[1],
        "baseline_iou": confusion.overlaps(baseline)[1],
    }
    return Breakdown(present, {key: values[present] for key, values in columns.items()})
