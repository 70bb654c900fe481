"""What decisions on these probabilities would give: abstaining, and acting above a threshold."""

from dataclasses import dataclass

import numpy as np

from keras_pcs.scoring.predictions import Predictions

_STEPS = 100
# The error among the few most confident samples is mostly noise.
_LEAST_COVERAGE = 0.05


@dataclass(frozen=True)
class Line:
    """Points to be joined."""

    x: list[float]
    y: list[float]

    def __post_init__(self) -> None:
        if not len(self.x) == len(self.y) > 0 or not np.all(np.abs([self.x, self.y]) <= _STEPS):
            raise ValueError("A line needs as many small numbers in `x` as in `y`")


def risk_coverage(p: Predictions) -> Line:
    """Returns the error among the most confident samples, against their share of all.

    No threshold can part samples of equal confidence, so no point does.
    """
    counted = p.weights > 0
    _, levels = np.unique(-p.confidences[counted], return_inverse=True)
    kept, wrong = (np.bincount(levels, (p.weights * x)[counted]).cumsum() for x in (1, ~p.correct))
    coverage = kept / kept[-1]
    wanted = np.arange(_LEAST_COVERAGE * _STEPS, _STEPS + 1) / _STEPS
    points = np.unique(np.searchsorted(coverage, wanted - 1e-12))
    return Line(coverage[points].tolist(), (wrong / kept)[points].tolist())


def net_benefit(p: Predictions) -> tuple[Line, Line]:
    """Returns the net benefit of acting where class 1 reaches each threshold, and of acting on all.

    It is the share of true positives, less that of false ones times the threshold's odds.
    """
    thresholds, shares = np.arange(1, _STEPS) / _STEPS, p.weights / p.weights.sum()
    passed = np.searchsorted(thresholds, p.probabilities[:, 1], side="right")
    false, true = (
        np.bincount(passed, shares * (p.labels == k), _STEPS)[::-1].cumsum()[::-1] for k in (0, 1)
    )
    x, odds = thresholds.tolist(), thresholds / (1 - thresholds)
    return (
        Line(x, (true[1:] - odds * false[1:]).tolist()),
        Line(x, (true[0] - odds * false[0]).tolist()),
    )
