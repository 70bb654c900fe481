"""The reliability diagram."""

from typing import TYPE_CHECKING, Any

import numpy as np

from keras_pcs.report.compare.reliability import Curve, reliability_curve
from keras_pcs.report.plots.axes import AS_TEXT, BLUE, GREY, axes_or_new
from keras_pcs.scoring.arrays import read_predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def reliability_diagram(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    sample_weight: Any = None,
    num_bins: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots accuracy against confidence, with a 95% band. A calibrated model is on the diagonal.

    With two classes it plots the share of class 1 against the probability of class 1. A point's
    size shows its bin's share of the samples.

    Args:
        y_true: Labels, as for `metrics.expected_calibration_error`.
        y_pred: Outputs, likewise, with the classes last.
        from_logits: Whether `y_pred` holds logits and not probabilities.
        sample_weight: One weight for each sample or position. A weight of 0 leaves padding out.
        num_bins: A number of equal-width bins. By default, as many bins as the samples can fill.
        ax: Where to draw.

    Raises:
        ValueError: If the labels, predictions or weights are not those of a classifier.

    Examples:
        >>> reliability_diagram([0, 1, 1], [0.2, 0.7, 0.9]).get_ylabel()
        'share of class 1'
    """
    p = read_predictions(y_true, y_pred, from_logits, sample_weight)
    curve = reliability_curve(p, num_bins)
    ax = axes_or_new(ax, height=4.8)
    draw_curve(ax, curve)
    return ax


def draw_curve(ax: "Axes", curve: Curve, positive: str = "class 1") -> None:
    """Draws a reliability curve and its band."""
    x = curve.predicted
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    # A line through bins of a few samples would draw the eye to noise, so they stand alone.
    firm = np.subtract(curve.high, curve.low) < 0.5
    ax.fill_between(x, curve.low, curve.high, where=firm.tolist(), color=BLUE, alpha=0.15, lw=0)
    ax.vlines(x, curve.low, curve.high, color=BLUE, alpha=0.3, linewidth=1)
    ax.plot(x, np.where(firm, curve.observed, np.nan), color=BLUE, linewidth=1.2)
    sizes = [6 + 160 * share for share in curve.shares]
    ax.scatter(x, curve.observed, s=sizes, color=BLUE, clip_on=False, zorder=3)
    # A rare class's probabilities would crowd into one corner.
    top = 1 if max(*x, *curve.high) > 0.6 else 1.1 * max(*x, *curve.high)
    ax.set(xlim=(0, top), ylim=(0, top), aspect="equal")
    ax.set_xlabel(f"probability of {positive}" if curve.is_binary else "confidence", **AS_TEXT)
    ax.set_ylabel(f"share of {positive}" if curve.is_binary else "accuracy", **AS_TEXT)
