"""The parts of a calibration that treat all classes alike: a scale, a bend and a floor."""

import dataclasses

import numpy as np

from keras_pcs.calibration.fit.minimiser import minimise
from keras_pcs.calibration.maps import ENTROPY_OFFSET
from keras_pcs.scoring.nll import Surface

_POWER_DEVIATION = 0.15
# Within these, a larger logit of one sigmoid always gives a larger probability.
_POWER_BOUNDS = ((-0.35, 0.35), (-0.3, 0.5))
_MAX_FLOOR = 0.25
# What a bend and a floor must gain in nats, and as a share of the NLL, to be worth their layers.
_BEND_PRICE = 2.5
FLOOR_PRICE = 4.0
_SHARE_NEEDED = 0.001


@dataclasses.dataclass(frozen=True)
class Shape:
    """A scale, a bend's powers and a floor, as in a `Calibration`; and the NLL that they give."""

    scale: float
    powers: tuple[float, float] | None
    floor: float
    nll: float


def has_outliers(surface: Surface) -> bool:
    """Tells cheaply whether some labels are so unlikely that a floor may help."""
    floors = np.array([[0.001], [0.01]])
    chances = (1 - floors) * np.exp(surface.label_logs) + floors / surface.num_classes
    return bool(((np.log(chances) - surface.label_logs) @ surface.weights).max() > 1)


def best_shape(surface: Surface, *, floor: bool) -> Shape:
    """Returns a scale, with a bend and, if allowed, a floor where each clearly helps."""
    surface = surface.summarised()
    floors = (False, True) if floor and has_outliers(surface) else (False,)
    shapes = [fit(surface, floor=floor) for floor in floors for fit in (fit_scale, _fit_bend)]
    least = _SHARE_NEEDED * shapes[0].nll
    for_bend, for_floor = max(_BEND_PRICE, least), max(FLOOR_PRICE, least)
    return min(shapes, key=lambda s: s.nll + for_bend * bool(s.powers) + for_floor * bool(s.floor))


def fit_scale(surface: Surface, *, floor: bool) -> Shape:
    """Fits a scale and, if asked, a floor."""
    root, root_bounds = _first_root(surface, floor)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        at = _floored(surface, surface.logits * np.float32(np.exp(x[0])), x[1])
        return at.nll, np.array([at.scale_slopes().sum(), _root_slope(at, x[1])])

    (log_scale, root), nll = minimise(
        objective,
        np.array([0, root]),
        np.array([surface.scale_curvatures.sum() + 1, 4]),
        np.array([(-7, 7), root_bounds]),
    )
    return Shape(float(np.exp(log_scale)), None, root**2 / surface.weights.sum(), nll)


def _fit_bend(surface: Surface, *, floor: bool) -> Shape:
    root, root_bounds = _first_root(surface, floor)
    logs, chances = surface.log_probabilities(), surface.probabilities
    doubts = np.log(surface.entropies + np.float32(ENTROPY_OFFSET))
    depths = np.log1p(-logs)

    # The three directions are much alike, so they are searched along their Hessian's axes.
    directions = (logs, logs * doubts, logs * depths)
    weights = surface.weights.astype(np.float32)
    means = np.array([np.einsum("kn,kn->n", chances, one) for one in directions])
    weighted = chances * weights
    hessian = np.array([[np.vdot(row, b) for b in directions] for row in weighted * directions])
    precisions = np.array([0, 1, 1]) / _POWER_DEVIATION**2
    values, axes = np.linalg.eigh(hessian - (means * weights) @ means.T + np.diag(precisions))
    low, high = np.transpose([(-7, 7), *_POWER_BOUNDS])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        wanted = axes @ x[:3]
        taken = np.clip(wanted, low, high)
        log_scale, of_doubt, of_depth = taken.astype(np.float32)
        bent = depths * of_depth
        bent += log_scale + of_doubt * doubts
        np.exp(bent, out=bent)
        bent *= logs
        at = _floored(surface, bent - bent.max(axis=0), x[3])
        bent *= at.slopes()
        by_row = bent.sum(axis=0, dtype=np.float64)
        slopes = np.array([by_row.sum(), by_row @ doubts, np.vdot(bent, depths)])
        slopes = slopes * (wanted == taken) + precisions * wanted
        return at.nll + precisions @ wanted**2 / 2, np.append(slopes @ axes, _root_slope(at, x[3]))

    x, nll = minimise(
        objective,
        np.array([0, 0, 0, root]),
        np.append(np.maximum(values, 1), 4),
        np.array([(-np.inf, np.inf)] * 3 + [root_bounds]),
    )
    log_scale, of_doubt, of_depth = np.clip(axes @ x[:3], low, high)
    return Shape(np.exp(log_scale), (of_doubt, of_depth), x[3] ** 2 / surface.weights.sum(), nll)


def _first_root(surface: Surface, floor: bool) -> tuple[float, tuple[float, float]]:
    """Returns a floor's start and bounds as the root of a count, whose error is about 1/2."""
    if not floor:
        return 0, (0, 0)
    size = surface.weights.sum()
    most = np.sqrt(_MAX_FLOOR * size)
    return min(np.sqrt(max(surface.floor * size, 1)), most), (most * 1e-4, most)


def _floored(surface: Surface, logits: np.ndarray, root: float) -> Surface:
    return dataclasses.replace(surface, logits=logits, floor=root**2 / surface.weights.sum())


def _root_slope(at: Surface, root: float) -> float:
    size, trusted = at.weights.sum(), at.trusted.sum()
    return 2 * (at.floor * trusted / (1 - at.floor) - (size - trusted)) / root if root else 0
