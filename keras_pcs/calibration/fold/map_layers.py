"""A calibration map in Keras's own layers."""

import dataclasses
from typing import Any

import numpy as np
from keras import layers

from keras_pcs.calibration.fold.arithmetic import Arithmetic
from keras_pcs.calibration.maps import ENTROPY_OFFSET, Calibration, linear_map
from keras_pcs.models.heads.head import MASKED_LOGIT, Head
from keras_pcs.models.heads.kinds import CROWDING_OFFSET


@dataclasses.dataclass
class MapLayers(Arithmetic):
    """Makes the layers of one calibration.

    Attributes:
        head: The output's head.
        calibration: What they apply.
        unsquashed: Whether they are given the logits before its squash, and not the output.
        softened: What the head's weights have divided the logits by.
        masked: Whether a probability of 0 means that a mask rules the class out.
        mask_rank: The number of axes of the output's Keras mask, if it has one.
    """

    head: Head
    calibration: Calibration
    unsquashed: bool
    softened: float
    masked: bool
    mask_rank: int | None

    def logits(self, values: Any, prefix: str) -> Any:
        """Returns calibrated logits. A `log_softmax` head's are normalised.

        Args:
            values: A symbolic tensor.
            prefix: Starts the layers' names.
        """
        self.name_from(prefix)
        head, calibration = self.head, self.calibration
        exact = self.unsquashed or head.from_logits
        if self.mask_rank is not None and (self.masked or self.mask_rank == len(values.shape)):
            # Layers expect a mask without the last axis, and a softmax's has it. Its padding is 0.
            values = self.layer(layers.Masking, 0.0 if self.masked else MASKED_LOGIT)(values)
        values = self._permuted(values, head.kind.units_last)
        logits = self.affine(
            values if exact else self.read(head, values, self.masked), self.softened
        )
        # It changes nothing. Its weight keeps a list of all the weights, as `get_weights` and an
        # `.h5` file hold, from fitting a model that lacks these layers.
        logits = self._leaky(logits)
        if head.kind.multi_label:
            logits = self._of_labels(logits, calibration)
        elif head.units == 1:
            logits = self._of_two_classes(logits, calibration)
        else:
            logits = self._of_classes(logits, calibration)
            logits = self.activation("log_softmax", logits) if head.logs else logits
        return self._permuted(logits, head.kind.units_back)

    def _of_labels(self, logits: Any, calibration: Calibration) -> Any:
        odds = self.affine(logits, 1 / calibration.temperature)
        if calibration.by_label is not None:
            scales, shifts = calibration.by_label.T
            # `Rescaling` misreads a list of scales if channels come first by default. So the
            # negative odds are scaled, and then, with the sign turned, the others.
            odds = self.affine(self._leaky(odds, scales), -1)
            odds = self.affine(self._leaky(odds, scales), -1, shifts.tolist())
        if calibration.coupling is None:
            return odds
        a, b, c, d = calibration.coupling
        expected = self._total([self.activation("sigmoid", logits)])
        # The single column goes first. Keras 3.13 on TensorFlow takes a later one for a bias, if
        # the batch has as many samples as there are labels.
        terms = [
            self.affine(self.log(expected, CROWDING_OFFSET), d),
            self.affine(odds, a, b),
            self.affine(self.activation("softplus", odds), c),
        ]
        return self.layer(layers.Add)(terms)

    def _of_classes(self, logits: Any, calibration: Calibration) -> Any:
        size = logits.shape[-1]
        shift = np.zeros(size) if calibration.bias is None else calibration.bias
        if calibration.matrix is None:
            logits = self.affine(logits, 1 / calibration.temperature, shift.tolist())
        else:
            logits = self.linear(logits, linear_map(calibration, size), shift)
        if calibration.bend is not None:
            (logits,) = self._bent([self.activation("log_softmax", logits)], calibration.bend)
        if floor := calibration.floor:
            logits = self._floored(self.activation("softmax", logits), floor, size)
        return logits

    def _of_two_classes(self, odds: Any, calibration: Calibration) -> Any:
        """Keeps each class in a tensor of its own, as one sigmoid may have no axis for them."""

        def both(activation: str) -> list[Any]:
            return [self.activation(activation, z) for z in (odds, self.affine(odds, -1))]

        matrix = linear_map(calibration, 2)
        shift = 0.0 if calibration.bias is None else float(calibration.bias[1])
        odds = self.affine(odds, matrix[1, 1] - matrix[1, 0], shift)
        if calibration.bend is not None:
            odds = self.layer(layers.Subtract)(self._bent(both("log_sigmoid"), calibration.bend))
        if floor := calibration.floor:
            logs = [self._floored(shares, floor, 2) for shares in both("sigmoid")]
            odds = self.layer(layers.Subtract)(logs)
        return odds

    def _bent(self, logs: list[Any], bend: tuple[float, ...]) -> list[Any]:
        """Bends log probabilities, which come in one tensor or in one for each class."""
        scale, of_entropy, of_depth = bend
        # The bound keeps a masked logit of -inf from giving NaN.
        depths = [self.layer(layers.ReLU, -MASKED_LOGIT)(self.affine(x, -1)) for x in logs]
        shares = [self.activation("exponential", x) for x in logs]
        entropy = self._total([self._product(*pair) for pair in zip(shares, depths, strict=True)])
        factor = self.affine(self._power(entropy, ENTROPY_OFFSET, of_entropy), -scale)
        return [self._product(depth, self._power(depth, 1, of_depth), factor) for depth in depths]

    def _leaky(self, values: Any, scales: np.ndarray | None = None) -> Any:
        """Multiplies each unit's negative values by its scale, which is 1 by default."""
        shared = list(range(1, len(values.shape) - (scales is not None))) or None
        layer = self.layer(layers.PReLU, "ones", shared_axes=shared, trainable=False)
        values = layer(values)
        if scales is not None:
            layer.set_weights([scales.reshape(layer.alpha.shape)])
        return values

    def _permuted(self, values: Any, order: tuple[int, ...]) -> Any:
        return self.layer(layers.Permute, order)(values) if order else values

    def _floored(self, shares: Any, floor: float, size: int) -> Any:
        return self.log(self.affine(shares, 1 - floor), floor / size)

    def _total(self, parts: list[Any]) -> Any:
        if len(parts) > 1:
            return self.layer(layers.Add)(parts)
        options = {"use_bias": False, "kernel_initializer": "ones", "trainable": False}
        return self.layer(layers.Dense, 1, **options)(parts[0])

    def _product(self, *factors: Any) -> Any:
        return self.layer(layers.Multiply)(list(factors))

    def _power(self, values: Any, offset: float, exponent: float) -> Any:
        return self.activation("exponential", self.affine(self.log(values, offset), exponent))
