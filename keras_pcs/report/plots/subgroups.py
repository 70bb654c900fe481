"""Each subgroup's mean prediction beside its observed rate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from keras_pcs.report.compare.subgroups import Subgroup
from keras_pcs.report.plots.axes import AS_TEXT, BLUE, ORANGE, legend_above
from keras_pcs.report.text.layout import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def subgroups_height(count: int) -> float:
    """Returns the height in inches at which the subgroups' names do not overlap."""
    return 1.3 + 0.22 * count


def draw_subgroups(ax: "Axes", subgroups: Sequence[Subgroup[str]]) -> None:
    """Draws each subgroup's mean prediction beside its observed rate and that rate's interval."""
    from matplotlib.ticker import PercentFormatter

    places = range(len(subgroups))
    observed, low, high = zip(*(s.observed for s in subgroups), strict=True)
    ax.hlines(places, low, high, color=BLUE, alpha=0.5)
    ax.plot(observed, places, "o", color=BLUE, markersize=4, label="observed")
    stated = [s.predicted for s in subgroups]
    ax.plot(stated, places, "x", color=ORANGE, markeredgewidth=1.5, label="predicted")
    names = ["! " * bool(s.faults) + shorten(s.name, 20) for s in subgroups]
    ax.set_yticks(places, names, size="small", **AS_TEXT)
    for label, subgroup in zip(ax.get_yticklabels(), subgroups, strict=True):
        label.set_fontweight("bold" if subgroup.faults else "normal")
    ax.set_ylim(len(subgroups) - 0.5, -0.5)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.3)
    legend_above(ax, columns=2)
