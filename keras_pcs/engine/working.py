"""The one copy of the user's model on which every candidate is run."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.calibrators import Calibrator, calibrator_for_model
from keras_pcs.data.batches import Batch, map_arrays
from keras_pcs.data.reading import TrainingData
from keras_pcs.data.tables import Table
from keras_pcs.engine.batch_norm import Reestimator, adaptable_layers, batch_statistics
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.cache import DeviceCache
from keras_pcs.engine.replicas import Replicas
from keras_pcs.models.copy.augmentation import without_augmentation
from keras_pcs.models.copy.model import as_tensors, copy_model
from keras_pcs.models.heads.detect import Hints, read_heads
from keras_pcs.models.heads.head import Head, bypassing
from keras_pcs.models.heads.masks import mask_of
from keras_pcs.models.heads.outputs import Output, all_outputs
from keras_pcs.models.heads.padding import has_lost_mask, padding_mask, skip_padding_in_training
from keras_pcs.models.heads.probe import holds_for, is_direct, without_linear
from keras_pcs.models.preprocessors import has_preprocessor
from keras_pcs.models.weights import (
    Values,
    Weights,
    all_layers,
    copy_weights,
    transfer_weights,
    write_weights,
)
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.factory import task_for
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.storage.disk_weights import ParkedWeights

_PROBE_SIZE = 4
REFRESH_SAMPLES = 2048


class WorkingModel:
    """A copy whose weights are swapped, so that each of its steps is compiled only once.

    Args:
        model: The user's model, which is never changed.
        inputs: A batch of inputs.
        hints: The user's word on its outputs.
        labels: That batch's labels.
        heads: The scored heads, where they are already known.
        constants: The weights that training never changed. They stay frozen.
        fixed: Those among them in which no candidate differs from `model`.

    Attributes:
        loose: The other weights. Only they are ever assigned.
        meter: Is told of each batch's samples. One that is trained on counts for more.
    """

    def __init__(
        self,
        model: keras.Model,
        inputs: Any,
        *,
        hints: Hints | None = None,
        labels: Any = None,
        heads: tuple[Head, ...] | None = None,
        constants: set[int] | None = None,
        fixed: Collection[int] = (),
    ) -> None:
        self.original, self.fixed = model, fixed
        self.loose = [index for index in range(len(model.weights)) if index not in fixed]
        self.meter: Callable[[int], None] = lambda count: None
        sample = map_arrays(lambda array: array[:_PROBE_SIZE], inputs)
        self.replicas = Replicas(model)
        with self.replicas.scope():
            self.network = copy_model(model, sample)
        if has_preprocessor(model):
            self.network.preprocessor = None  # The data come preprocessed.
        loss, self._sample = getattr(model, "loss", None), sample
        self.heads = heads or read_heads(
            self.network, sample, hints or Hints(), loss=loss, labels=labels
        )
        self._lost_masks = [h.output for h in self.heads if has_lost_mask(self.network, h, sample)]
        skip_padding_in_training(self.network, self._lost_masks)
        self.norms = adaptable_layers(self.network, constants or set())
        _freeze(self.network, constants or set())
        self.compile_options = _compile_options(model)
        self._refresher: Reestimator | None = None
        self._follow_heads()

    def confirm_heads(self, table: Table) -> None:
        """Tests on every sample that calibration folds into the heads' weights, as a few showed.

        A head for which it does not is calibrated after its output from now on. Unless the graph
        rules out any doubt, this predicts the samples twice.
        """

        def confirmed(head: Head) -> Head:
            if head.linear is None or is_direct(self.network, head):
                return head
            batches = (even.inputs(filled) for _, filled in even.full_batches())
            if holds_for(self.network, head, self.outputs, batches):
                return head
            return without_linear(self.network, head, self._sample)

        even = self.evened(table)
        if (heads := tuple(map(confirmed, self.heads))) != self.heads:
            self.heads = heads
            self._follow_heads()

    @functools.cached_property
    def blueprint(self) -> Blueprint:
        """What results are built from. It may take another copy, so it is made only when needed."""
        model, heads = without_augmentation(self.original, self.heads, self._sample)
        return Blueprint(model, heads, self._sample)

    def detached_blueprint(self) -> Blueprint:
        """Returns one that has the `fixed` weights, whatever becomes of the user's model."""
        model = copy_model(self.blueprint.model, self._sample)
        transfer_weights(self.network, model, self.fixed)
        return dataclasses.replace(self.blueprint, model=model)

    def calibrator(self, method: str | None) -> Calibrator:
        """Returns the way to calibrate it that `method` names."""
        return calibrator_for_model(method, self.network, self.heads, self._sample)

    @property
    def other_outputs(self) -> list[Output]:
        """The outputs that are not scored."""
        return [] if self.heads[0].output == Output() else self._survey[2]

    def load(self, weights: Values) -> None:
        """Assigns some or all of the weights."""
        write_weights(self.network, weights)

    def weights(self) -> Weights:
        """Returns a copy of all the weights."""
        return copy_weights(self.network)

    def predict(
        self, samples: Samples, *, batchwise: bool = False, cache: DeviceCache | None = None
    ) -> Predictions:
        """Runs the network on the samples.

        Args:
            samples: What to predict.
            batchwise: Whether batch norm uses each batch's own statistics, which spares
                re-estimating them. It spoils the stored ones.
            cache: Where to keep the inputs. It knows them by their rows, so it serves one table.
        """
        view = self._batchwise if batchwise else self._plain
        logits = np.empty((len(samples.owners), self.task.num_classes))
        table = self.evened(samples.table)
        for positions, filled in table.full_batches():
            read = functools.partial(table.inputs, filled)
            inputs = cache.get(table.rows[filled].tobytes(), read) if cache else read()
            self.task.write_logits(logits, samples, positions, view.predict_on_batch(inputs))
            self.meter(len(positions))
        return samples.predictions(logits)

    def outputs(self, inputs: Any) -> Any:
        """Runs the network on one batch, up to its logits."""
        return self._plain.predict_on_batch(inputs)

    def predict_finite(self, samples: Samples, name: str) -> Predictions:
        """Predicts the samples of the argument `name`, and refuses NaN or infinity by its row."""
        predictions = self.predict(samples)
        failed = samples.owners[~predictions.finite]
        rows = np.unique(samples.table.rows[failed])
        if len(rows):
            advice = "Look there for missing or extreme inputs, and mend or remove those samples."
            if len(rows) == len(samples):
                advice = "Check whether training diverged, and the inputs for missing values."
            raise ValueError(
                f"The model predicts NaN or infinity for {len(rows)} of the {len(samples)} samples "
                f"in `{name}`, first in row {rows[0]}. {advice}"
            )
        self._refuse_masked_labels(samples, predictions)
        return predictions

    def _refuse_masked_labels(self, samples: Samples, p: Predictions) -> None:
        """A mask follows the inputs alone. A candidate that has diverged may have logits as low."""
        own = np.concatenate([q.logits[np.arange(len(q)), q.labels] for q in p.pieces()])
        hidden = np.any([head.hides(own) for head in self.heads], axis=0)
        if len(rows := np.unique(samples.table.rows[samples.owners[hidden & (p.weights > 0)]])):
            raise ValueError(
                f"The mask of the model's softmax rules out the label of {len(rows)} of the "
                f"samples, first in row {rows.min()}. No calibration can give such a label any "
                "probability. Correct the mask or the label, or give those samples a weight of 0."
            )

    def evened(self, table: Table) -> Table:
        """Returns the table, in batches that the replicas can share."""
        return dataclasses.replace(table, batch_size=self.replicas.batch_size(table.batch_size))

    def refresh(self, training: TrainingData, seed: int, size: int = REFRESH_SAMPLES) -> None:
        """Re-estimates batch-norm statistics on training samples, and changes nothing else."""
        if not self.norms:
            return

        def step(batch: Batch) -> None:
            self._batchwise.predict_on_batch(batch.x)
            self.meter(training.batch_size)

        if self._refresher is None:
            self._refresher = self.reestimator(step, training.first)
        steps = math.ceil(self.task.fewer(size) / training.batch_size)
        epoch = self.replicas.even(training.source.epoch(seed))
        with self._refresher.over(itertools.islice(epoch, steps)) as batches:
            for batch in batches:
                step(batch)

    def reestimator(self, step: Callable[[Batch], object], batch: Batch) -> Reestimator:
        """Measures `step` on the user's weights, which are sound, and keeps what is loaded."""
        loaded, sound = (ParkedWeights.of(m, self.loose) for m in (self.network, self.original))
        (batch,) = self.replicas.even([batch])
        reestimator = Reestimator(self.norms, step, batch, lambda: self.load(sound))
        self.load(loaded)
        return reestimator

    @functools.cached_property
    def _survey(self) -> tuple[tuple[tuple[int, ...], ...], list[bool], list[Output]]:
        """Each head's shape, whether Keras gives it a mask, and the other outputs."""
        outputs = self.network(as_tensors(self._sample), training=False)
        own = [head.output.pick(outputs) for head in self.heads]
        scored = [head.output for head in self.heads]
        others = [output for output in all_outputs(self.network, outputs) if output not in scored]
        return tuple(tuple(t.shape) for t in own), [mask_of(t) is not None for t in own], others

    def _masks(self, head: Head, table: Table) -> list[np.ndarray] | None:
        def run(network: keras.Model, inputs: Any) -> Any:
            return keras.ops.cast(padding_mask(network, head, inputs, lost=lost), "int8")

        lost = head.output in self._lost_masks
        if not (lost or self._survey[1][self.heads.index(head)]):
            return None
        view, table = self._compiled(run), self.evened(table)
        masks: dict[int, np.ndarray] = {}
        for positions, filled in table.full_batches():
            masks.update(zip(positions, view.predict_on_batch(table.inputs(filled)), strict=False))
        return [masks[position] for position in range(len(table))]

    def _follow_heads(self) -> None:
        self.task = task_for(self.heads, lambda: self._survey[0], self._masks)
        self._plain = self._view([])
        self._batchwise = self._view(self.norms) if self.norms else self._plain

    def _view(self, batchwise: list[keras.Layer]) -> keras.Model:
        return self._compiled(functools.partial(run_bypassed, self.heads, batchwise))

    def _compiled(self, run: Callable[[keras.Model, Any], Any]) -> keras.Model:
        replicas = self.replicas
        with replicas.scope():
            view = _View(self.network, lambda network, x: run(network, replicas.own_part(x)))
            view.compile(optimizer=None, **self.compile_options)
        return view


