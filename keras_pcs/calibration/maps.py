"""A calibration as a value: what it does to logits, what it is called, and its form in JSON.

Whatever is scored or descended on is calibrated here. `fold` writes the same map into a model.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import keras
import numpy as np
from scipy import special

from keras_pcs.scoring.arrays import mapped_probabilities
from keras_pcs.scoring.predictions import Predictions

# Added to an entropy before it is raised to a power, so that sure rows share one temperature.
ENTROPY_OFFSET = 0.05


@dataclass(frozen=True, eq=False)
class Calibration:
    """A map from a classifier's logits to calibrated ones.

    Unless it is for several labels, or comes from the method `"matrix"` or `"auto"`, it is no more
    than `logits / temperature + bias`. `apply` is right for every kind.

    Attributes:
        temperature: Above 1 it softens predictions, below 1 it sharpens them.
        bias: `None`, or one shift for each class. A common shift changes no probability, so it is
            stored with `bias[0] == 0`. For one sigmoid, the logit's shift is `bias[1]`.
        matrix: `None`, or `(classes, classes)`. The logits less their mean, times this matrix, are
            added to `logits / temperature + bias`.
        bend: `None`, or `(scale, a, b)`. Each log probability `x` so far then becomes the logit
            `x * scale * (entropy + 0.05) ** a * (1 - x) ** b`, with the entropy of its row.
        floor: The share of the uniform distribution that is mixed in last.
        by_label: `None`, or for a multi-label output a scale and a shift for each label,
            `(labels, 2)`. A label's logit becomes `logit / temperature * scale + shift`.
        coupling: `None`, or `(a, b, c, d)` beside `by_label`. Each such logit `x` then becomes
            `a * x + b + c * softplus(x) + d * log(n + 0.01)`, where `n` is the sum of the sample's
            uncalibrated probabilities. It lets labels compete, or come together.
        outputs: `None`, or for several outputs the calibration of each, in the order of `output`.
        axis: Where `apply` looks for the classes, as for `metrics.expected_calibration_error`.
    """

    temperature: float = 1.0
    bias: np.ndarray | None = None
    _: KW_ONLY
    matrix: np.ndarray | None = None
    bend: tuple[float, float, float] | None = None
    floor: float = 0.0
    by_label: np.ndarray | None = None
    coupling: tuple[float, float, float, float] | None = None
    outputs: "tuple[Calibration, ...] | None" = None
    axis: int | None = -1

    def __post_init__(self) -> None:
        if not 0 < self.temperature < np.inf:
            raise ValueError(
                f"`temperature` is {self.temperature!r}. Pass a finite positive number."
            )
        if not 0 <= self.floor < 1:
            raise ValueError(f"`floor` is {self.floor!r}. Pass a share of at least 0 and below 1.")
        vars(self).update(temperature=float(self.temperature), floor=float(self.floor))
        if self.bias is not None:
            bias = np.asarray(self.bias, dtype=np.float64)
            if bias.ndim != 1 or len(bias) < 2 or not np.isfinite(bias).all():
                raise ValueError(
                    f"`bias` is {self.bias!r}. Expected one finite number for each class. "
                    "For one sigmoid, pass `[0, shift]`."
                )
            vars(self)["bias"] = bias - bias[0]
        if self.matrix is not None:
            matrix = np.array(self.matrix, dtype=np.float64, ndmin=1)
            side = max(len(matrix if self.bias is None else self.bias), 2)
            if matrix.shape != (side, side) or not np.isfinite(matrix).all():
                raise ValueError(
                    f"`matrix` is {self.matrix!r}. Expected finite numbers, with one row and one "
                    "column for each class."
                )
            vars(self)["matrix"] = matrix
        if self.bend is not None:
            bend = np.asarray(self.bend, dtype=np.float64)
            if bend.shape != (3,) or not np.isfinite(bend).all() or bend[0] <= 0:
                raise ValueError(
                    f"`bend` is {self.bend!r}. Pass a finite positive scale and two finite powers."
                )
            vars(self)["bend"] = tuple(bend.tolist())
        if self.by_label is not None:
            lines = np.array(self.by_label, dtype=np.float64)
            if lines.shape[1:] != (2,) or not np.isfinite(lines).all() or (lines[:, 0] <= 0).any():
                raise ValueError(
                    f"`by_label` is {self.by_label!r}. Expected a positive scale and a finite "
                    "shift for each label."
                )
            vars(self)["by_label"] = lines
        if self.coupling is not None:
            numbers = np.asarray(self.coupling, dtype=np.float64)
            if numbers.shape != (4,) or not np.isfinite(numbers).all() or self.by_label is None:
                raise ValueError(
                    f"`coupling` is {self.coupling!r}. Pass four finite numbers, and `by_label`."
                )
            vars(self)["coupling"] = tuple(numbers.tolist())
        if self.outputs is not None:
            vars(self)["outputs"] = tuple(self.outputs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calibration) and (
            calibration_to_dict(self) == calibration_to_dict(other)
        )

    def __hash__(self) -> int:
        return hash((self.temperature, self.bend, self.floor))

    def apply(self, y_pred: Any, *, from_logits: bool = False, axis: Any = ...) -> np.ndarray:
        """Returns calibrated probabilities, in the shape of `y_pred`.

        Args:
            y_pred: Outputs of the kind that the calibration was fitted to.
            from_logits: Whether `y_pred` holds logits and not probabilities.
            axis: Where the classes are, if not where they were in the fit.

        Raises:
            ValueError: If these are not a classifier's outputs, or have other classes.

        Examples:
            >>> Calibration(temperature=2).apply([0.1, 0.8]).round(3).tolist()
            [0.25, 0.667]
        """
        if self.outputs is not None:
            raise ValueError(
                "This calibration is for several outputs. Apply each of its `outputs` to its own."
            )
        return mapped_probabilities(
            y_pred,
            from_logits,
            self.axis if axis is ... else axis,
            None if self.by_label is None else len(self.by_label),
            lambda logits, columns: calibrated_logits(logits, self, columns),
        )


def tempering(temperatures: Sequence[float]) -> Calibration:
    """Returns the calibration that has just a temperature for each output."""
    parts = tuple(map(Calibration, temperatures))
    return Calibration(outputs=parts) if parts[1:] else parts[0]


def rescale(p: Predictions, calibration: Calibration) -> Predictions:
    """Returns the predictions after calibration."""
    if calibration == Calibration():
        return p
    return p.mapped(lambda rows: rescaled_logits(rows, calibration))


def rescaled_logits(p: Predictions, calibration: Calibration) -> np.ndarray:
    """Returns the logits of `rescale`."""
    if calibration.outputs is None:
        return calibrated_logits(p.logits, calibration, p.columns)
    pairs = zip(p.by_output(), calibration.outputs, strict=True)
    return p.joined_logits(rescaled_logits(part, own) for part, own in pairs)


def calibrated_logits(
    logits: np.ndarray, calibration: Calibration, columns: np.ndarray | None = None
) -> np.ndarray:
    """Returns `(n, classes)` logits after calibration. `columns` picks from `by_label`."""
    if calibration.by_label is not None:
        scales, shifts = calibration.by_label[columns].T
        odds = np.diff(logits)[:, 0] / calibration.temperature * scales + shifts
        if calibration.coupling is not None:
            a, b, c, d = calibration.coupling
            odds = a * odds + b + c * np.logaddexp(0, odds) + d * logits[:, 0]
        return np.column_stack([np.zeros_like(odds), odds])
    num_classes = logits.shape[1]
    for name, values in (("bias", calibration.bias), ("matrix", calibration.matrix)):
        if values is not None and len(values) != num_classes:
            raise ValueError(
                f"The calibration has a {name} for {len(values)} classes, but the predictions "
                f"have {num_classes}. Fit it to this model's predictions."
            )
    if calibration.matrix is None:
        logits = logits / calibration.temperature
    else:
        logits = logits @ linear_map(calibration, num_classes)
    if calibration.bias is not None:
        logits += calibration.bias
    if calibration.bend is not None:
        scale, of_entropy, of_depth = calibration.bend
        logs = special.log_softmax(logits, axis=1)
        entropy = -np.einsum("nk,nk->n", np.exp(logs), logs)[:, None]
        logits = logs * (scale * (entropy + ENTROPY_OFFSET) ** of_entropy) * (1 - logs) ** of_depth
    if floor := calibration.floor:
        logits = np.log((1 - floor) * special.softmax(logits, axis=1) + floor / num_classes)
    return logits


def scaling_parameters(calibration: Calibration, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns one output's temperature and bias in the form that gradient descent trains.

    Args:
        calibration: No more than a temperature, and a bias for each class or label.
        width: The number of classes or labels.

    Returns:
        The logarithm of the logits' scale and then the bias, and a mask of those that were fitted.
    """
    bias = calibration.bias
    if calibration.by_label is not None and calibration.by_label[:, 1].any():
        bias = calibration.by_label[:, 1]
    values = np.append(-np.log(calibration.temperature), np.zeros(width) if bias is None else bias)
    return values, np.append(True, np.full(width, bias is not None))


