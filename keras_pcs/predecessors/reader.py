"""Reading a store, and putting combinations together from it."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path

import keras

from keras_pcs.models.blocks import Blocks
from keras_pcs.models.weights import Weights, all_layers, require_built, weight_positions
from keras_pcs.predecessors.manifest import Entry, read_manifest, tidy_epoch
from keras_pcs.predecessors.tensors import read_tensors

Shares = Mapping[float, float]
Combination = Mapping[str, float | Shares]


class StoreReader:
    """A store as it was when opened. It takes no lock.

    Args:
        folder: The store's folder, which must hold predecessors.
        model: A model that the store must fit.

    Attributes:
        epochs: Those worth searching, which leaves out any at which training had diverged.
        constants: The weights that are the same at all of those.
    """

    def __init__(self, folder: Path, model: keras.Model | None = None) -> None:
        manifest = read_manifest(folder)
        if manifest is None or not manifest.entries:
            raise FileNotFoundError(
                f"{str(folder)!r} holds no predecessors. Train with "
                "`callbacks=[PredecessorCheckpoint(directory)]`, or import the checkpoints of an "
                "earlier run with `PredecessorStore.from_checkpoints`."
            )
        if model is not None:
            require_built(model)
            if mismatch := manifest.mismatch(model):
                raise ValueError(f"{str(folder)!r} is from another network: {mismatch}.")
        self.folder = folder
        self.manifest = manifest
        self._entries = {entry.epoch: entry for entry in manifest.entries}
        self._sound = [entry for entry in manifest.entries if entry.finite] or manifest.entries
        self.epochs = [entry.epoch for entry in self._sound]
        self.constants = {
            index
            for index in range(len(manifest.weights))
            if len({entry.checksums[index] for entry in self._sound}) == 1
        }

    def entry(self, epoch: float) -> Entry:
        """Returns one predecessor's entry."""
        entry = self._entries.get(tidy_epoch(epoch))
        if entry is None:
            raise ValueError(
                f"Epoch {epoch} is not stored. The stored epochs are {list(self._entries)}."
            )
        return entry

    def distinct_epochs(self, indices: Collection[int]) -> list[float]:
        """Returns the epochs at which these weights differ. Of equal ones, the last stands."""
        states = {
            tuple(entry.checksums[index] for index in indices): entry.epoch for entry in self._sound
        }
        return sorted(states.values())

    def read(self, epoch: float, indices: Collection[int]) -> Weights:
        """Reads some weights of one predecessor."""
        return read_tensors(self.folder, self.manifest, self.entry(epoch), indices)

    def read_constants(self) -> Weights:
        """Reads the weights that are the same in every predecessor."""
        return self.read(self.epochs[-1], self.constants)

    def parts(
        self, model: keras.Model, names: Collection[str], blocks: Blocks | None = None
    ) -> Blocks:
        """Finds the weights that each name stands for: a block, a weight or a layer."""
        blocks = blocks or self.manifest.blocks
        known = {spec.label: [index] for index, spec in enumerate(self.manifest.weights)} | blocks
        for name in set(names) - known.keys():
            layers = [layer for layer in all_layers(model) if layer.name == name]
            if len(layers) != 1:
                raise ValueError(
                    f"{name!r} names no block, no weight and no single layer. The blocks are "
                    f"{list(blocks)}."
                )
            positions = weight_positions(model)
            known[name] = [positions[id(weight)] for weight in layers[0].weights]
        return {name: known[name] for name in names}

    def assemble(self, parts: Blocks, combination: Combination) -> Weights:
        """Returns the weights of the parts in `combination`, holding one predecessor at a time.

        Where parts overlap, the smaller one decides.
        """
        shares: dict[int, Shares] = {}
        for name in sorted(combination, key=lambda name: -len(parts[name])):
            shares |= dict.fromkeys(parts[name], self._shares(name, combination[name]))
        weights: Weights = {}
        for epoch in sorted({epoch for mix in shares.values() for epoch in mix}):
            wanted = [index for index, mix in shares.items() if epoch in mix]
            for index, value in self.read(epoch, wanted).items():
                share = shares[index][epoch]
                if share == 1 or index in self.constants or "float" not in value.dtype.name:
                    weights[index] = value  # Counters and flags have no mean: the latest stands.
                else:
                    weights[index] = weights.get(index, 0) + share * value.astype("float64")
        specs = self.manifest.weights
        return {i: value.astype(specs[i].dtype, copy=False) for i, value in weights.items()}

    def _shares(self, name: str, choice: float | Shares) -> Shares:
        mix = choice if isinstance(choice, Mapping) else {choice: 1.0}
        if not math.isclose(sum(mix.values()), 1, abs_tol=1e-4) or min(mix.values()) < 0:
            raise ValueError(
                f"The shares of {name!r} must be non-negative and sum to 1. Received: {dict(mix)}."
            )
        return {self.entry(epoch).epoch: float(share) for epoch, share in mix.items() if share}
