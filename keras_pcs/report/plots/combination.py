"""Which epochs each part of a model took."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_pcs.report.plots.axes import AS_TEXT, ORANGE, axes_or_new, legend_above
from keras_pcs.report.text.layout import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LABELS = 40
_LABEL_WIDTH = 48


def combination(combination: Mapping[str, Any], *, ax: "Axes | None" = None) -> "Axes":
    """Plots which epochs each part of a model took, with the first part at the top.

    In a blend, an epoch is darker the larger its share, and a dot marks each part's mean epoch.

    Args:
        combination: `{name: epoch}`, or `{name: {epoch: share}}` for a blend.
        ax: Where to draw.

    Raises:
        ValueError: If `combination` is `None` or empty, or a part has no epoch with a share.
    """
    if not combination:
        raise ValueError(
            f"`combination` is {combination!r}. Expected {{name: epoch}} or "
            "{name: {epoch: share}}. A search has no combination if the model's own weights won, "
            "or further training did, and then there is nothing to plot."
        )
    parts = {}
    for name, taken in combination.items():
        shares = taken if isinstance(taken, Mapping) else {taken: 1.0}
        parts[name] = {float(epoch): float(share) for epoch, share in shares.items() if share > 0}
        if not parts[name]:
            raise ValueError(f"{name!r} takes {taken!r}. Give at least one epoch a positive share.")
    ax = axes_or_new(ax, height=combination_height(len(parts)))
    draw_combination(ax, parts)
    return ax


def combination_height(num_parts: int) -> float:
    """Returns the height in inches at which the parts' names do not overlap."""
    return 1.2 + 0.2 * min(max(num_parts, 5), _MAX_LABELS)


def draw_combination(ax: "Axes", parts: Mapping[str, Mapping[float, float]]) -> None:
    """Draws a strip for each part, with a cell at each epoch that has a share."""
    from matplotlib.collections import PolyCollection

    last = max(max(shares) for shares in parts.values()) or 1.0
    half_height = 0.4 if len(parts) <= _MAX_LABELS else 0.5
    cells, colours, means = [], [], []
    for y, shares in enumerate(parts.values()):
        epochs, amounts = np.array(sorted(shares.items())).T
        # Cells narrow where epochs crowd, so that none hides another.
        middles = (epochs[1:] + epochs[:-1]) / 2
        lefts = np.maximum(epochs - last / 80, np.append(-np.inf, middles))
        rights = np.minimum(epochs + last / 80, np.append(middles, np.inf))
        top, bottom = y - half_height, y + half_height
        for left, right in zip(lefts, rights, strict=True):
            cells.append([(left, top), (right, top), (right, bottom), (left, bottom)])
        colours.extend(amounts)
        means.append(np.average(epochs, weights=amounts))

    collection = PolyCollection(cells, array=colours, cmap="Blues", linewidth=0)
    collection.set_clim(0, max(colours))
    # Thousands of cells would make a vector image huge.
    collection.set_rasterized(len(cells) > 1000)
    ax.add_collection(collection)
    if len(cells) > len(parts):
        size = min(24, 600 / len(parts))
        ax.scatter(means, range(len(parts)), s=size, color=ORANGE, label="mean epoch", zorder=3)
        ax.figure.colorbar(collection, ax=ax, label="share", fraction=0.04, pad=0.02)
        legend_above(ax)
    else:
        ax.grid(axis="y", alpha=0.3)
        ax.set_axisbelow(True)

    _label_parts(ax, [str(name) for name in parts])
    ax.set(xlim=(-0.02 * last, 1.02 * last), ylim=(len(parts) - 0.5, -0.5), xlabel="epoch")


def _label_parts(ax: "Axes", names: list[str]) -> None:
    # What all paths share is the first thing to cut.
    while max(map(len, names)) > _LABEL_WIDTH:
        scopes, _, rests = zip(*(name.partition("/") for name in names), strict=True)
        if len(set(scopes)) > 1 or not all(rests):
            break
        names = list(rests)
    step = math.ceil(len(names) / _MAX_LABELS)
    labels = [shorten(name, _LABEL_WIDTH) for name in names[::step]]
    ax.set_yticks(range(0, len(names), step), labels, size="small", **AS_TEXT)
    if step > 1:
        ax.set_ylabel(f"{len(names)} parts; one in {step} is named")
