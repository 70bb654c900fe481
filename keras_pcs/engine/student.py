"""Training the working network to predict what some teachers of its own architecture predict."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_pcs.data.batches import Batch
from keras_pcs.engine.training import TRAINING_COST, Trainer
from keras_pcs.engine.working import WorkingModel, run_bypassed
from keras_pcs.models.heads.masks import mask_of
from keras_pcs.models.weights import all_layers
from keras_pcs.scoring.tasks.samples import Samples


class Teacher(NamedTuple):
    """A network's `loose` weights, and the temperature that calibrates each of its heads."""

    weights: Mapping[int, np.ndarray]
    temperatures: Sequence[float]


class Student(keras.Model):
    """The working network and its teachers, in one compiled step.

    Dropout is off, since a student is short of fit and not of regularisation. Batch norm uses each
    batch's statistics. A batch may also bring labels, which then take the teachers' place. Its
    inputs are a tuple: the student's, and then the teachers' if those are to see others.

    Args:
        working: The network.
        optimizer: A new one.
        teachers: Their mean probabilities are the targets.
        temperatures: Those that calibrate the student's start. Without them, an overconfident one
            would spend its first steps on shrinking its logits, and wreck its features.
        softening: A further temperature for both sides, which brings out the unlikely classes.
        seed: The trainer's.

    Attributes:
        trainer: Takes its steps, on batches from `taught` and `labelled`.
    """

    def __init__(
        self,
        working: WorkingModel,
        optimizer: keras.Optimizer,
        teachers: Sequence[Teacher],
        temperatures: Sequence[float],
        softening: float,
        seed: int,
    ) -> None:
        super().__init__(name="student", dtype="float32", autocast=False)
        self._working, self.network, self._softening = lambda: working, working.network, softening
        self._temperatures = np.array([teacher.temperatures for teacher in teachers]) * softening
        self._own_temperatures = np.array(temperatures)
        self._teachers = [
            [self._holding(teacher.weights[index], index) for index in working.loose]
            for teacher in teachers
        ]
        self.built = True
        if any(layer.compute_dtype == "float16" for layer in all_layers(working.network)):
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        self.compile(optimizer, "categorical_crossentropy", **working.compile_options)
        self.trainer = Trainer(self, working, seed, cost=TRAINING_COST + len(teachers))

    def call(self, inputs: Any) -> Any:
        working, network = self._working(), self.network
        taught = []
        for weights in self._teachers:
            # A scope within another sees nothing of that one, so it is given every variable.
            own = {id(network.weights[i]): w for i, w in zip(working.loose, weights, strict=True)}
            with keras.StatelessScope([(v, own.get(id(v), v)) for v in network.variables]):
                taught.append(self._logits(run_bypassed(working.heads, [], network, inputs[-1])))
        outputs = run_bypassed(working.heads, working.norms, network, inputs[0])
        found = []
        for number, (head, logits) in enumerate(
            zip(working.heads, self._logits(outputs), strict=True)
        ):
            pairs = zip(taught, self._temperatures[:, number].tolist(), strict=True)
            targets = sum(ops.softmax(own[number] / heat) for own, heat in pairs) / len(taught)
            mask, counted = mask_of(head.output.pick(outputs)), ops.ones_like(logits[..., 0])
            if mask is not None and head.kind.rank and not head.kind.multi_label:
                counted = ops.cast(ops.reshape(mask, ops.shape(counted)), "float32")
            logits = logits / float(self._own_temperatures[number])
            found.append((logits, ops.stop_gradient(targets), counted))
        return found

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        total = sum(ops.sum(ops.cast(penalty, "float32")) for penalty in self.losses)
        for shares, (logits, targets, counted), weights in zip(
            y, y_pred, sample_weight, strict=True
        ):
            is_labelled = ops.sum(shares, axis=-1) > 0
            hard = -ops.sum(shares * ops.log_softmax(logits), axis=-1)
            # Softening shrinks the gradient by its square.
            soft = -ops.sum(targets * ops.log_softmax(logits / self._softening), axis=-1)
            soft *= self._softening**2 * counted / ops.maximum(ops.mean(counted), 1e-6)
            total += ops.mean(weights * ops.where(is_labelled, hard, soft))
        return total

    def taught(self, x: Any, weights: Any = None) -> Batch:
        """Returns a batch of inputs for the teachers to label, with a training batch's weights."""
        task, count = self._working().task, len(keras.tree.flatten(x)[0])
        shape = (count,) if task.is_plain else (count, 1)

        def weights_of(output: Any) -> np.ndarray:
            is_absent = isinstance(weights, Mapping) and output.name not in (None, *weights)
            own = None if is_absent else output.pick(weights)
            each = np.ones(count) if own is None else own.reshape(count, -1).max(axis=1)
            return each.astype("float32").reshape(shape)

        shares = [np.zeros((*shape, head.num_classes), "float32") for head in task.heads]
        return Batch((x,), shares, [weights_of(head.output) for head in task.heads])

    def labelled(self, samples: Samples, positions: np.ndarray, filled: np.ndarray) -> Batch:
        """Returns one of `full_batches` of held-out samples, with their own labels."""
        targets = self._working().task.descent_targets(samples, positions, len(filled))
        return Batch((samples.table.inputs(filled),), *targets)

    def _logits(self, outputs: Any) -> list[Any]:
        task = self._working().task
        return [task.descent_logits(head, head.tensor_logits(outputs)) for head in task.heads]

    def _holding(self, value: np.ndarray, index: int) -> keras.Variable:
        like = self.network.weights[index]
        return self.add_weight(
            shape=like.shape,
            dtype=like.dtype,
            initializer=lambda shape, dtype=None: ops.convert_to_tensor(value, dtype),
            trainable=False,
        )
