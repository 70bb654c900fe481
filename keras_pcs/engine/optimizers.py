"""Reading the user's optimizer, and making one like it for a copy of their model.

A config is not enough. It lacks the weights that are excluded from decay, and which of several
optimizers each weight has, and both refer to variables that the copy does not share.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_pcs.models.compiling import compiled
from keras_pcs.models.weights import all_layers

_READINGS = 20  # Of a schedule, to find its peak.
_TRIAL_SHAPE = (2, 3)


def unwrapped(optimizer: Any) -> Any:
    """Removes loss scaling."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def parts_of(optimizer: Any) -> list[Any]:
    """Returns the optimizers that take the steps: those of a `MultiOptimizer`, or else the one."""
    optimizer = unwrapped(optimizer)
    return list(getattr(optimizer, "optimizers", [optimizer]))


def has_schedule(optimizer: Any) -> bool:
    """Tells whether it sets its own learning rate."""
    return any(map(_schedule, parts_of(optimizer)))


def steps_taken(model: keras.Model) -> int:
    """Returns how many batches a model's optimizer has seen, or 0 if it has none."""
    optimizer = unwrapped(getattr(model, "optimizer", None))
    return _batches_seen(optimizer) if isinstance(optimizer, keras.Optimizer) else 0


def rates_of(optimizer: keras.Optimizer) -> tuple[float, float]:
    """Returns the present rate and a schedule's peak so far. Of several optimizers, the highest."""
    last, peak = np.max([(0, 0), *map(_rates, parts_of(optimizer))], axis=0).tolist()
    return last, peak


class OptimizerRecipe(NamedTuple):
    """How to make an optimizer that steps as `template` does.

    Attributes:
        template: It is never changed.
        rate: A number or a schedule, or None for the template's own. Several optimizers keep the
            ratios of their peak rates, and a number is that of the highest.
        model: The user's model, to whose variables the template refers.
    """

    template: keras.Optimizer
    rate: Any
    model: keras.Model

    def describe(self) -> dict[str, Any]:
        """Returns all that shapes its steps."""
        inner = unwrapped(self.template)
        if not _is_multi(inner):
            return self._describe(inner)
        owners = self._owners()
        parts = list({id(part): part for part in owners}.values())
        return {
            "name": type(inner).__name__,
            "optimizers": list(map(self._describe, parts)),
            "owners": list(map(parts.index, owners)),
        }

    def build(self, network: keras.Model) -> keras.Optimizer:
        """Returns a new optimizer for a copy of the model."""
        inner = unwrapped(self.template)
        if not _is_multi(inner):
            return self._scaled(self._part(inner, network), network)
        owners = self._owners()
        parts = {id(part): self._part(part, network) for part in dict.fromkeys(owners)}
        table = {id(w): parts[id(part)] for w, part in zip(network.weights, owners, strict=True)}
        several = type(inner)(lambda weight: table[id(weight)], inner.loss_scale_factor)
        return self._scaled(several, network)

    def copies(self) -> int:
        """Returns how many copies of the weights its state holds. Of several, the most frugal's."""

        def of(part: keras.Optimizer) -> int:
            new = type(part).from_config(self._config(part))
            new.build([keras.Variable("zeros", _TRIAL_SHAPE, "float32")])
            return sum(tuple(own.shape) == _TRIAL_SHAPE for own in new.variables)

        return min(map(of, parts_of(self.template)))

    def _owners(self) -> list[keras.Optimizer]:
        """The user's map need not know a weight that is not trained, so that gets any optimizer."""
        inner = unwrapped(self.template)
        trained = {id(w): inner._optimizer_map(w) for w in self.model.trainable_weights}
        spare = next(iter(trained.values()), None) or keras.optimizers.SGD()
        return [trained.get(id(weight), spare) for weight in self.model.weights]

    def _config(self, part: keras.Optimizer) -> dict[str, Any]:
        config = _config_with_schedule(part)
        if callable(self.rate):
            config["learning_rate"] = self.rate
        elif self.rate is not None:
            peak = rates_of(self.template)[1] if part is not unwrapped(self.template) else 0
            config["learning_rate"] = float(self.rate) * (_rates(part)[1] / peak if peak else 1)
        # So short a training would hardly move an average, so the weights themselves are scored.
        # One that is written back as training goes on is a part of the steps.
        config["use_ema"] = bool(config.get("use_ema") and config.get("ema_overwrite_frequency"))
        return config

    def _describe(self, part: keras.Optimizer) -> dict[str, Any]:
        config = self._config(part) | {"name": type(part).__name__}
        config["undecayed"] = _undecayed(part, self.model.weights) or None
        # Options that are off are left out, so that a Keras which adds one still finds the journal.
        return {name: v for name, v in config.items() if v is not None and v is not False}

    def _part(self, part: keras.Optimizer, network: keras.Model) -> keras.Optimizer:
        new, weights = type(part).from_config(self._config(part)), network.weights
        if undecayed := _undecayed(part, self.model.weights):
            new.exclude_from_weight_decay(var_list=[weights[index] for index in undecayed])
        if patterns := getattr(part, "exclude_layers", None):  # Muon's. A copy's paths may differ.
            new.exclude_layers = [
                f"^{re.escape(own.path)}$"
                for theirs, own in zip(self.model.weights, weights, strict=True)
                if any(re.search(pattern, theirs.path) for pattern in patterns)
            ]
        return new

    def _scaled(self, optimizer: keras.Optimizer, network: keras.Model) -> keras.Optimizer:
        """`compile` goes by the outermost model's policy, which a copy or a student lacks."""
        own = getattr(self.model, "optimizer", None)
        for scaler in (self.template, own):
            if isinstance(scaler, keras.optimizers.LossScaleOptimizer):
                # From a higher scale than training ended at, the first steps would be skipped.
                scale = scaler.dynamic_scale.numpy() if scaler.built else scaler.initial_scale
                return type(scaler)(optimizer, float(scale), scaler.dynamic_growth_steps)
        is_half = any(layer.compute_dtype == "float16" for layer in all_layers(network))
        is_needed = is_half and own is None and not optimizer.loss_scale_factor
        return keras.optimizers.LossScaleOptimizer(optimizer) if is_needed else optimizer