def scaled_tensor(logits: Any, parameters: Any) -> Any:
    """Applies `scaling_parameters` to logits with the classes or labels last. Both are tensors."""
    return logits * keras.ops.exp(parameters[0]) + parameters[1:]


def linear_map(calibration: Calibration, num_classes: int) -> np.ndarray:
    """Returns the temperature and the matrix as one matrix, which multiplies raw logits."""
    scaling = np.eye(num_classes) / calibration.temperature
    matrix = calibration.matrix
    # Centring the matrix is centring the logits, so that log probabilities serve as well.
    return scaling if matrix is None else scaling + matrix - matrix.mean(axis=0)


def describe(calibration: Calibration) -> str:
    """Returns a name that fits into a sentence, such as "temperature scaling"."""
    if calibration == Calibration():
        return "the model as it was"
    if calibration.outputs is not None:
        names = set(map(describe, calibration.outputs))
        return names.pop() if len(names) == 1 else "scaling of each output"
    if calibration.coupling is not None:
        return "coupled scaling of each label"
    if calibration.by_label is not None and (calibration.by_label != [1, 0]).any():
        return "scaling of each label"
    if calibration.matrix is not None:
        name = "matrix scaling"
    else:
        name = "temperature scaling" if calibration.bias is None else "temperature and bias scaling"
    if calibration.bend is not None:
        name = f"confidence-dependent {name}"
    return f"{name} with a probability floor" if calibration.floor else name


