"""Drawing on matplotlib Axes, for the public plots and the page."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_pcs.report.compare.reliability import Curve
from keras_pcs.report.text.layout import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#1f6fb4", "#d9701a", "#8a8a8a"
# For a label that holds a name of the user's, in which `$` starts no formula.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_LABELS = 40
_LABEL_WIDTH = 48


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


def combination_height(num_parts: int) -> float:
    """Returns the height in inches at which the parts' names do not overlap."""
    return 1.2 + 0.2 * min(max(num_parts, 5), _MAX_LABELS)


def draw_combination(ax: "Axes", parts: Mapping[str, Mapping[float, float]]) -> None:
    """Draws a row for each part, with a cell at each epoch that has a share."""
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
        _legend(ax)
    else:
        ax.grid(axis="y", alpha=0.3)
        ax.set_axisbelow(True)

    _label_rows(ax, [str(name) for name in parts])
    ax.set(xlim=(-0.02 * last, 1.02 * last), ylim=(len(parts) - 0.5, -0.5), xlabel="epoch")


def _label_rows(ax: "Axes", names: list[str]) -> None:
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


def draw_progress(ax: "Axes", trials: Sequence[Any]) -> None:
    """Draws the scores of screened and full trials apart, each with its best so far."""
    from matplotlib.ticker import MaxNLocator

    ax.set(xlabel="trial", ylabel="objective (lower is better)")
    if not len(trials):
        ax.text(0.5, 0.5, "no trials", ha="center", va="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    numbers = np.arange(1, len(trials) + 1)
    scores = np.array([np.inf if trial.failed else trial.score for trial in trials], dtype=float)
    screened = np.array([trial.screened for trial in trials], dtype=bool)
    scored = np.isfinite(scores)
    groups = [
        ("screened, on fewer samples", scored & screened, GREY, "none"),
        ("in full", scored & ~screened, BLUE, BLUE),
    ]
    groups = [group for group in groups if group[1].any()]
    ceiling = max((_ceiling(scores[group[1]]) for group in groups), default=np.inf)
    for label, members, colour, fill in groups:
        shown = members & (scores <= ceiling)
        x, y = numbers[shown], scores[shown]
        ax.plot(x, y, "o", color=colour, markerfacecolor=fill, markersize=4, label=label)
        ax.step(x, np.minimum.accumulate(y), where="post", color=colour, linewidth=1.2)
    for label, members, marker in (
        ("off the scale", scored & (scores > ceiling), "^"),
        ("failed", ~scored, "x"),
    ):
        if members.any():
            x, top = numbers[members], ax.get_xaxis_transform()
            ax.plot(x, np.full(len(x), 0.97), marker, color=ORANGE, label=label, transform=top)
    ax.margins(y=0.1)
    ax.set_xlim(0, 1.02 * len(trials) + 0.5)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(ax)


def _ceiling(scores: np.ndarray) -> float:
    """Returns the highest score to show: one diverged trial must not flatten all the others."""
    best, upper_quartile = scores.min(), np.quantile(scores, 0.75, method="lower")
    return np.inf if upper_quartile == best else float(best + 6 * (upper_quartile - best))


def _legend(ax: "Axes") -> None:
    # Above the Axes, where it covers no data.
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, fontsize="small")
