"""The error of a model that may abstain."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from keras_pcs.report.compare import tradeoffs
from keras_pcs.report.compare.tradeoffs import Line
from keras_pcs.report.plots.axes import axes_or_new, draw_lines, legend_of_lines
from keras_pcs.scoring.arrays import read_predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def risk_coverage(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    sample_weight: Any = None,
    label: str = "model",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots the error of a model that answers only where it is most sure, against how often.

    The arguments are those of `reliability_diagram`. `label` names the line, so that several
    models can share one `ax`.
    """
    p = read_predictions(y_true, y_pred, from_logits, sample_weight)
    ax = axes_or_new(ax, height=4.0)
    draw_risk_coverage(ax, {label: tradeoffs.risk_coverage(p)})
    return ax


def draw_risk_coverage(ax: "Axes", lines: Mapping[str, Line]) -> None:
    """Draws each model's error against the share of samples that it answers."""
    from matplotlib.ticker import PercentFormatter

    draw_lines(ax, lines)
    ax.set(xlim=(0, 1), xlabel="share of samples answered", ylabel="error among them")
    ax.set_ylim(bottom=0, auto=None)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend_of_lines(ax)
