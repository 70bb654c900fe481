"""The paper's figure of how each block overfits."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from keras_pcs.report.plots.axes import MARKERS, legend_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS = (("nll", "NLL", 1), ("error", "error %", 100), ("ece", "ECE %", 100))


def draw_overfitting(
    figure: "Figure",
    whole: Mapping[float, Any],
    curves: Mapping[str, Mapping[str, Mapping[float, Any]]],
    anchors: Mapping[str, float],
) -> None:
    """Draws NLL, error and ECE against each block's epoch, side by side for each anchor."""
    grid = figure.subplots(len(curves), len(_PANELS), sharex=True, sharey="col", squeeze=False)
    for panels, (criterion, blocks) in zip(grid, curves.items(), strict=True):
        for ax, (field, label, unit) in zip(panels, _PANELS, strict=True):
            handles = []
            styles: list[dict[str, Any]] = [
                {"marker": m} for m, _ in zip(itertools.cycle(MARKERS), blocks)
            ]
            styles.append({"color": "grey", "linestyle": "--", "zorder": 1})
            for curve, style in zip([*blocks.values(), whole], styles, strict=True):
                values = [unit * getattr(trial, field) for trial in curve.values()]
                handles += ax.plot(list(curve), values, linewidth=1.2, markersize=3, **style)
            ax.axvline(anchors[criterion], color="grey", linestyle=":", linewidth=1)
            ax.set_ylabel(label)
        title = f"Other blocks at epoch {anchors[criterion]:g}, the best by {criterion}"
        panels[0].set_title(title, loc="left", size="medium")
    figure.supxlabel("the block's epoch", size="medium")
    legend_of(figure, handles, [*blocks, "all blocks together"], loc="outside upper center")
