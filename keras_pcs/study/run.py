"""The user's training run: the model as it was passed in, and its store."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import keras

from keras_pcs.data.reading import USUAL_EPOCHS
from keras_pcs.engine.optimizers import steps_taken
from keras_pcs.models.blocks import Blocks, BlockSpec, find_blocks
from keras_pcs.models.copy.model import as_tensors
from keras_pcs.models.weights import copy_weights
from keras_pcs.predecessors.fingerprints import checksum, fingerprint
from keras_pcs.predecessors.manifest import Entry, Manifest, best_epochs
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.predecessors.snapshot import snapshot


@dataclasses.dataclass(frozen=True)
class Run:
    """A model beside its predecessors.

    Attributes:
        blocks: Those that are searched.
        checksums: Of each of the model's weights, when it was passed in.
        has_past: False for a model without a store, which is its own one predecessor.
    """

    model: keras.Model
    reader: StoreReader
    blocks: Blocks
    checksums: list[Any]
    has_past: bool = True

    @classmethod
    def open(cls, model: keras.Model, folder: Path, blocks: BlockSpec) -> Self:
        """Opens the model's store, and refuses one that leaves nothing to search."""
        reader = StoreReader(folder, model)
        if len(reader.constants) == len(model.weights):
            raise ValueError(
                f"{str(folder)!r} holds just one set of weights, so there is nothing to combine. "
                "Store more epochs, or leave out `directory`."
            )
        found = reader.manifest.blocks if blocks is None else find_blocks(model, blocks)
        return cls(model, reader, found, [checksum(weight.numpy()) for weight in model.weights])

    @classmethod
    def finished(cls, model: keras.Model, inputs: Any, blocks: BlockSpec) -> Self:
        """Returns the run of a model without a store. `inputs` are a batch for it."""
        reader = snapshot(Manifest.empty(model, blocks), copy_weights(model))
        reader.constants = _left_alone(model, inputs)
        checksums = reader.entry(reader.epochs[0]).checksums
        return cls(model, reader, reader.manifest.blocks, checksums, has_past=False)

    @property
    def state(self) -> str:
        """A name for the model's weights."""
        return fingerprint(self.checksums)

    @property
    def own_epoch(self) -> float | None:
        """The last predecessor, if that has the model's weights."""
        return self.reader.epochs[-1] if self.checksums == self._last_stored else None

    @property
    def own_entry(self) -> Entry | None:
        """The latest stored moment that has the model's weights, such as one that was restored."""
        entries = reversed(self.reader.manifest.entries) if self.has_past else iter(())
        return next((entry for entry in entries if entry.checksums == self.checksums), None)

    @property
    def fixed(self) -> set[int]:
        """The weights that are the same in the model and in every predecessor."""
        stored = self._last_stored
        return {index for index in self.reader.constants if self.checksums[index] == stored[index]}

    @property
    def logged_stops(self) -> list[float]:
        """The epochs that were the best by some figure that `fit` logged."""
        return sorted(set(best_epochs(self.reader.manifest.entries).values()))

    def require_past(self, user: str) -> None:
        """Refuses a model without a store, on behalf of something that reads its epochs."""
        if not self.has_past:
            raise ValueError(
                f"{user} needs the model's predecessors. Train with `PredecessorCheckpoint`, and "
                "pass its folder as `directory`."
            )

    def length(self, steps: int) -> float:
        """Returns for how many epochs of so many `steps` it was trained, or else a usual number."""
        if self.has_past:
            return self.reader.epochs[-1]
        # Steps that make no whole epochs are of another batch size, or of a part of the training.
        epochs, rest = divmod(steps_taken(self.model), steps)
        return USUAL_EPOCHS if rest or not epochs else epochs

    @property
    def _last_stored(self) -> list[Any]:
        return self.reader.entry(self.reader.epochs[-1]).checksums


def _left_alone(model: keras.Model, inputs: Any) -> set[int]:
    """Returns the weights that are neither trainable nor updated by their layers in training."""
    if type(model).train_step is not keras.Model.train_step:
        return set()  # It may assign any.
    with keras.StatelessScope() as scope:
        model(as_tensors(inputs), training=True)
    return {
        index
        for index, weight in enumerate(model.weights)
        if not weight.trainable and scope.get_current_value(weight) is None
    }
