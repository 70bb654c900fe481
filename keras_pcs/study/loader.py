"""Putting candidates into the working model. What it held before never affects the outcome."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import keras
import numpy as np

from keras_pcs.engine.cache import DeviceCache, spare_bytes
from keras_pcs.engine.constraints import constrained
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.blocks import Blocks
from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.combination import Combination, Reference
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.study.candidate import Candidate

_Part = tuple[str, tuple[tuple[Reference, float], ...]]  # A block, and its shares of predecessors.
_SMALL_BYTES = 2**24


class Loader:
    """Reads candidates from the store, the cache or their own files.

    Attributes:
        changing: For each block that changed in training, the weights that did.
        cache: Holds the trials' inputs and their most recent blocks.
    """

    def __init__(
        self, working: WorkingModel, reader: StoreReader, blocks: Blocks, cache_bytes: int
    ) -> None:
        self._working, self._reader, self.blocks = working, reader, blocks
        moved = {name: [i for i in blocks[name] if i not in reader.constants] for name in blocks}
        self.changing = {name: indices for name, indices in moved.items() if indices}
        self._positions = [index for indices in self.changing.values() for index in indices]
        self._room = min(cache_bytes, spare_bytes())
        self.cache = DeviceCache(self._room)
        self._thread = ThreadPoolExecutor(1, "keras-pcs-reader")
        self._ahead: dict[_Part, Future[Weights]] = {}
        self._loaded: Candidate | None = None
        self._holds_constants = False
        self._held: set[_Part] = set()  # What trials have loaded, and since then only screened.

    def load(self, candidate: Candidate, *, cached: bool = False, spoil: bool = False) -> None:
        """Gives the working model a candidate's weights.

        Args:
            candidate: What to load.
            cached: Whether its blocks may come again. Its combination must name each block.
            spoil: Whether the caller will change the weights. With `cached`, it may change only
                batch norm's statistics, which the next screening does not read.
        """
        loaded, self._loaded = self._loaded, None
        if not cached:
            self._held = set()
        if candidate is not loaded:
            if candidate.combination is None:
                self._holds_constants = False
            else:
                self._load_stored(candidate.combination, candidate.weights, cached)
            self._working.load(candidate.weights)
        self._loaded = None if spoil else candidate

    def mend(self) -> None:
        """Restores what no `load` assigns. On JAX, an interrupted step has deleted every weight."""
        self._holds_constants = False
        if keras.backend.backend() == "jax":
            last = {self._reader.epochs[-1]: 1.0}
            self._working.load(self._reader.mix(dict.fromkeys(self._working.fixed, last)))

    def keep(self, start: Candidate) -> Candidate:
        """Returns the candidate that `start` has become in the working model."""
        positions = self._working.loose if start.combination is None else self._positions
        weights = ParkedWeights.of(self._working.network, positions)
        self._loaded = dataclasses.replace(start, weights=weights)
        return self._loaded

    def weights(self, candidate: Candidate) -> Mapping[int, np.ndarray]:
        """Returns a candidate's `loose` weights, in files that outlast the store."""
        if candidate.combination is None:
            return candidate.weights
        if any(index not in candidate.weights for index in self._positions):
            self.load(candidate)
            candidate = self.keep(candidate)
        return collections.ChainMap(candidate.weights, self._constants)  # type: ignore[arg-type]

    def expect(self, combination: Combination) -> None:
        """Starts reading what the next cached `load` will lack."""
        wanted = (part for part in self._parts(combination) if part not in self._held)
        lacking = (part for part in wanted if part not in self.cache and self._fits(part))
        self._ahead = {part: self._thread.submit(self._read, part) for part in lacking}

    def in_store_terms(self, combination: Combination) -> Combination | None:
        """Restates a combination so that `PredecessorStore.load_into` loads what `load` does.

        It is None for one of further training or a soup, whose runs are not in the user's store.
        """
        manifest = self._reader.manifest
        named = (reference for _, shares in self._parts(combination) for reference, _ in shares)
        if any(map(self._reader.is_elsewhere, named)):
            return None
        parts = self._reader.parts(self._working.original, combination, self.blocks)
        kept = {n: c for n, c in combination.items() if manifest.blocks.get(n) == parts[n]}
        covered = self._reader.constants.union(*(parts[name] for name in kept))
        choices = {index: combination[name] for name in combination for index in parts[name]}
        return kept | {
            spec.label: choices.get(index, self._reader.epochs[-1])
            for index, spec in enumerate(manifest.weights)
            if index not in covered
        }

    @functools.cached_property
    def _constants(self) -> ParkedWeights:
        differing = (index for index in self._working.loose if index in self._reader.constants)
        return ParkedWeights(self._reader.mix({i: {self._reader.epochs[-1]: 1} for i in differing}))

    def _load_stored(self, combination: Combination, others: Mapping, cached: bool) -> None:
        reader, working = self._reader, self._working
        if not self._holds_constants:
            working.load(self._constants)
            self._holds_constants = True
        if cached and not others:
            held, self._held, parts = self._held, set(), self._parts(combination)
            working.load(
                item
                for part in parts
                if part not in held
                for item in self.cache.get(part, functools.partial(self._take, part)).items()
            )
            self._held = set(parts)
        elif wanted := [index for index in self._positions if index not in others]:
            named = reader.parts(working.original, combination, self.blocks)
            shares, last = reader.shares(named, combination), {reader.epochs[-1]: 1.0}
            shares = {index: shares.get(index, last) for index in wanted}
            variables = working.network.weights
            working.load(
                (index, constrained(variables[index], value) if len(shares[index]) > 1 else value)
                for index, value in reader.mix(shares)
            )

    def _parts(self, combination: Combination) -> list[_Part]:
        return [
            (block, tuple(choice.items()) if isinstance(choice, Mapping) else ((choice, 1.0),))
            for block, choice in combination.items()
        ]

    def _fits(self, part: _Part) -> bool:
        """Tells whether a block is small enough to be read while another is in use."""
        specs = self._reader.manifest.weights
        size = 4 * sum(math.prod(specs[index].shape) for index in self.changing[part[0]])
        return size <= max(self._room // 2, _SMALL_BYTES)

    def _take(self, part: _Part) -> Weights:
        weights = self._ahead.pop(part).result() if part in self._ahead else self._read(part)
        return self._constrained(weights, weights.keys() if len(part[1]) > 1 else ())

    def _constrained(self, weights: Weights, means: Iterable[int]) -> Weights:
        variables = self._working.network.weights
        return weights | {index: constrained(variables[index], weights[index]) for index in means}

    def _read(self, part: _Part) -> Weights:
        block, shares = part
        return dict(self._reader.mix({i: dict(shares) for i in self.changing[block]}))
