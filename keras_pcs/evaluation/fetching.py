"""Fetching a trial's blocks from the cache, or from the disk while the trial before it runs."""

import functools
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from keras_pcs.evaluation.cache import DeviceCache
from keras_pcs.models.blocks import Blocks
from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.reader import StoreReader

Picks = Mapping[str, float]  # One epoch for each block.


class BlockFetcher:
    """Gives the weights of some blocks, each at an epoch of its own."""

    def __init__(self, reader: StoreReader, blocks: Blocks, cache: DeviceCache) -> None:
        self._reader, self._blocks, self._cache = reader, blocks, cache
        self._thread = ThreadPoolExecutor(1, "keras-pcs-reader")
        self._ahead: dict[tuple[str, float], Future[Weights]] = {}

    def fetch(self, picks: Picks) -> dict[int, Any]:
        """Returns the weights by position, as arrays or as tensors."""
        weights: dict[int, Any] = {}
        for pick in picks.items():
            weights |= self._cache.get(pick, functools.partial(self._take, pick))
        self._ahead.clear()
        return weights

    def expect(self, picks: Picks) -> None:
        """Starts reading what the next `fetch` will lack."""
        self._ahead = {
            pick: self._thread.submit(self._read, *pick)
            for pick in picks.items()
            if pick not in self._cache
        }

    def _take(self, pick: tuple[str, float]) -> Weights:
        return self._ahead.pop(pick).result() if pick in self._ahead else self._read(*pick)

    def _read(self, block: str, epoch: float) -> Weights:
        return self._reader.read(epoch, self._blocks[block])