def _is_multi(optimizer: keras.Optimizer) -> bool:
    return hasattr(optimizer, "optimizers")  # Older releases of Keras have no such class.


def _schedule(optimizer: Any) -> Callable[..., Any] | None:
    rate = getattr(optimizer, "_learning_rate", None)  # Keras shows only its present value.
    return rate if callable(rate) else None


def _config_with_schedule(optimizer: keras.Optimizer) -> dict[str, Any]:
    """Holds a schedule itself, since users' own often have no config."""
    if (schedule := _schedule(optimizer)) is None:
        return optimizer.get_config()
    stand_in = object.__new__(type(optimizer))
    vars(stand_in).update(vars(optimizer), _learning_rate=0.0)
    return {**stand_in.get_config(), "learning_rate": schedule}


def _undecayed(optimizer: keras.Optimizer, weights: Sequence[keras.Variable]) -> list[int]:
    keys = getattr(optimizer, "_exclude_from_weight_decay", ())
    pattern = getattr(optimizer, "_exclude_from_weight_decay_pattern", None)
    return [
        index
        for index, weight in enumerate(weights if keys or pattern else ())
        if optimizer._var_key(weight) in keys or (pattern and pattern.search(weight.name))
    ]


def _batches_seen(optimizer: keras.Optimizer) -> int:
    """`iterations` counts updates, but a schedule is given the batches."""
    return int(optimizer.variables[0].numpy())


def _rates(optimizer: keras.Optimizer) -> tuple[float, float]:
    schedule = _schedule(optimizer)
    if not isinstance(schedule, keras.optimizers.schedules.LearningRateSchedule):
        return (float(keras.ops.convert_to_numpy(optimizer.learning_rate)),) * 2
    # JAX would compile each of its operations apart.
    rate_at = compiled(schedule.__call__) if keras.backend.backend() == "jax" else schedule
    steps = np.linspace(0, _batches_seen(optimizer), _READINGS, dtype=int)
    rates = [float(rate_at(keras.ops.convert_to_tensor(step))) for step in steps]
    return rates[-1], max(rates)
