"""Plots of predictions and of searches. Each draws on an `ax`."""

from typing import TYPE_CHECKING

from keras_pcs.report.comparison import Comparison, findings_of
from keras_pcs.report.page.illustrations import rate_label
from keras_pcs.report.plots.axes import axes_or_new
from keras_pcs.report.plots.combination import combination
from keras_pcs.report.plots.error_against_ece import error_against_ece
from keras_pcs.report.plots.good_epochs import good_epochs
from keras_pcs.report.plots.net_benefit import net_benefit
from keras_pcs.report.plots.over_time import HEIGHT, draw_over_time
from keras_pcs.report.plots.reliability import reliability_diagram
from keras_pcs.report.plots.risk_coverage import risk_coverage
from keras_pcs.report.plots.search_progress import search_progress
from keras_pcs.report.plots.subgroups import draw_subgroups, subgroups_height

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "combination",
    "error_against_ece",
    "good_epochs",
    "net_benefit",
    "reliability_diagram",
    "risk_coverage",
    "search_progress",
    "subgroups",
]


# A `Comparison` draws its page with `report/plots/`, so the one plot that takes one is here.
def subgroups(comparison: Comparison, *, ax: "Axes | None" = None) -> "Axes":
    """Plots each subgroup's mean prediction beside its observed rate, with a 95% interval.

    Periods, such as months, are drawn as lines from left to right.

    Args:
        comparison: What `result.compare(data, by=...)` returned.
        ax: Where to draw.

    Raises:
        ValueError: If it has no subgroups.
    """
    if not (found := isinstance(comparison, Comparison) and findings_of(comparison).subgroups):
        raise ValueError(
            "There are no subgroups. Pass what `result.compare(data, by=...)` returns."
        )
    if (findings := findings_of(comparison)).in_time:
        draw_over_time(ax := axes_or_new(ax, height=HEIGHT), found, rate_label(findings))
    else:
        draw_subgroups(ax := axes_or_new(ax, height=subgroups_height(len(found))), found)
    return ax
