"""The paper's figure of the epochs that good trials took."""

import collections
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from keras_pcs.report.plots.axes import (
    axes_or_new,
)
from keras_pcs.report.plots.combination import combination_height, draw_combination
from keras_pcs.report.plots.trials import comparable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def good_epochs(
    trials: Sequence[Any], *, max_nll: float | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plots how often each block's epochs occur among the good trials.

    An epoch is darker the larger its share of those trials, and a dot marks each block's mean.

    Args:
        trials: A search's `trials`. If some were screened, only those count.
        max_nll: A trial is good if its uncalibrated NLL is at most this. By default, the best
            fifth are.
        ax: Where to draw.

    Raises:
        ValueError: If no trial is good.
    """
    scored = comparable(trials, "`trials`")
    nlls = sorted(trial.nll for trial in scored)
    max_nll = nlls[(len(nlls) - 1) // 5] if max_nll is None else max_nll
    if not nlls[0] <= max_nll:
        raise ValueError(
            f"No trial has an NLL of at most {max_nll}: the lowest is {nlls[0]:.4g}. Raise "
            "`max_nll`, or leave it out to take the best fifth."
        )
    ax = axes_or_new(ax, height=1.0 + combination_height(len(scored[0].combination)))
    _draw(ax, scored, max_nll)
    return ax


def _draw(ax: "Axes", trials: Sequence[Any], max_nll: float) -> None:
    """Draws the good trials as a blend, whose shares are how often each epoch was taken."""
    good = [trial.combination for trial in trials if trial.nll <= max_nll]
    parts = {}
    for block in good[0]:
        counts = collections.Counter(combination[block] for combination in good)
        parts[block] = {epoch: count / len(good) for epoch, count in counts.items()}
    draw_combination(ax, parts)
    last = max(epoch for trial in trials for epoch in trial.combination.values()) or 1.0
    ax.set_xlim(-0.02 * last, 1.02 * last)
    title = f"{len(good)} of {len(trials)} trials have an NLL of at most {max_nll:.3g}"
    ax.set_title(title, loc="left", size="medium")
