"""What makes two calls the same search, so that one may resume the other's journal."""

import dataclasses
import json
from typing import Any

import keras
import numpy as np
import scipy.special

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.data.reading import TrainingData
from keras_pcs.evaluation.evaluator import Evaluator
from keras_pcs.evaluation.fine_tuning import FineTuner, optimizer_config
from keras_pcs.models.head import Head
from keras_pcs.models.weights import all_layers
from keras_pcs.predecessors.manifest import fingerprint
from keras_pcs.search.objectives import Objective

_PROBE_SIZE = 32


def describe_network(evaluator: Evaluator) -> dict[str, Any]:
    """Describes the store and the model, without the names that change when it is rebuilt."""
    network, entries = evaluator.working.network, evaluator.reader.manifest.entries
    layers = [
        [type(layer).__name__, layer.compute_dtype, getattr(layer, "rate", None), layer.trainable]
        for layer in all_layers(network)
    ]
    head = evaluator.working.head
    return {
        "store": fingerprint([entry.epoch, entry.checksums, entry.logs] for entry in entries),
        "blocks": fingerprint(evaluator.blocks.items()),
        "layers": fingerprint([_plain(layers), [weight.trainable for weight in network.weights]]),
        "head": [head.output.position, head.from_logits],
    }


def describe_fine_tuning(tuner: FineTuner) -> dict[str, Any]:
    """Describes the fine-tuning. A loss that is no name is left to `probe_loss`."""
    settings = tuner.settings
    config = {**optimizer_config(tuner.optimizer), "name": type(tuner.optimizer).__name__}
    # Options that are off are left out, so that a Keras which adds one still finds the journal.
    optimizer = {name: v for name, v in config.items() if v is not None and v is not False}
    weights = sorted((settings.class_weight or {}).items())
    return _plain(
        {
            "optimizer": optimizer,
            "losses": [loss for loss in keras.tree.flatten(tuner.loss) if isinstance(loss, str)],
            "epochs": settings.epochs,
            "steps_per_epoch": settings.steps_per_epoch,
            "class_weight": [[int(label), float(weight)] for label, weight in weights],
        }
    )


def describe_strategy(strategy: Any) -> list[Any]:
    """Describes a strategy's settings."""
    return _plain([type(strategy).__name__, dataclasses.asdict(strategy)])


def probe_objective(objective: Objective, evaluator: Evaluator) -> list[float]:
    """Returns the objective's value on fixed predictions, which tells it from any other."""
    samples, rng = evaluator.samples, np.random.default_rng(0)
    shape = (len(samples), evaluator.working.head.num_classes)
    logits = rng.normal(size=shape)
    logits[np.arange(len(samples)), samples.labels] += 1
    raw: Predictions = samples.predictions(logits)
    return [objective(raw, samples.predictions(logits / 2))]


def probe_model(evaluator: Evaluator) -> list[float]:
    """Returns some logits of the loaded model. They show what its weights and layer types do not.

    A model that is random at inference has none that would come again.
    """
    samples = evaluator.samples.take(np.s_[:_PROBE_SIZE])
    first, second = (evaluator.working.predict(samples).logits for _ in range(2))
    if not np.allclose(first, second, rtol=1e-3, atol=1e-3, equal_nan=True):
        return []
    return (first[np.arange(len(first)), samples.labels] - first.mean(axis=1)).tolist()


def probe_loss(loss: Any, head: Head, training: TrainingData) -> list[float]:
    """Returns the loss's value on fixed predictions, with labels in the form that `fit` gives."""
    loss, size = head.output.pick(loss), training.batch_size
    if isinstance(loss, str):  # Some names mean something to `compile` alone.
        return []
    y_true: np.ndarray = np.arange(size) % head.num_classes
    if head.has_one_hot(training.first.y):
        y_true = np.eye(head.units)[y_true]
    elif head.units == 1 or head.output.pick(training.first.y).ndim > 1:
        y_true = y_true[:, None]
    y_pred = np.random.default_rng(0).normal(size=(size, head.units))
    if not head.from_logits:
        y_pred = (
            scipy.special.expit(y_pred) if head.units == 1 else scipy.special.softmax(y_pred, 1)
        )
    tensors = [keras.ops.convert_to_tensor(array, "float32") for array in (y_true, y_pred)]
    return [float(np.mean(keras.ops.convert_to_numpy(keras.losses.get(loss)(*tensors))))]


def _plain(value: Any) -> Any:
    """Returns `value` as it comes back from JSON."""
    return json.loads(json.dumps(value, default=_describe, sort_keys=True))


def _describe(value: Any) -> Any:
    is_schedule = isinstance(value, keras.optimizers.schedules.LearningRateSchedule)
    return [type(value).__name__, vars(value)] if is_schedule else str(value)
