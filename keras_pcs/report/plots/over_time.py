"""The mean prediction beside the observed rate, from one period to the next."""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from keras_pcs.report.compare.subgroups import Subgroup
from keras_pcs.report.plots.axes import AS_TEXT, BLUE, MARKERS, ORANGE, legend_of
from keras_pcs.report.text.layout import shorten
from keras_pcs.report.text.periods import MISSING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEIGHT = 3.6  # Inches.
_MOST_LABELS = 12
_OTHER_COLOURS = ("#2a8a4a", "#8e5bb5", "#6b4f3a", "#555555")


def draw_over_time(ax: "Axes", subgroups: Sequence[Subgroup[str]], subject: str) -> None:
    """Draws the periods from left to right. A ring marks one that is clearly miscalibrated."""
    from matplotlib.ticker import PercentFormatter

    periods = [period for period in subgroups if period.name != MISSING]
    places = range(len(periods))
    observed, low, high = ([period.observed[end] for period in periods] for end in range(3))
    ax.fill_between(places, low, high, color=BLUE, alpha=0.2, linewidth=0)  # type: ignore[arg-type]
    others = list(subgroups[0].models)
    stated = [period.predicted for period in periods]
    lines = [
        *ax.plot(places, observed, "o-", color=BLUE, markersize=4),  # type: ignore[arg-type]
        *ax.plot(places, stated, "x--", color=ORANGE),
    ]
    names = ["what happened", "the deployed model said" if others else "what the model said"]
    styles = zip(others, itertools.cycle(_OTHER_COLOURS), itertools.cycle(MARKERS[1:]))
    for name, colour, marker in styles:
        lines += ax.plot(places, [p.models[name] for p in periods], f"{marker}:", color=colour)
        names.append(f"{shorten(name, 24)} said")
    if off := [place for place in places if periods[place].faults]:
        ring = {"markersize": 13, "fillstyle": "none", "color": "#c0392b"}
        lines += ax.plot(off, [stated[place] for place in off], "o", **ring)  # type: ignore[arg-type]
        names.append("clearly off")
    shown = places[:: -math.ceil(max(len(periods), 1) / _MOST_LABELS)]
    labels = [shorten(periods[place].name, 21) for place in shown]
    ax.set_xticks(shown, labels, rotation=45, ha="right", **AS_TEXT)
    ax.set_ylabel(subject, **AS_TEXT)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.3)
    legend_of(ax, lines, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
