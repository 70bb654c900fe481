"""The parts of a calibration that treat all classes alike: a scale, a bend and a floor."""

import dataclasses

import numpy as np

from keras_pcs.calibration.maps import ENTROPY_OFFSET
from keras_pcs.calibration.surface import Surface, minimise

_POWER_DEVIATION = 0.15
# Above this, a larger logit of one sigmoid could give a smaller probability.
_MAX_POWER = 0.45
_MAX_FLOOR = 0.25
# What a bend or a floor must gain, in nats and as a share of the NLL, to be worth its layers.
_GAIN_NEEDED = 2.0
_SHARE_NEEDED = 0.001


@dataclasses.dataclass(frozen=True)
class Shape:
    """Logits times `scale * (entropy + 0.05) ** power`, then a floor; and the NLL that it gives."""

    scale: float
    power: float
    floor: float
    nll: float


def fit_shape(surface: Surface, *, bend: bool = False, floor: bool = False) -> Shape:
    """Fits a scale and, if asked, a power and a floor. The surface's own floor is only a start."""
    size = surface.weights.sum()
    curvatures = surface.scale_curvatures
    of_scale = curvatures.sum() + 1
    # Centred, so that the power and the scale do not pull at each other.
    doubts = np.log(surface.entropies + ENTROPY_OFFSET)
    centre = curvatures @ doubts / of_scale
    doubts = doubts - centre

    # The floor is searched as the root of a count of labels, whose error is always about 1/2.
    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        log_scale, power, root = x
        factors = np.exp(log_scale + power * doubts).astype(np.float32)
        share = root**2 / size
        at = dataclasses.replace(surface, logits=surface.logits * factors, floor=share)
        slopes, pull = at.scale_slopes(), power / _POWER_DEVIATION**2
        trusted = at.trusted.sum()
        by_root = 2 * (share * trusted / (1 - share) - (size - trusted)) / root if root else 0
        return at.nll + pull * power / 2, np.array([slopes.sum(), slopes @ doubts + pull, by_root])

    most = np.sqrt(_MAX_FLOOR * size)
    roots = (most * 1e-4, most) if floor else (0, 0)
    (log_scale, power, root), nll = minimise(
        objective,
        np.array([0, 0, np.clip(np.sqrt(max(surface.floor * size, 1)), *roots)]),
        np.array([of_scale, curvatures @ doubts**2 + _POWER_DEVIATION**-2, 4]),
        np.array([(-7, 7), (-_MAX_POWER * bend, _MAX_POWER * bend), roots]),
    )
    return Shape(float(np.exp(log_scale - power * centre)), power, root**2 / size, nll)


def has_outliers(surface: Surface) -> bool:
    """Tells cheaply whether some labels are so unlikely that a floor would clearly help."""
    floors = np.array([[0.001], [0.01]])
    chances = (1 - floors) * np.exp(surface.label_logs) + floors / len(surface.logits)
    return bool((np.log(chances) @ surface.weights).max() + surface.nll > _GAIN_NEEDED)


def best_shape(surface: Surface, *, floor: bool) -> Shape:
    """Returns a scale, with a bend and, if allowed, a floor where each clearly helps."""
    plain = fit_shape(surface)
    price = max(_GAIN_NEEDED, _SHARE_NEEDED * plain.nll)
    full = fit_shape(surface, bend=True, floor=floor)
    if full.nll + price >= plain.nll:
        return plain
    if not floor:
        return full
    shapes = [plain, fit_shape(surface, bend=True), fit_shape(surface, floor=True), full]
    return min(shapes, key=lambda s: s.nll + price * (bool(s.power) + bool(s.floor)))
