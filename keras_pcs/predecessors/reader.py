"""Reading a store, and putting combinations together from it."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import keras
import numpy as np

from keras_pcs.models.blocks import Blocks
from keras_pcs.models.weights import Weights, all_layers, require_built, weight_positions
from keras_pcs.predecessors.manifest import Entry, read_manifest, tidy_epoch
from keras_pcs.predecessors.tensors import read_in_slices, read_tensors
from keras_pcs.storage.aligned import aligned_zeros

Shares = Mapping[float, float]
Combination = Mapping[str, float | Shares]

_NUMBERS_AT_ONCE = 2**20
_HUGE = 2**24  # A weight with more numbers is read in slices.


def require_combination(combination: object) -> None:
    """Refuses None, which is the `combination` of a result that is the user's own model."""
    if combination is None:
        raise ValueError(
            "`combination` is None. A result's is None where your own model won, whose weights "
            "you already have."
        )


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
        self._verified: dict[float, set[int]] = {epoch: set() for epoch in self._entries}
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
        entry = self.entry(epoch)
        verified = self._verified[entry.epoch]
        weights = read_tensors(self.folder, self.manifest, entry, indices, verified)
        verified.update(weights)
        return weights

    def parts(
        self, model: keras.Model, names: Collection[str], blocks: Blocks | None = None
    ) -> Blocks:
        """Finds the weights that each name stands for: a block, a weight or a layer."""
        require_combination(names)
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
        """Returns the weights of the parts in `combination`."""
        return dict(self.mix(self.shares(parts, combination)))

    def shares(self, parts: Blocks, combination: Combination) -> dict[int, Shares]:
        """Returns each weight's shares of the epochs. Where parts overlap, the smaller decides."""
        shares: dict[int, Shares] = {}
        for name in sorted(combination, key=lambda name: -len(parts[name])):
            shares |= dict.fromkeys(parts[name], self._shares(name, combination[name]))
        return shares

    def mix(self, shares: Mapping[int, Shares]) -> Iterator[tuple[int, np.ndarray]]:
        """Yields each weight's position and weighted mean, in order, holding a few at a time."""
        specs = self.manifest.weights
        ends = itertools.accumulate(math.prod(specs[index].shape) for index in shares)
        lots = {index: end // _NUMBERS_AT_ONCE for index, end in zip(shares, ends, strict=True)}
        for _, lot in itertools.groupby(shares, lots.get):
            sums = self._sum({index: shares[index] for index in lot})
            means = {index: np.asarray(sums.pop(index), specs[index].dtype) for index in list(sums)}
            yield from ((index, means.pop(index)) for index in shares if index in means)

    def _sum(self, shares: Mapping[int, Shares]) -> Weights:
        specs = self.manifest.weights
        huge = [
            i for i in shares if math.prod(specs[i].shape) > _HUGE and specs[i].dtype == "float32"
        ]
        weights: Weights = {index: self._sum_in_slices(index, shares[index]) for index in huge}
        shares = {index: mix for index, mix in shares.items() if index not in huge}
        for epoch in sorted({epoch for mix in shares.values() for epoch in mix}):
            wanted = [index for index, mix in shares.items() if epoch in mix]
            values = self.read(epoch, wanted)
            for index in wanted:
                value, share = values.pop(index), shares[index][epoch]
                if share == 1 or index in self.constants or "float" not in value.dtype.name:
                    weights[index] = value  # Counters and flags have no mean: the latest stands.
                else:  # In place, since one weight can be most of the model.
                    value = np.require(value, "f8" if value.itemsize == 8 else "f4", "W")
                    value *= share
                    if weights.setdefault(index, value) is not value:
                        weights[index] += value
                del value
        return weights

    def _sum_in_slices(self, index: int, shares: Shares) -> np.ndarray:
        total = aligned_zeros(self.manifest.weights[index].shape, "float32")
        for epoch, share in sorted(
            ({max(shares): 1} if index in self.constants else shares).items()
        ):
            where = self.folder, self.manifest, self.entry(epoch)
            for rows, part in read_in_slices(*where, index, 4 * _NUMBERS_AT_ONCE):
                total[rows] += share * part
        return total

    def _shares(self, name: str, choice: float | Shares) -> Shares:
        mix = choice if isinstance(choice, Mapping) else {choice: 1.0}
        if not math.isclose(sum(mix.values()), 1, abs_tol=1e-4) or min(mix.values()) < 0:
            raise ValueError(
                f"The shares of {name!r} must be non-negative and sum to 1. Received: {dict(mix)}."
            )
        return {self.entry(epoch).epoch: float(share) for epoch, share in mix.items() if share}
