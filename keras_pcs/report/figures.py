"""Drawing the paper's three figures, from trials."""

import collections
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from keras_pcs.report import drawing
from keras_pcs.report.text.layout import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = "os^Dv<>"  # Seven against ten colours, so that pairs seldom repeat.
_LABEL_WIDTH = 36
_PANELS = (("nll", "NLL", 1), ("error", "error %", 100), ("ece", "ECE %", 100))


def comparable(trials: Sequence[Any], name: str) -> list[Any]:
    """Returns the trials that succeeded, on one scale: a screened search's finalist is left out."""
    scored = [trial for trial in trials if not trial.failed]
    if not scored:
        raise ValueError(f"{name} holds no trial that succeeded. Pass a search's `trials`.")
    return [trial for trial in scored if trial.screened] or scored


def draw_good_epochs(ax: "Axes", trials: Sequence[Any], max_nll: float) -> None:
    """Draws the good trials as a blend, whose shares are how often each epoch was taken."""
    good = [trial.combination for trial in trials if trial.nll <= max_nll]
    parts = {}
    for block in good[0]:
        counts = collections.Counter(combination[block] for combination in good)
        parts[block] = {epoch: count / len(good) for epoch, count in counts.items()}
    drawing.draw_combination(ax, parts)
    last = max(epoch for trial in trials for epoch in trial.combination.values()) or 1.0
    ax.set_xlim(-0.02 * last, 1.02 * last)
    title = f"{len(good)} of {len(trials)} trials have an NLL of at most {max_nll:.3g}"
    ax.set_title(title, loc="left", size="medium")


def draw_error_against_ece(ax: "Axes", groups: Mapping[str, Sequence[Any]]) -> None:
    """Draws a point for each trial, with a colour and a marker for each group."""
    handles = [
        ax.scatter([100 * t.ece for t in trials], [100 * t.error for t in trials], 22, marker=mark)
        for trials, mark in zip(groups.values(), itertools.cycle(_MARKERS))
    ]
    ax.set(xlabel="ECE %", ylabel="error %")
    ax.grid(alpha=0.3)
    ax.set_axisbelow(True)
    if any(groups):
        legend_of(ax, handles, groups, loc="lower right", bbox_to_anchor=(1, 1))


def draw_overfitting(
    figure: "Figure",
    whole: Mapping[float, Any],
    curves: Mapping[str, Mapping[str, Mapping[float, Any]]],
    anchors: Mapping[str, float],
) -> None:
    """Draws NLL, error and ECE against each block's epoch, in a row for each anchor."""
    grid = figure.subplots(len(curves), len(_PANELS), sharex=True, sharey="col", squeeze=False)
    for row, (criterion, blocks) in zip(grid, curves.items(), strict=True):
        for ax, (field, label, unit) in zip(row, _PANELS, strict=True):
            handles = []
            styles: list[dict[str, Any]] = [
                {"marker": m} for m, _ in zip(itertools.cycle(_MARKERS), blocks)
            ]
            styles.append({"color": "grey", "linestyle": "--", "zorder": 1})
            for curve, style in zip([*blocks.values(), whole], styles, strict=True):
                values = [unit * getattr(trial, field) for trial in curve.values()]
                handles += ax.plot(list(curve), values, linewidth=1.2, markersize=3, **style)
            ax.axvline(anchors[criterion], color="grey", linestyle=":", linewidth=1)
            ax.set_ylabel(label)
        title = f"Other blocks at epoch {anchors[criterion]:g}, the best by {criterion}"
        row[0].set_title(title, loc="left", size="medium")
    figure.supxlabel("the block's epoch", size="medium")
    legend_of(figure, handles, [*blocks, "all blocks together"], loc="outside upper center")


def legend_of(owner: Any, handles: list[Any], names: Iterable[str], **place: Any) -> None:
    """Adds a legend in which the names stay text."""
    # Set afterwards, because a legend drops names that start with "_" and parses those with "$".
    legend = owner.legend(
        handles, [" "] * len(handles), frameon=False, fontsize="small", **{"ncols": 4} | place
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shorten(name, _LABEL_WIDTH), parse_math=False, usetex=False)
