"""The decision curve: what acting above each threshold gains."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from keras_pcs.report.compare import tradeoffs
from keras_pcs.report.compare.tradeoffs import Line
from keras_pcs.report.plots.axes import GREY, axes_or_new, draw_lines, legend_of_lines
from keras_pcs.scoring.arrays import read_predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def net_benefit(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    sample_weight: Any = None,
    label: str = "model",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots what acting on class 1 gains at each threshold, which is a decision curve.

    The gain is the share of true positives, less that of false ones times the threshold's odds.
    The arguments are those of `risk_coverage`.

    Raises:
        ValueError: If there are more than two classes.
    """
    p = read_predictions(y_true, y_pred, from_logits, sample_weight)
    if p.num_classes != 2:
        raise ValueError(
            f"Net benefit needs two classes, and `y_pred` has {p.num_classes}. For class `k` "
            "against the rest, pass `labels == k` and `probabilities[:, k]`."
        )
    line, everyone = tradeoffs.net_benefit(p)
    ax = axes_or_new(ax, height=4.0)
    draw_net_benefit(ax, {label: line}, everyone)
    return ax


def draw_net_benefit(ax: "Axes", lines: Mapping[str, Line], everyone: Line) -> None:
    """Draws each model's net benefit, beside those of acting on all samples and on none."""
    draw_lines(ax, lines)
    # Further models may be drawn on the same Axes, and need these two only once.
    if "act on all" not in ax.get_legend_handles_labels()[1]:
        ax.plot(everyone.x, everyone.y, "--", color=GREY, linewidth=1, label="act on all")
        ax.axhline(0, linestyle=":", color=GREY, linewidth=1, label="act on none")
    top = 1.1 * max(max(line.y) for line in (*lines.values(), everyone))
    top = max(top, 0.001)
    ax.set(xlim=(0, 1), ylim=(-0.15 * top, top), xlabel="threshold", ylabel="net benefit")
    legend_of_lines(ax)
