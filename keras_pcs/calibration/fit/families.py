"""Which fits suit an output: those of classes, or those of several labels.

No other fit asks what kind of output it is given.
"""

import abc
import dataclasses
import warnings

import numpy as np
from scipy import optimize

from keras_pcs.calibration.fit import labelwise
from keras_pcs.calibration.fit.absent_classes import absent_classes
from keras_pcs.calibration.fit.class_scaling import scale_classes
from keras_pcs.calibration.fit.evidence import effective_weights
from keras_pcs.calibration.fit.regularised import fit_regularised
from keras_pcs.calibration.fit.temperature import TemperatureFit
from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.scoring.predictions import Predictions

# In nats of summed NLL, of which a calibrated model has about four for each mistake.
_LEAST_EVIDENCE, _MANY_MISTAKES = 8.0, 30
_SHARPENING = 0.4  # The deviation of a prior on the logarithm of the temperature.


@dataclasses.dataclass(frozen=True)
class Family(abc.ABC):
    """The calibrations that can be fitted to one output's predictions, `p`."""

    p: Predictions

    @abc.abstractmethod
    def uniform(self, temperature: float) -> Calibration:
        """Returns the calibration that is a temperature and nothing else."""

    @abc.abstractmethod
    def scaling(self, method: str) -> Calibration:
        """Fits no more than a temperature and a bias."""

    @abc.abstractmethod
    def regularised(self, *, linear: bool) -> Calibration:
        """Fits each part that the labels support, or with `linear` each that a head can hold."""

    @abc.abstractmethod
    def left_out(self) -> list[int]:
        """Returns the classes that keep their probability, since the data lack them."""

    def unless_separated(self, fitted: Calibration) -> Calibration:
        """Returns `fitted`, or a cautious temperature if it leaves next to no mistakes.

        Without mistakes, ever sharper predictions fit ever better, and the next mistake is ruinous.
        """
        p = self.p
        if np.count_nonzero(p.weights[~p.correct]) >= _MANY_MISTAKES:
            return fitted
        if effective_weights(p) @ rescale(p, fitted).losses >= _LEAST_EVIDENCE:
            return fitted
        fit = TemperatureFit(p)

        def posterior(log: float) -> float:
            # Only sharpening is doubted. A mistake that calls for softening is real.
            return fit.nll(np.exp(log)) + (min(log, 0) / _SHARPENING) ** 2 / 2

        if (temperature := fit.best_temperature()) < 1:
            found = optimize.minimize_scalar(
                posterior, bounds=(np.log(temperature), 0), method="bounded"
            )
            temperature = float(np.exp(found.x))
        return self.uniform(temperature)


class _OfClasses(Family):
    def uniform(self, temperature: float) -> Calibration:
        return Calibration(temperature)

    def scaling(self, method: str) -> Calibration:
        return scale_classes(self.p, method)

    def regularised(self, *, linear: bool) -> Calibration:
        return self.unless_separated(fit_regularised(self.p, linear=linear))

    def left_out(self) -> list[int]:
        return np.flatnonzero(absent_classes(self.p)).tolist()


class _OfLabels(Family):
    def uniform(self, temperature: float) -> Calibration:
        return labelwise.uniform(temperature, self.p.width)

    def scaling(self, method: str) -> Calibration:
        if method not in ("temperature", "grid"):
            return labelwise.fit_labels(self.p, scales=False)
        pooled = dataclasses.replace(self.p, origin=None)
        return self.uniform(scale_classes(pooled, method).temperature)

    def regularised(self, *, linear: bool) -> Calibration:
        lines = labelwise.fit_labels(self.p, scales=True)
        return self.unless_separated(lines if linear else labelwise.couple(self.p, lines))

    def left_out(self) -> list[int]:
        return []  # A label that the data lack borrows the others' calibration.

    def unless_separated(self, fitted: Calibration) -> Calibration:
        # Without any positive, nothing was fitted.
        return super().unless_separated(fitted) if self.p.labels.any() else fitted


def family_of(p: Predictions) -> Family:
    """Returns the family that suits one output."""
    return _OfLabels(p) if p.is_multi_label else _OfClasses(p)


def warn_if_absent(p: Predictions) -> None:
    """Warns of the classes that a calibration has to leave as they are."""
    for absent in filter(None, (family_of(own).left_out() for own in p.by_output())):
        warnings.warn(
            f"The data have no sample of class {', '.join(map(str, absent[:10]))}"
            f"{' and others' if absent[10:] else ''}, though the model often predicts it. Such a "
            "class is not calibrated, and keeps its probability. Use data with every class, and "
            "shuffle sorted data before splitting them.",
            UserWarning,
            stacklevel=3,
        )
