"""The paper's figure of each trial's error against its ECE."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from keras_pcs.report.plots.axes import MARKERS, axes_or_new, legend_of
from keras_pcs.report.plots.trials import comparable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def error_against_ece(
    trials: Sequence[Any] | Mapping[str, Sequence[Any]], *, ax: "Axes | None" = None
) -> "Axes":
    """Plots each trial's uncalibrated error against its ECE. The best are at the lower left.

    Args:
        trials: A search's `trials`, or `{label: trials}` to compare searches, such as one for each
            way of sampling. Where some of a search's trials were screened, only those are drawn.
        ax: Where to draw.

    Raises:
        ValueError: If a search has no trial that succeeded.
    """
    if isinstance(trials, Mapping) and trials:
        groups = {str(k): comparable(v, f"`trials[{k!r}]`") for k, v in trials.items()}
    else:
        groups = {"": comparable(list(trials), "`trials`")}
    ax = axes_or_new(ax, height=4.8)
    _draw(ax, groups)
    return ax


def _draw(ax: "Axes", groups: Mapping[str, Sequence[Any]]) -> None:
    """Draws a point for each trial, with a colour and a marker for each group."""
    handles = [
        ax.scatter([100 * t.ece for t in trials], [100 * t.error for t in trials], 22, marker=mark)
        for trials, mark in zip(groups.values(), itertools.cycle(MARKERS))
    ]
    ax.set(xlabel="ECE %", ylabel="error %")
    ax.grid(alpha=0.3)
    ax.set_axisbelow(True)
    if any(groups):
        legend_of(ax, handles, groups, loc="lower right", bbox_to_anchor=(1, 1))
