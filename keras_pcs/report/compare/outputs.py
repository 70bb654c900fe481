"""The figures of each output, for several labels, for tokens or pixels, and for several outputs."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_pcs.report.compare import classes, confusion
from keras_pcs.report.compare.decisions import Change
from keras_pcs.report.compare.figures import FiguresByRow
from keras_pcs.report.compare.rows import Lineup
from keras_pcs.scoring import scores
from keras_pcs.scoring.origins import Part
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
        part: What it holds.
        by_row: Each row's figures after calibration.
        breakdown: The result's.
        exported: What `to_dict` has of that, for each label or class in turn.
    """

    number: int
    name: str | None
    part: Part
    by_row: FiguresByRow
    breakdown: Breakdown
    exported: list[dict[str, float]]

    @property
    def prefix(self) -> str:
        """What its keys start with, among those of other outputs."""
        return "" if self.name is None else f"{self.name}/"


def measure_outputs(lineup: Lineup, changes: Sequence[Change]) -> list[OutputFigures]:
    """Returns the figures of each output that has predictions."""
    whole, found = lineup.chosen.calibrated, []
    names, baselines = whole.output_names, lineup.own.calibrated.by_output()
    results = {number: p for number, p in enumerate(whole.by_output()) if len(p)}
    by_row: dict[int, dict[str, dict[str, float]]] = {number: {} for number in results}
    for row in lineup.rows:
        raws, outputs = row.raw.by_output(), row.calibrated.by_output()
        for number, figures in by_row.items():
            figures[row.name] = _of_a_row(raws[number], outputs[number], names[number])
    for number, p in results.items():
        measures = measures_of(p)
        breakdown = measures.breakdown(p, baselines[number], changes[number])
        own = by_row[number], breakdown, measures.exported(breakdown)
        found.append(OutputFigures(number, names[number], whole.parts[number], *own))
    return found


def _of_a_row(raw: Predictions, p: Predictions, name: str | None) -> dict[str, float]:
    # Those of an only output are the row's own.
    found = {} if name is None else {"nll": scores.nll(p), "ece": scores.ece(p)}
    measures = measures_of(p)
    before = {f"uncalibrated_{key}": value for key, value in measures.raw_figures(raw).items()}
    return found | measures.figures(p) | before


class Measures(abc.ABC):
    """The figures that are usual for one kind of output."""

    @abc.abstractmethod
    def figures(self, p: Predictions) -> dict[str, float]:
        """Returns those of the whole output."""

    @abc.abstractmethod
    def raw_figures(self, p: Predictions) -> dict[str, float]:
        """Returns those of them that are also shown before calibration."""

    @abc.abstractmethod
    def breakdown(self, p: Predictions, baseline: Predictions, change: Change) -> Breakdown:
        """Returns those of each label or class."""

    @abc.abstractmethod
    def exported(self, breakdown: Breakdown) -> list[dict[str, float]]:
        """Returns what `to_dict` has of a breakdown."""


def measures_of(p: Predictions) -> Measures:
    """Returns the measures that suit one output."""
    return _OfLabels() if p.is_multi_label else _OfClasses()


class _OfClasses(Measures):
    def figures(self, p: Predictions) -> dict[str, float]:
        f1, iou = confusion.overlaps(p)
        return {
            "accuracy": 1 - scores.error(p),
            "macro_f1": confusion.mean(f1),
            "mean_iou": confusion.mean(iou),
            "class_ece": confusion.mean(confusion.class_eces(p)),
        }

    def raw_figures(self, p: Predictions) -> dict[str, float]:
        return {}

    def breakdown(self, p: Predictions, baseline: Predictions, change: Change) -> Breakdown:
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

    def exported(self, breakdown: Breakdown) -> list[dict[str, float]]:
        return []


class _OfLabels(Measures):
    def figures(self, p: Predictions) -> dict[str, float]:
        ranked = np.array([classes.ranking_scores(label) for label in p.by_label()])
        return {
            **confusion.f1_scores(p),
            "auroc": confusion.mean(ranked[:, 0]),
            "average_precision": confusion.mean(ranked[:, 1]),
            "classwise_ece": scores.classwise_ece(p),
        }

    def raw_figures(self, p: Predictions) -> dict[str, float]:
        return confusion.f1_scores(p)

    def breakdown(self, p: Predictions, baseline: Predictions, change: Change) -> Breakdown:
        labels, rivals = p.by_label(), baseline.by_label()
        present = np.flatnonzero(list(map(len, labels)))
        values = np.array([_of_a_label(labels[k], rivals[k]) for k in present])
        thresholds = np.full(p.width, np.nan) if change.thresholds is None else change.thresholds
        columns = dict(zip(_OF_A_LABEL, values.T, strict=True)) | {"threshold": thresholds[present]}
        f1 = zip(("your_f1", "f1", "f1_at_threshold"), change.f1_scores()[:, present], strict=True)
        return Breakdown(present, columns | dict(f1))

    def exported(self, breakdown: Breakdown) -> list[dict[str, float]]:
        columns, count = breakdown.columns, len(breakdown.indices)
        return [{key: float(x[k]) for key, x in columns.items()} for k in range(count)]


def _of_a_label(p: Predictions, baseline: Predictions) -> list[float]:
    return [
        np.average(p.probabilities[:, 1], weights=p.weights),
        np.average(p.labels, weights=p.weights),
        scores.binary_ece(p),
        classes.ranking_scores(p)[0],
        scores.nll(p),
        scores.nll(baseline),
    ]
