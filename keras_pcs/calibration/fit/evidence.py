"""How much some labels can tell, and how far they let parameters stray from zero."""

import numpy as np
from scipy import sparse

from keras_pcs.data.splitting import number_units
from keras_pcs.scoring.predictions import Predictions


def effective_weights(p: Predictions) -> np.ndarray:
    """Returns the weights, rescaled to sum to the number of independent samples they are worth.

    A difference of summed NLLs is then a log likelihood ratio, whatever the unit of the weights.
    Without units the sum is (Σw)² / Σw². Rows of one unit count for less as far as they err
    together: ten copies count once, and ten unrelated rows ten times.
    """
    shares = p.weights / p.weights.sum()
    weights = shares / np.square(shares).sum() / p.redundancy
    if p.units is None:
        return weights
    rows = np.arange(len(p))
    errors = p.probabilities * weights[:, None]
    errors[rows, p.labels] -= weights
    members = sparse.csr_array((np.ones(len(p)), (number_units(p.units, len(p)), rows)))
    together, apart = np.square(members @ errors).sum(), np.square(errors).sum()
    return weights * (apart / together) if together > apart else weights


def prior_variance(
    slopes: np.ndarray, curvatures: np.ndarray, low: float, high: float, tilt: float = 0.0
) -> tuple[float, float]:
    """Estimates the variance of a family of parameters that are all still held at zero.

    If they vary by `v`, the NLL's slope by each is normal with variance `c + c²v`, where `c` is
    its curvature. So the slopes weigh every `v` without a fit.

    Args:
        slopes: The derivative of the summed NLL by each parameter.
        curvatures: Its second derivative, which must be positive.
        low: The least variance to consider.
        high: The greatest.
        tilt: Before the labels are seen, the density of log `v` is proportional to `v ** tilt`.

    Returns:
        The variance that gives the expected shrinkage, and the log Bayes factor against zero.
    """
    variances = np.geomspace(low, high, 12)
    ratios = variances[:, None] * curvatures
    logs = (slopes**2 / curvatures * ratios / (1 + ratios) - np.log1p(ratios)).sum(axis=1) / 2
    odds = np.exp(logs - logs.max()) * variances**tilt / (variances**tilt).sum()
    typical = curvatures.mean()
    shrunk = np.average(1 / (1 + variances * typical), weights=odds)
    return float((1 / shrunk - 1) / typical), float(logs.max() + np.log(odds.sum()))