def run_bypassed(
    heads: Sequence[Head], batchwise: list[keras.Layer], network: keras.Model, inputs: Any
) -> Any:
    """Runs `network` for inference, up to its logits, with `batchwise` on batch statistics."""
    with bypassing(heads, network), batch_statistics(batchwise):
        return network(inputs, training=False)


class _View(keras.Model):
    """Another way to run a network, with a compiled step of its own."""

    def __init__(self, network: keras.Model, run: Any) -> None:
        super().__init__(name="view", dtype="float32", autocast=False)
        self.network = network
        self._run = run
        self.built = True

    def call(self, inputs: Any) -> Any:
        return self._run(self.network, inputs)


def _compile_options(model: keras.Model) -> dict[str, Any]:
    if model.compiled:
        return {"jit_compile": model.jit_compile, "run_eagerly": model.run_eagerly}
    # Keras would decide by the layers that it sees, and the blend keeps the network's from it.
    return {} if all(layer.supports_jit for layer in all_layers(model)) else {"jit_compile": False}


def _freeze(network: keras.Model, constants: set[int]) -> None:
    """Freezes what training never changed, even if the user has since unfrozen it."""
    weights = network.weights
    changed = {id(weight) for index, weight in enumerate(weights) if index not in constants}
    for layer in all_layers(network):
        if layer.weights and not any(id(weight) in changed for weight in layer.weights):
            layer.trainable = False
    for index in constants:
        weights[index].trainable = False
