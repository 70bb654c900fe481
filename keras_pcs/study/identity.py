"""What makes two calls the same search, so that one may resume the other's journal."""

import dataclasses
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

import keras
import numpy as np

from keras_pcs.data.reading import TrainingData
from keras_pcs.engine.fine_tuning import FineTuner
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.blocks import Blocks
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.kinds import Kind
from keras_pcs.models.weights import all_layers
from keras_pcs.predecessors.fingerprints import fingerprint
from keras_pcs.predecessors.manifest import Entry
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.scoring.tasks.task import Task
from keras_pcs.study.data import Data
from keras_pcs.study.objectives import Objective
from keras_pcs.study.run import Run
from keras_pcs.study.settings import SearchSettings

_PROBE_SIZE = 32

Probes = Mapping[str, Sequence[float]]


@dataclasses.dataclass(frozen=True)
class Identity:
    """What a journal is known by.

    Attributes:
        settings: Everything but a stage's own settings that decides a candidate's record, as JSON.
        probes: What the user's model and functions return for fixed arguments, since code cannot
            be compared. They need only be close, as they may come from other hardware.
        earlier: Turns it into what earlier formats knew the same search by.
    """

    settings: dict[str, Any]
    probes: Probes
    earlier: Callable[["Identity"], "Identity"] | None = None

    @property
    def key(self) -> str:
        """A name that is the same on every device."""
        return key_and_rate(self.settings)[0]

    def extended(self, **settings: Any) -> Self:
        """Returns that of another driver of the same search."""
        return dataclasses.replace(self, settings=self.settings | settings)


def key_and_rate(settings: Mapping[str, Any]) -> tuple[str, float]:
    """Parts the fine-tuning's rate, or 0 if it has no fixed one, from the other settings."""
    settings = json.loads(json.dumps(settings))
    optimizer = (settings.get("fine_tune") or {}).get("optimizer", {})
    fixed = isinstance(optimizer.get("learning_rate"), float)
    rate = optimizer.pop("learning_rate") if fixed else 0.0
    return fingerprint(sorted(settings.items())), rate


def describe_search(
    settings: SearchSettings,
    run: Run,
    data: Data,
    working: WorkingModel,
    fine_tuner: FineTuner | None,
) -> dict[str, Any]:
    """Returns an identity's settings."""
    strategy, split = settings.strategy, data.split
    return {
        **_describe_network(working, run.reader.manifest.entries, run.blocks),
        "model": run.state,
        "train_data": split.training_name,
        "validation_data": data.validation_name,
        "holdout": split.kind,
        "batch_sizes": [data.training.batch_size, split.validation.table.batch_size],
        "objective": [settings.objective.term_weights, settings.objective.calibrated],
        "strategy": as_json([type(strategy).__name__, dataclasses.asdict(cast(Any, strategy))]),
        "screened": settings.screened,
        "fine_tune": fine_tuner and _describe_fine_tuning(fine_tuner),
        "blend": settings.blend,
        "calibration": settings.method,
        "seed": settings.seed,
        **data.coding.to_settings(),
    }


def probe_search(
    objective: Objective,
    data: Data,
    working: WorkingModel,
    fine_tuner: FineTuner | None,
    samples: Samples,
) -> Probes:
    """Returns an identity's probes, on some samples. `working` must hold the user's weights."""
    task = working.task
    return {
        "model": _probe_model(working, samples),
        "objective": _probe_objective(objective, samples, task.num_classes),
        "loss": _probe_loss(fine_tuner.loss, task, samples, data.training) if fine_tuner else [],
        "split": _probe_split(data.split.ranking),
    }


