"""Each row's scores, under the keys of `Comparison.rows`."""

from collections.abc import Mapping

from keras_pcs.report.compare import classes
from keras_pcs.report.compare.rows import Row, RowScore
from keras_pcs.scoring import scores

FiguresByRow = Mapping[str, Mapping[str, float]]


def row_figures(row: Row, objective: RowScore, by_class: bool) -> dict[str, float]:
    """Returns the scores that every row has and, if `by_class`, those for two or rare classes."""
    measures = [scores.error, scores.nll, scores.brier, scores.ece]
    if by_class and row.raw.num_classes == 2:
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
