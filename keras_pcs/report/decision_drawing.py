"""Drawing what a user decides by: abstaining, thresholds and subgroups."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from keras_pcs.report.compare.subgroups import Subgroup
from keras_pcs.report.compare.tradeoffs import Line
from keras_pcs.report.drawing import AS_TEXT, BLUE, GREY, ORANGE
from keras_pcs.report.figures import legend_of
from keras_pcs.report.text.layout import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_risk_coverage(ax: "Axes", lines: Mapping[str, Line]) -> None:
    """Draws each model's error against the share of samples that it answers."""
    from matplotlib.ticker import PercentFormatter

    _draw_lines(ax, lines)
    ax.set(xlim=(0, 1), xlabel="share of samples answered", ylabel="error among them")
    ax.set_ylim(bottom=0, auto=None)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax)


def draw_net_benefit(ax: "Axes", lines: Mapping[str, Line], everyone: Line) -> None:
    """Draws each model's net benefit, beside those of acting on all samples and on none."""
    _draw_lines(ax, lines)
    # Further models may be drawn on the same Axes, and need these two only once.
    if "act on all" not in ax.get_legend_handles_labels()[1]:
        ax.plot(everyone.x, everyone.y, "--", color=GREY, linewidth=1, label="act on all")
        ax.axhline(0, linestyle=":", color=GREY, linewidth=1, label="act on none")
    top = 1.1 * max(max(line.y) for line in (*lines.values(), everyone))
    top = max(top, 0.001)
    ax.set(xlim=(0, 1), ylim=(-0.15 * top, top), xlabel="threshold", ylabel="net benefit")
    _legend(ax)


def _draw_lines(ax: "Axes", lines: Mapping[str, Line]) -> None:
    colours = (ORANGE, BLUE) if len(lines) == 2 else (None,)
    for (label, line), colour in zip(lines.items(), colours, strict=True):
        ax.plot(line.x, line.y, "o" if len(line.x) == 1 else "-", color=colour, label=label)
    ax.grid(alpha=0.3)


def _legend(ax: "Axes") -> None:
    lines = list(ax.get_lines())
    legend_of(ax, lines, [str(line.get_label()) for line in lines], ncols=1)


def subgroups_height(count: int) -> float:
    """Returns the height in inches at which the subgroups' names do not overlap."""
    return 1.3 + 0.22 * count


def draw_subgroups(ax: "Axes", subgroups: Sequence[Subgroup]) -> None:
    """Draws each subgroup's mean prediction beside its observed rate and that rate's interval."""
    from matplotlib.ticker import PercentFormatter

    rows = range(len(subgroups))
    observed, low, high = zip(*(s.observed for s in subgroups), strict=True)
    ax.hlines(rows, low, high, color=BLUE, alpha=0.5)
    ax.plot(observed, rows, "o", color=BLUE, markersize=4, label="observed")
    stated = [s.predicted for s in subgroups]
    ax.plot(stated, rows, "x", color=ORANGE, markeredgewidth=1.5, label="predicted")
    names = ["! " * bool(s.faults) + shorten(s.name, 20) for s in subgroups]
    ax.set_yticks(rows, names, size="small", **AS_TEXT)
    for label, subgroup in zip(ax.get_yticklabels(), subgroups, strict=True):
        label.set_fontweight("bold" if subgroup.faults else "normal")
    ax.set_ylim(len(subgroups) - 0.5, -0.5)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.3)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
