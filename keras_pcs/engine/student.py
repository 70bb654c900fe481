"""Training the working network to predict what some teachers predict."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_pcs.calibration.maps import Calibration
from keras_pcs.data.batches import Batch
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.training import TRAINING_COST, Trainer
from keras_pcs.engine.working import WorkingModel, run_bypassed
from keras_pcs.models.copy.model import copy_model
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.masks import mask_of
from keras_pcs.models.weights import initializer_of, write_weights
from keras_pcs.scoring.tasks.samples import Samples


class Teacher(NamedTuple):
    """One network of an ensemble.

    Attributes:
        weights: Of the working network, the `loose` ones. Of any other, all.
        temperatures: Those that calibrate its heads.
        share: Its weight in the mean, against the others'.
        blueprint: Its architecture, unless that is the working network's.
        calibration: What an ensemble applies in the place of the temperatures.
    """

    weights: Mapping[int, np.ndarray]
    temperatures: Sequence[float]
    share: float = 1.0
    blueprint: Blueprint | None = None
    calibration: Calibration | None = None


class Student(keras.Model):
    """The working network and its teachers, in one compiled step.

    Dropout is off, since a student is short of fit and not of regularisation. Batch norm uses each
    batch's statistics. A batch may also bring labels, which then take the teachers' place. Its
    inputs are a tuple: the student's, and then the teachers' if those are to see others.

    Args:
        working: The network.
        optimizer: A new one.
        teachers: The mean of their probabilities is the target.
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
        self._shares = np.array([teacher.share for teacher in teachers], float)
        self._shares /= self._shares.sum()
        self._teachers = [self._hold(teacher) for teacher in teachers]
        heads = [t.blueprint.heads if t.blueprint else working.heads for t in teachers]
        self._heads = lambda: heads  # Out of Keras's sight.
        self.built = True
        self.compile(optimizer, "categorical_crossentropy", **working.compile_options)
        self.trainer = Trainer(self, working, seed, cost=TRAINING_COST + len(teachers))

    def call(self, inputs: Any) -> Any:
        working, network = self._working(), self.network
        taught = [
            self._logits(heads, self._run(teacher, heads, inputs[-1]))
            for teacher, heads in zip(self._teachers, self._heads(), strict=True)
        ]
        outputs = run_bypassed(working.heads, working.norms, network, inputs[0])
        found = []
        for number, (head, logits) in enumerate(
            zip(working.heads, self._logits(working.heads, outputs), strict=True)
        ):
            heats, shares = self._temperatures[:, number].tolist(), self._shares.tolist()
            parts = zip(taught, heats, shares, strict=True)
            targets = sum(share * ops.softmax(own[number] / heat) for own, heat, share in parts)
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

    def _logits(self, heads: Sequence[Head], outputs: Any) -> list[Any]:
        task = self._working().task
        pairs = zip(task.heads, heads, strict=True)
        return [task.descent_logits(like, head.tensor_logits(outputs)) for like, head in pairs]

    def _hold(self, teacher: Teacher) -> keras.Model | list[keras.Variable]:
        """Returns a frozen network or, for the working network's architecture, just its weights."""
        if teacher.blueprint:
            network = copy_model(teacher.blueprint.model, teacher.blueprint.sample)
            write_weights(network, teacher.weights)
            network.trainable = False
            return network
        weights = self.network.weights
        return [
            self.add_weight(
                shape=weights[index].shape,
                dtype=weights[index].dtype,
                initializer=initializer_of(teacher.weights[index]),
                trainable=False,
            )
            for index in self._working().loose
        ]

    def _run(self, teacher: Any, heads: Sequence[Head], inputs: Any) -> Any:
        if isinstance(teacher, keras.Model):
            return run_bypassed(heads, [], teacher, inputs)
        network, loose = self.network, self._working().loose
        # A scope within another sees nothing of that one, so it is given every variable.
        own = {id(network.weights[i]): w for i, w in zip(loose, teacher, strict=True)}
        with keras.StatelessScope([(v, own.get(id(v), v)) for v in network.variables]):
            return run_bypassed(heads, [], network, inputs)
