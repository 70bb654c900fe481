"""Reading a store, and putting combinations together from it."""

import collections
import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import keras
import numpy as np

from keras_pcs.models.blocks import Blocks
from keras_pcs.models.weights import Weights, all_layers, require_built, weight_positions
from keras_pcs.predecessors.combination import (
    OWN_RUN,
    Combination,
    Predecessor,
    Reference,
    Shares,
    predecessor_of,
    require_combination,
)
from keras_pcs.predecessors.entry_files import EntryFiles
from keras_pcs.predecessors.manifest import Entry, Manifest, read_manifest
from keras_pcs.storage.aligned import aligned_zeros

_NUMBERS_AT_ONCE = 2**20
_HUGE = 2**24  # A weight with more numbers is read in slices.


class StoreReader:
    """A store as it was when opened. It takes no lock, and never writes.

    Wherever it takes a predecessor, a bare epoch is one of the user's own run.

    Args:
        folder: The store's folder, which must hold predecessors.
        model: A model that the store must fit.

    Attributes:
        epochs: Those of the user's own run that are worth searching, which leaves out any at which
            training had diverged.
        history: That run's learning rate and losses in each whole epoch, stored or not. Only the
            callback records them, so some or all may be missing.
        own_constants: The weights that are the same at all of `epochs`.
        constants: Those that every other run leaves the same too, so that no combination differs.
    """

    def __init__(self, folder: Path, model: keras.Model | None = None) -> None:
        manifest = read_manifest(folder)
        if manifest is None or not manifest.entries:
            raise FileNotFoundError(
                f"{str(folder)!r} holds no predecessors. Train with "
                "`callbacks=[PredecessorCheckpoint(directory)]`, or import the checkpoints of an "
                "earlier run with `PredecessorStore.from_checkpoints`. A search also works without "
                "a `directory`."
            )
        if model is not None:
            require_built(model)
            if mismatch := manifest.mismatch(model):
                raise ValueError(f"{str(folder)!r} is from another network: {mismatch}.")
        self.folder = folder
        self.manifest = manifest
        self._entries = _entries(manifest)
        self._elsewhere: dict[Predecessor, tuple[Path, Manifest]] = {}
        self._lenders: list[StoreReader] = []
        # By the files' names, which change with their contents.
        self._verified: dict[tuple[Path, ...], set[int]] = collections.defaultdict(set)
        self._sound = manifest.own_run.sound
        self.epochs = [entry.epoch for entry in self._sound]
        self.history = manifest.own_run.history
        self.own_constants = _constants(self._sound)
        self.constants = _constants([e for run in manifest.runs.values() for e in run.sound])

    def attach(self, folder: Path) -> None:
        """Reads further runs from another store of this network, in the place of any before.

        They must leave the `constants` as they are.
        """
        manifest = read_manifest(folder)
        if manifest and manifest.weights != self.manifest.weights:
            raise ValueError(f"{str(folder)!r} is from another network. Delete that folder.")
        for key in [key for key in self._elsewhere if key.run > OWN_RUN]:
            del self._elsewhere[key], self._entries[key]
        if manifest:
            further = {key: e for key, e in _entries(manifest).items() if key.run != OWN_RUN}
            self._add(further, folder, manifest)

    def borrow(self, run: int, other: "StoreReader") -> None:
        """Reads another store's own run under a negative number. It must share the `constants`."""
        entries = {Predecessor(run, epoch): other.entry(epoch) for epoch in other.epochs}
        self._add(entries, other.folder, other.manifest)
        self._lenders.append(other)  # A temporary store lasts only as long as its reader.

    def is_elsewhere(self, reference: Reference) -> bool:
        """Tells whether a predecessor is in one of those other stores."""
        return predecessor_of(reference) in self._elsewhere

    def epoch_of(self, checksums: list[int]) -> float | None:
        """Returns the last of `epochs` that has these weights."""
        return next((e.epoch for e in self._sound[::-1] if e.checksums == checksums), None)

    def epochs_of(self, run: int) -> list[float]:
        """Returns those of any run, in order."""
        return sorted(epoch for number, epoch in self._entries if number == run)

    def entry(self, reference: Reference) -> Entry:
        """Returns one predecessor's entry."""
        return self._entries[self._stored(reference)]

    def distinct_epochs(self, indices: Collection[int]) -> list[float]:
        """Returns those of `epochs` at which these weights differ. Of equals, the last stands."""
        states = {
            tuple(entry.checksums[index] for index in indices): entry.epoch for entry in self._sound
        }
        return sorted(states.values())

    def read(self, reference: Reference, indices: Collection[int]) -> Weights:
        """Reads some weights of one predecessor."""
        files = self._files(reference)
        weights = files.read(indices, verified := self._verified[files.paths])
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
        """Returns each weight's shares of predecessors. Of overlapping parts, the smaller wins."""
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
        for reference in sorted(set().union(*shares.values()), key=predecessor_of):
            wanted = [index for index, mix in shares.items() if reference in mix]
            values = self.read(reference, wanted)
            for index in wanted:
                value, share = values.pop(index), shares[index][reference]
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
        references = sorted(shares, key=predecessor_of)
        if index in self.constants:
            references, shares = references[-1:], {references[-1]: 1}
        for reference in references:
            for rows, part in self._files(reference).read_in_slices(index, 4 * _NUMBERS_AT_ONCE):
                total[rows] += shares[reference] * part
        return total

    def _shares(self, name: str, choice: Reference | Shares) -> Shares:
        mix: Shares = choice if isinstance(choice, Mapping) else {predecessor_of(choice): 1.0}
        if not math.isclose(sum(mix.values()), 1, abs_tol=1e-4) or min(mix.values()) < 0:
            raise ValueError(
                f"The shares of {name!r} must be non-negative and sum to 1. Received: {dict(mix)}."
            )
        shares: dict[Reference, float] = collections.defaultdict(float)
        for reference, share in mix.items():
            if share:
                shares[self._stored(reference).short] += float(share)
        return dict(shares)

    def _add(self, entries: dict[Predecessor, Entry], folder: Path, manifest: Manifest) -> None:
        self._entries |= entries
        self._elsewhere |= dict.fromkeys(entries, (folder, manifest))

    def _files(self, reference: Reference) -> EntryFiles:
        place = self._elsewhere.get(predecessor_of(reference), (self.folder, self.manifest))
        return EntryFiles(*place, self.entry(reference))

    def _stored(self, reference: Reference) -> Predecessor:
        if (wanted := predecessor_of(reference)) in self._entries:
            return wanted
        if epochs := [epoch for run, epoch in self._entries if run == wanted.run]:
            stored = f"epochs{'' if wanted.run == OWN_RUN else ' of that run'} are {epochs}"
        else:
            stored = f"runs are {sorted({run for run, _ in self._entries})}"
        raise ValueError(f"{str(wanted).capitalize()} is not stored. The stored {stored}.")


def _entries(manifest: Manifest) -> dict[Predecessor, Entry]:
    runs = manifest.runs.items()
    return {Predecessor(number, e.epoch): e for number, run in runs for e in run.entries}


def _constants(entries: list[Entry]) -> set[int]:
    by_weight = zip(*(entry.checksums for entry in entries), strict=True)
    return {index for index, checksums in enumerate(by_weight) if len(set(checksums)) == 1}