def calibration_to_dict(calibration: Calibration) -> dict[str, Any]:
    """Returns the calibration as strict JSON, which `calibration_from_dict` restores exactly."""
    fields: dict[str, Any] = {
        "temperature": calibration.temperature,
        "bias": None if calibration.bias is None else calibration.bias.tolist(),
        "matrix": None if calibration.matrix is None else calibration.matrix.tolist(),
        "bend": None if calibration.bend is None else list(calibration.bend),
        "floor": calibration.floor,
    }
    if calibration.by_label is not None:
        fields["by_label"] = calibration.by_label.tolist()
    if calibration.coupling is not None:
        fields["coupling"] = list(calibration.coupling)
    if calibration.outputs is not None:
        fields["outputs"] = list(map(calibration_to_dict, calibration.outputs))
    if calibration.axis != -1:
        fields["axis"] = calibration.axis
    return fields


def calibration_from_dict(fields: dict[str, Any]) -> Calibration:
    """Restores a calibration. Parts that are left out do nothing."""
    # Ignoring a part from a later version would silently give other probabilities.
    if unknown := fields.keys() - vars(Calibration()).keys():
        raise ValueError(
            f"The calibration has unknown parts: {sorted(unknown)}. Upgrade keras-pcs to read it."
        )
    outputs: Any = fields.get("outputs") and tuple(map(calibration_from_dict, fields["outputs"]))
    return Calibration(**fields | {"outputs": outputs})
