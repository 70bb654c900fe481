"""The optimiser of the regularised fits."""

from collections.abc import Callable

import numpy as np
from scipy import optimize


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    curvatures: np.ndarray,
    bounds: np.ndarray | None = None,
    tolerance: float | None = None,
) -> tuple[np.ndarray, float]:
    """Returns the parameters that minimise a summed NLL, to a few hundredths of a nat, and it.

    Args:
        objective: Gives the value and its gradient.
        start: The first parameters.
        curvatures: Rough second derivatives. In their units all parameters converge alike.
        bounds: The least and the greatest value of each parameter, `(size, 2)`.
        tolerance: To end sooner, the share of the value that a step must gain.
    """
    errors = curvatures**-0.5

    def standardised(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(x * errors)
        return value, gradient * errors

    found = optimize.minimize(
        standardised,
        start / errors,
        jac=True,
        method="L-BFGS-B",
        bounds=None if bounds is None else bounds / errors[:, None],
        options={"gtol": 0.05, "ftol": tolerance or 1e-6, "maxfun": 40},
    )
    return found.x * errors, float(found.fun)
