"""The user's training run: the model as it was passed in, and its store."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import keras

from keras_pcs.models.blocks import Blocks, BlockSpec, find_blocks
from keras_pcs.predecessors.fingerprints import checksum, fingerprint
from keras_pcs.predecessors.manifest import best_epochs
from keras_pcs.predecessors.reader import StoreReader


@dataclasses.dataclass(frozen=True)
class Run:
    """A model beside its predecessors.

    Attributes:
        blocks: Those that are searched.
        checksums: Of each of the model's weights, when it was passed in.
    """

    model: keras.Model
    reader: StoreReader
    blocks: Blocks
    checksums: list[Any]

    @classmethod
    def open(cls, model: keras.Model, folder: Path, blocks: BlockSpec) -> Self:
        """Opens the model's store, and refuses one that leaves nothing to search."""
        reader = StoreReader(folder, model)
        if len(reader.constants) == len(model.weights):
            raise ValueError(
                f"{str(folder)!r} holds just one set of weights, so there is nothing to combine. "
                "Store more epochs, or use `keras_pcs.calibrate`."
            )
        found = reader.manifest.blocks if blocks is None else find_blocks(model, blocks)
        return cls(model, reader, found, [checksum(weight.numpy()) for weight in model.weights])

    @property
    def state(self) -> str:
        """A name for the model's weights."""
        return fingerprint(self.checksums)

    @property
    def own_epoch(self) -> float | None:
        """The last predecessor, if that has the model's weights."""
        return self.reader.epochs[-1] if self.checksums == self._last_stored else None

    @property
    def fixed(self) -> set[int]:
        """The weights that are the same in the model and in every predecessor."""
        stored = self._last_stored
        return {index for index in self.reader.constants if self.checksums[index] == stored[index]}

    @property
    def logged_stops(self) -> list[float]:
        """The epochs that were the best by some figure that `fit` logged."""
        return sorted(set(best_epochs(self.reader.manifest.entries).values()))

    @property
    def _last_stored(self) -> list[Any]:
        return self.reader.entry(self.reader.epochs[-1]).checksums