def _describe_network(
    working: WorkingModel, entries: list[Entry], blocks: Blocks
) -> dict[str, Any]:
    """Describes the store and the model, without the names that change when it is rebuilt."""
    network, head = working.network, working.heads[0]
    layers = [
        [type(layer).__name__, layer.compute_dtype, getattr(layer, "rate", None), layer.trainable]
        for layer in all_layers(network)
    ]
    heads = [[h.output.position, h.from_logits, h.kind] for h in working.heads]
    is_usual = [h.kind for h in working.heads] == [Kind()]  # Its journals keep their names.
    return {
        "store": fingerprint([entry.epoch, entry.checksums, entry.logs] for entry in entries),
        "blocks": fingerprint(blocks.items()),
        "layers": fingerprint([as_json(layers), [weight.trainable for weight in network.weights]]),
        "head": [head.output.position, head.from_logits] if is_usual else as_json(heads),
    }


def _describe_fine_tuning(fine_tuner: FineTuner) -> dict[str, Any]:
    """Describes the fine-tuning. A loss that is no name is left to `_probe_loss`."""
    settings = fine_tuner.settings
    weights = sorted((settings.class_weight or {}).items())
    return as_json(
        {
            "optimizer": fine_tuner.recipe.describe(),
            "losses": [
                loss for loss in keras.tree.flatten(fine_tuner.loss) if isinstance(loss, str)
            ],
            "epochs": settings.epochs,
            "steps_per_epoch": settings.steps_per_epoch,
            "class_weight": [[int(label), float(weight)] for label, weight in weights],
        }
    )


def _probe_objective(objective: Objective, samples: Samples, num_classes: int) -> list[float]:
    """Returns the objective's value on fixed predictions, which tells it from any other."""
    logits = np.random.default_rng(0).normal(size=(len(samples.owners), num_classes))
    logits[np.arange(len(logits)), (samples.rows or samples).labels] += 1
    raw = samples.predictions(logits)
    del logits
    return [objective(raw, raw.mapped(lambda rows: rows.logits / 2))]


def _probe_model(working: WorkingModel, samples: Samples) -> list[float]:
    """Returns some logits of the loaded model. They show what its weights and layer types do not.

    A model that is random at inference has none that would come again.
    """
    samples = samples.take(np.s_[: working.task.fewer(_PROBE_SIZE)])
    first, second = (working.predict(samples) for _ in range(2))
    if not np.allclose(first.logits, second.logits, rtol=1e-3, atol=1e-3, equal_nan=True):
        return []
    parts = [p.take(np.s_[:: len(p) // (_PROBE_SIZE + 1) + 1]) for p in first.by_output()]
    leads = (p.logits[np.arange(len(p)), p.labels] - p.logits.mean(axis=1) for p in parts)
    return np.concatenate(list(leads)).tolist()


def _probe_loss(loss: Any, task: Task, samples: Samples, training: TrainingData) -> list[float]:
    """Returns the loss's values on fixed predictions, with labels in the form that `fit` gives."""

    def probe(head: Head) -> list[float]:
        own, (y_true, shape) = head.output.pick(loss), task.example(head, samples, training.first)
        if own is None or isinstance(own, str) or not shape:  # A name may be for `compile` alone.
            return []
        y_pred = np.random.default_rng(0).normal(size=shape)
        if not head.from_logits:
            y_pred = head.probabilities(y_pred)
        tensors = [keras.ops.convert_to_tensor(array, "float32") for array in (y_true, y_pred)]
        return [float(np.mean(keras.ops.convert_to_numpy(keras.losses.get(own)(*tensors))))]

    return [value for head in task.heads for value in probe(head)]


def _probe_split(ranking: Samples) -> list[float]:
    """Tells apart searches that rank on other samples, or with other groups."""
    units = 0 if ranking.units is None else zlib.crc32(ranking.units.tobytes())
    return [len(ranking), units, *[ranking.redundancy] * (ranking.redundancy > 1)]


def as_json(value: Any) -> Any:
    """Returns `value` as it comes back from JSON."""
    return json.loads(json.dumps(value, default=_describe, sort_keys=True))


def _describe(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return vars(value)
    is_schedule = isinstance(value, keras.optimizers.schedules.LearningRateSchedule)
    return [type(value).__name__, vars(value)] if is_schedule else str(value)
