"""The Axes, colours and legends that the plots share."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from keras_pcs.report.compare.tradeoffs import Line
from keras_pcs.report.text.layout import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#1f6fb4", "#d9701a", "#8a8a8a"
MARKERS = "os^Dv<>"  # Seven against ten colours, so that pairs seldom repeat.
# For a label that holds a name of the user's, in which `$` starts no formula.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_LABEL_WIDTH = 36


def axes_or_new(ax: "Axes | None", height: float) -> "Axes":
    """Returns `ax`, or else that of a new pyplot figure which is so many inches high."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(8.0, height), layout="constrained")[1]


def draw_lines(ax: "Axes", lines: Mapping[str, Line]) -> None:
    """Draws one model's line, or the baseline's and the result's."""
    colours = (ORANGE, BLUE) if len(lines) == 2 else (None,)
    for (label, line), colour in zip(lines.items(), colours, strict=True):
        ax.plot(line.x, line.y, "o" if len(line.x) == 1 else "-", color=colour, label=label)
    ax.grid(alpha=0.3)


def legend_above(ax: "Axes", columns: int = 4) -> None:
    """Adds a legend of our own labels above the Axes, where it covers no data."""
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize="small"
    )


def legend_of_lines(ax: "Axes") -> None:
    """Adds a legend of every line on the Axes, also those of earlier calls."""
    lines = list(ax.get_lines())
    legend_of(ax, lines, [str(line.get_label()) for line in lines], ncols=1)


def legend_of(owner: Any, handles: list[Any], names: Iterable[str], **place: Any) -> None:
    """Adds a legend in which the names stay text."""
    # Set afterwards, because a legend drops names that start with "_" and parses those with "$".
    legend = owner.legend(
        handles, [" "] * len(handles), frameon=False, fontsize="small", **{"ncols": 4} | place
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shorten(name, _LABEL_WIDTH), **AS_TEXT)
