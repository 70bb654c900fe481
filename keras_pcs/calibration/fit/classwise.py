"""The parts of a calibration that tell classes apart: a bias and a matrix, shrunk towards zero."""

import dataclasses

import numpy as np

from keras_pcs.calibration.fit.evidence import prior_variance
from keras_pcs.calibration.fit.minimiser import minimise
from keras_pcs.scoring.nll import HUGE_LOGITS, HUGE_TOLERANCE, Surface

# With more classes, a matrix has too many entries to learn, and costs too much time.
MAX_MATRIX_CLASSES = 128

_TINY = 1e-6  # Keeps the curvature of a class that is never predicted above zero.
# The least log Bayes factors. A shrunk bias costs little where none is needed, so it is let in
# early, except for two classes, where one number cannot show how far to shrink.
_BIAS_EVIDENCE = -1.5
_BINARY_BIAS_EVIDENCE = 0.0
_MATRIX_EVIDENCE = 1.0


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """The map `scale * logits + (logits - their mean) @ matrix + bias`, and where it leads.

    `doubt` is the variance that the fit leaves in a typical logit.
    """

    scale: float
    bias: np.ndarray
    matrix: np.ndarray
    surface: Surface
    doubt: float


def fit_bias(surface: Surface) -> tuple[Step | None, float]:
    """Returns a shrunk bias unless the labels speak against any, and their log Bayes factor."""
    num_classes, count = surface.logits.shape
    slopes = surface.slopes().sum(axis=1, dtype=np.float64)
    curvatures = surface.curvatures().sum(axis=1, dtype=np.float64) + _TINY
    if num_classes <= MAX_MATRIX_CLASSES:
        # Classes that are mistaken for each other share their evidence, so it is weighed along
        # the Hessian's axes. The flattest is a common shift, which changes nothing.
        hessian = -(surface.probabilities * surface.weights) @ surface.probabilities.T
        np.fill_diagonal(hessian, curvatures)
        values, axes = np.linalg.eigh(hessian)
        along = (slopes @ axes)[1:], np.maximum(values[1:], _TINY)
    else:
        along = slopes, curvatures
    variance, evidence = prior_variance(*along, 0.005, 4, tilt=0.5)
    if evidence < (_BIAS_EVIDENCE if num_classes > 2 else _BINARY_BIAS_EVIDENCE):
        return None, evidence
    ones = np.ones((1, count), np.float32)
    scale, weights, moved = _fit(surface, ones, curvatures[None], np.array([[variance]]))
    doubt = _degrees_of_freedom(curvatures, variance) / curvatures.sum()
    return Step(scale, weights[0], np.zeros(()), moved, doubt), evidence


def fit_matrix(surface: Surface, bias_evidence: float) -> Step | None:
    """Returns a shrunk matrix, if the labels call for one.

    A network that treats its classes unevenly tends to do so in more ways than one, so evidence
    for a bias counts for a matrix too, up to a point.
    """
    num_classes = len(surface.logits)
    features = surface.logits - surface.logits.mean(axis=0)
    slopes, curvatures = surface.slopes(), surface.curvatures()
    # Each class sees the features less their means where it is in doubt. The matrix then leaves
    # the fitted bias alone, and is not credited with its gain.
    totals = curvatures.sum(axis=1, dtype=np.float64) + _TINY
    means = features @ curvatures.T / totals
    by_entry = features @ slopes.T - means * slopes.sum(axis=1)
    of_entry = np.maximum(np.square(features) @ curvatures.T - means**2 * totals, _TINY)

    own = np.eye(num_classes, dtype=bool)
    families = (
        prior_variance(by_entry[own], of_entry[own], 0.001, 0.1),
        prior_variance(by_entry[~own], of_entry[~own], 0.01 / own.size, 3 / own.size),
    )
    # Each family is as likely as not to be needed.
    evidence = sum(np.logaddexp(log_factor, 0) - np.log(2) for _, log_factor in families)
    if evidence + np.clip(bias_evidence, 0, 2 * _MATRIX_EVIDENCE) < _MATRIX_EVIDENCE:
        return None
    variances = np.where(own, families[0][0], families[1][0])
    scale, matrix, moved = _fit(surface, features, of_entry, variances, means)
    doubt = _degrees_of_freedom(of_entry, variances) / totals.sum()
    return Step(scale, -(matrix * means).sum(axis=0), matrix, moved, doubt)


def _degrees_of_freedom(curvatures: np.ndarray, variances: np.ndarray | float) -> float:
    return float((1 - 1 / (1 + curvatures * variances)).sum())


def _fit(
    surface: Surface,
    features: np.ndarray,
    curvatures: np.ndarray,
    variances: np.ndarray,
    means: np.ndarray | float = 0.0,
) -> tuple[float, np.ndarray, Surface]:
    """Fits a free scale, and weights of these prior variances from `features - means` to logits."""

    def move(x: np.ndarray) -> tuple[Surface, np.ndarray]:
        weights = x[1:].reshape(curvatures.shape)
        logits = surface.logits * np.float32(np.exp(x[0]))
        narrow = weights.T.astype(np.float32)
        logits += narrow if len(features) == 1 else narrow @ features  # One feature is the bias's.
        logits -= (weights * means).sum(axis=0).astype(np.float32)[:, None]
        return surface.moved(logits), weights

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        at, weights = move(x)
        slopes, pull = at.slopes(), weights / variances
        by_scale = np.exp(x[0]) * np.einsum("kn,kn->k", slopes, surface.logits).sum()
        by_weights = features @ slopes.T - means * slopes.sum(axis=1) + pull
        return at.nll + (pull * weights).sum() / 2, np.append(by_scale, by_weights)

    of_all = np.append(surface.scale_curvatures.sum() + 1, curvatures + 1 / variances)
    tolerance = HUGE_TOLERANCE if surface.logits.size >= HUGE_LOGITS else None
    x, _ = minimise(objective, np.zeros_like(of_all), of_all, tolerance=tolerance)
    moved, weights = move(x)
    return float(np.exp(x[0])), weights, moved
