"""Changing a store so that it opens whole after a crash at any point."""

import dataclasses
import itertools
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import keras
import numpy as np

from keras_pcs.models.blocks import BlockSpec, find_blocks
from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.manifest import (
    TENSOR_FILE,
    Entry,
    Manifest,
    checksum,
    fingerprint,
    read_manifest,
    weight_specs,
    write_manifest,
)
from keras_pcs.predecessors.tensors import tensor_names, write_tensors
from keras_pcs.storage.files import PARTIAL_PREFIX, FolderLock, remove


def state_of(source: keras.Model | Weights) -> str:
    """Returns the fingerprint of a model's present weights, or of a copy of them all."""
    arrays = source.values() if isinstance(source, dict) else (w.numpy() for w in source.weights)
    return fingerprint(map(checksum, arrays))


def new_manifest(model: keras.Model, blocks: BlockSpec = None) -> Manifest:
    """Returns the manifest of an empty store for `model`."""
    return Manifest(weight_specs(model), find_blocks(model, blocks))


class StoreWriter:
    """The one writer of a store. Files come first, then the manifest, then any deletions.

    It takes arrays and never a model, so that it may run beside training.

    Args:
        lock: The lock on the store's folder.
        manifest: What the store holds, as read under that lock.
    """

    def __init__(self, lock: FolderLock, manifest: Manifest) -> None:
        self.lock = lock
        self.folder = lock.folder
        self.manifest = manifest

    def add(
        self,
        weights: Weights,
        frozen: set[int],
        epoch: float,
        logs: Mapping[str, float] | None = None,
        keep: Callable[[list[Entry]], list[Entry]] = list,
        *,
        resumable: bool = True,
    ) -> None:
        """Stores a model's weights as `epoch`, then drops the entries that `keep` omits.

        Unless they are `resumable`, a later `fit` that starts from them is another run.
        """
        checksums = [checksum(value) for value in weights.values()]
        finite = all(np.isfinite(value).all() for value in weights.values())
        if resumable:  # Even if the write fails, the run has passed through these weights.
            self.manifest.progress.states.append(fingerprint(checksums))
        names, listed = tensor_names(self.manifest), self.manifest.files
        files = {}
        for stem, indices in [(f"epoch-{epoch}", weights.keys() - frozen), ("frozen", frozen)]:
            if indices:
                # Named by its contents, the frozen file is written once and shared.
                contents = fingerprint((names[i], checksums[i]) for i in sorted(indices))
                files[f"{stem}-{contents}.safetensors"] = {names[i]: weights[i] for i in indices}
        entries = [entry for entry in self.manifest.entries if entry.epoch != epoch]
        entries.append(Entry(epoch, list(files), checksums, dict(logs or {}), finite))
        entries.sort(key=lambda entry: entry.epoch)
        manifest = dataclasses.replace(self.manifest, entries=keep(entries))
        absent = {name for name in files if not (self.folder / name).exists()}
        try:
            for name, tensors in files.items():
                if name in absent or name not in listed:
                    write_tensors(self.folder / name, tensors)
            write_manifest(self.folder, manifest)
        except OSError:
            for name in absent:  # Or they would take the room that the next write needs.
                remove(self.folder / name)
            raise
        self._adopt(manifest)

    def retain(self, epochs: Collection[float]) -> None:
        """Drops every predecessor but these."""
        entries = [entry for entry in self.manifest.entries if entry.epoch in epochs]
        self.commit(dataclasses.replace(self.manifest, entries=entries))

    def commit(self, manifest: Manifest) -> None:
        """Makes `manifest` the store's, and deletes those of our files that it does not list."""
        write_manifest(self.folder, manifest)
        self._adopt(manifest)

    def set_aside(self, entries: list[Entry]) -> Path:
        """Moves some predecessors into a new subfolder, which is a store of its own."""
        taken = {path.name for path in self.folder.iterdir()}
        names = (f"interrupted-{number}" for number in itertools.count(1))
        aside = self.folder / next(name for name in names if name not in taken)
        moved = dataclasses.replace(self.manifest, entries=entries)
        aside.mkdir()
        try:
            for name in moved.files & taken:
                try:
                    (aside / name).hardlink_to(self.folder / name)  # It needs no room.
                except OSError:
                    shutil.copyfile(self.folder / name, aside / name)
            write_manifest(aside, moved)
        except OSError:
            remove(aside)
            raise
        self.retain([entry.epoch for entry in self.manifest.entries if entry not in entries])
        return aside

    def reclaim(self) -> None:
        """Takes the store back if this program has written to it meanwhile, as `prune` does."""
        if self.lock.held:
            return
        self.lock.acquire()
        try:
            found = read_manifest(self.folder)
            if not found or found.progress.states[:1] != self.manifest.progress.states[:1]:
                raise RuntimeError(
                    "Another run has taken the folder. Give each `PredecessorCheckpoint` its own."
                )
        except BaseException:
            self.lock.release()
            raise
        self.manifest = found

    def _adopt(self, manifest: Manifest) -> None:
        self.manifest = manifest
        listed = manifest.files
        for path in list(self.folder.iterdir()):
            ours = TENSOR_FILE.fullmatch(path.name.removeprefix(PARTIAL_PREFIX))
            if ours and path.name not in listed:
                remove(path)
