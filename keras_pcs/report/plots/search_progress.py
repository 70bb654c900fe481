"""Each trial's score, and the best so far."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_pcs.report.plots.axes import BLUE, GREY, ORANGE, axes_or_new, legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def search_progress(trials: Sequence[Any], *, ax: "Axes | None" = None) -> "Axes":
    """Plots each trial's score in order, and the best so far.

    Screened trials are scored on fewer samples, so they have their own marks and their own best.
    Failed trials, and scores far above the rest, are marked along the top.

    Args:
        trials: Records with `score`, `failed` and `screened`, such as a search's `trials`.
        ax: Where to draw.
    """
    ax = axes_or_new(ax, height=3.6)
    _draw(ax, trials)
    return ax


def _draw(ax: "Axes", trials: Sequence[Any]) -> None:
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
    legend_above(ax)


def _ceiling(scores: np.ndarray) -> float:
    """Returns the highest score to show: one diverged trial must not flatten all the others."""
    best, upper_quartile = scores.min(), np.quantile(scores, 0.75, method="lower")
    return np.inf if upper_quartile == best else float(best + 6 * (upper_quartile - best))
