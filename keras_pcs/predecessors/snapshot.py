"""A temporary store, for a model that has none."""

import dataclasses

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.combination import OWN_RUN
from keras_pcs.predecessors.manifest import Manifest, StoredRun
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.predecessors.writer import StoreWriter
from keras_pcs.storage.files import FolderLock, TemporaryFolder, temporary_room


class _Snapshot(StoreReader):
    def __init__(self, temporary: TemporaryFolder) -> None:
        super().__init__(temporary.path)
        self._temporary = temporary


def snapshot(like: Manifest, weights: Weights) -> StoreReader:
    """Returns a store whose one predecessor has these weights. It lasts as long as its reader."""
    temporary, empty = TemporaryFolder(), {OWN_RUN: StoredRun.empty()}
    with temporary_room(), FolderLock(temporary.path) as lock:
        StoreWriter(lock, dataclasses.replace(like, runs=empty)).add(weights, set(), 1)
    return _Snapshot(temporary)
