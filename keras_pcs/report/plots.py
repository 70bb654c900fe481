"""Plots, public as `keras_pcs.plots`.

Each function draws on `ax`, or on a new pyplot figure if there is none, and returns the Axes.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from keras_pcs.report import decision_drawing, drawing, figures
from keras_pcs.report.compare import tradeoffs
from keras_pcs.report.compare.reliability import reliability_curve
from keras_pcs.scoring.arrays import read_predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from keras_pcs.report.compare.comparison import Comparison


def reliability_diagram(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    sample_weight: Any = None,
    num_bins: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots accuracy against confidence, with a 95% band. A calibrated model is on the diagonal.

    With two classes it plots the share of class 1 against the probability of class 1. A point's
    size shows its bin's share of the samples.

    Args:
        y_true: Labels, as for `metrics.expected_calibration_error`.
        y_pred: Outputs, likewise, with the classes last.
        from_logits: Whether `y_pred` holds logits and not probabilities.
        sample_weight: One weight for each sample or position. A weight of 0 leaves padding out.
        num_bins: A number of equal-width bins. By default, as many bins as the samples can fill.
        ax: Where to draw.

    Raises:
        ValueError: If the labels, predictions or weights are not those of a classifier.

    Examples:
        >>> reliability_diagram([0, 1, 1], [0.2, 0.7, 0.9]).get_ylabel()
        'share of class 1'
    """
    p = read_predictions(y_true, y_pred, from_logits, sample_weight)
    curve = reliability_curve(p, num_bins)
    ax = _axes(ax, height=4.8)
    drawing.draw_curve(ax, curve)
    return ax


def risk_coverage(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    sample_weight: Any = None,
    label: str = "model",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots the error of a model that answers only where it is most sure, against how often.

    The arguments are those of `reliability_diagram`. `label` names the line, so that several
    models can share one `ax`.
    """
    p = read_predictions(y_true, y_pred, from_logits, sample_weight)
    ax = _axes(ax, height=4.0)
    decision_drawing.draw_risk_coverage(ax, {label: tradeoffs.risk_coverage(p)})
    return ax


def net_benefit(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    sample_weight: Any = None,
    label: str = "model",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots what acting on class 1 gains at each threshold, which is a decision curve.

    The gain is the share of true positives, less that of false ones times the threshold's odds.
    The arguments are those of `risk_coverage`.

    Raises:
        ValueError: If there are more than two classes.
    """
    p = read_predictions(y_true, y_pred, from_logits, sample_weight)
    if p.logits.shape[1] != 2:
        raise ValueError(
            f"Net benefit needs two classes, and `y_pred` has {p.logits.shape[1]}. For class `k` "
            "against the rest, pass `labels == k` and `probabilities[:, k]`."
        )
    line, everyone = tradeoffs.net_benefit(p)
    ax = _axes(ax, height=4.0)
    decision_drawing.draw_net_benefit(ax, {label: line}, everyone)
    return ax


def subgroups(comparison: "Comparison", *, ax: "Axes | None" = None) -> "Axes":
    """Plots each subgroup's mean prediction beside its observed rate, with a 95% interval.

    Args:
        comparison: What `result.compare(data, by=...)` returned.
        ax: Where to draw.

    Raises:
        ValueError: If it has no subgroups.
    """
    if not (parts := hasattr(comparison, "_findings") and comparison._findings.subgroups):
        raise ValueError(
            "There are no subgroups. Pass what `result.compare(data, by=...)` returns."
        )
    ax = _axes(ax, height=decision_drawing.subgroups_height(len(parts)))
    decision_drawing.draw_subgroups(ax, parts)
    return ax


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
            "and then there is nothing to plot."
        )
    parts = {}
    for name, taken in combination.items():
        shares = taken if isinstance(taken, Mapping) else {taken: 1.0}
        parts[name] = {float(epoch): float(share) for epoch, share in shares.items() if share > 0}
        if not parts[name]:
            raise ValueError(f"{name!r} takes {taken!r}. Give at least one epoch a positive share.")
    ax = _axes(ax, height=drawing.combination_height(len(parts)))
    drawing.draw_combination(ax, parts)
    return ax


def search_progress(trials: Sequence[Any], *, ax: "Axes | None" = None) -> "Axes":
    """Plots each trial's score in order, and the best so far.

    Screened trials are scored on fewer samples, so they have their own marks and their own best.
    Failed trials, and scores far above the rest, are marked along the top.

    Args:
        trials: Records with `score`, `failed` and `screened`, such as a search's `trials`.
        ax: Where to draw.
    """
    ax = _axes(ax, height=3.6)
    drawing.draw_progress(ax, trials)
    return ax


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
    scored = figures.comparable(trials, "`trials`")
    nlls = sorted(trial.nll for trial in scored)
    max_nll = nlls[(len(nlls) - 1) // 5] if max_nll is None else max_nll
    if not nlls[0] <= max_nll:
        raise ValueError(
            f"No trial has an NLL of at most {max_nll}: the lowest is {nlls[0]:.4g}. Raise "
            "`max_nll`, or leave it out to take the best fifth."
        )
    ax = _axes(ax, height=1.0 + drawing.combination_height(len(scored[0].combination)))
    figures.draw_good_epochs(ax, scored, max_nll)
    return ax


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
        groups = {str(k): figures.comparable(v, f"`trials[{k!r}]`") for k, v in trials.items()}
    else:
        groups = {"": figures.comparable(list(trials), "`trials`")}
    ax = _axes(ax, height=4.8)
    figures.draw_error_against_ece(ax, groups)
    return ax


def _axes(ax: "Axes | None", height: float) -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(8.0, height), layout="constrained")[1]
