"""Changing a store so that it opens whole after a crash at any point."""

import dataclasses
import itertools
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Self

import keras
import numpy as np

from keras_pcs.models.blocks import BlockSpec, find_blocks
from keras_pcs.models.weights import frozen_weights, read_weights
from keras_pcs.predecessors.files import FolderLock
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


def state_of(model: keras.Model) -> str:
    """Returns the fingerprint of a model's present weights."""
    return fingerprint(checksum(weight.numpy()) for weight in model.weights)


def new_manifest(model: keras.Model, blocks: BlockSpec = None) -> Manifest:
    """Returns the manifest of an empty store for `model`."""
    return Manifest(weight_specs(model), find_blocks(model, blocks))


class StoreWriter:
    """The one writer of a store. Files come first, then the manifest, then any deletions.

    Args:
        folder: The store's folder.
        empty: The manifest to start from if the folder has none.
    """

    def __init__(self, folder: Path, empty: Manifest) -> None:
        self.folder = folder
        self._lock = FolderLock(folder)
        try:
            self.manifest = read_manifest(folder) or empty
        except ValueError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets others write."""
        self._lock.release()

    def add(
        self,
        model: keras.Model,
        epoch: float,
        logs: Mapping[str, float] | None = None,
        keep: Callable[[list[Entry]], list[Entry]] = list,
    ) -> None:
        """Stores the model's weights as `epoch`, then drops the entries that `keep` omits."""
        self._require_lock()
        weights = read_weights(model)
        checksums = [checksum(value) for value in weights.values()]
        names, frozen = tensor_names(self.manifest), frozen_weights(model)
        files = []
        for stem, indices in [(f"epoch-{epoch}", weights.keys() - frozen), ("frozen", frozen)]:
            if not indices:
                continue
            # Named by its contents, the frozen file is written once and shared.
            contents = fingerprint((names[index], checksums[index]) for index in sorted(indices))
            files.append(f"{stem}-{contents}.safetensors")
            if not (self.folder / files[-1]).exists():
                write_tensors(self.folder / files[-1], {names[i]: weights[i] for i in indices})
        entries = [entry for entry in self.manifest.entries if entry.epoch != epoch]
        finite = all(np.isfinite(value).all() for value in weights.values())
        entries.append(Entry(epoch, files, checksums, dict(logs or {}), finite))
        entries.sort(key=lambda entry: entry.epoch)
        self.manifest.progress.states.append(fingerprint(checksums))
        self.commit(dataclasses.replace(self.manifest, entries=keep(entries)))

    def retain(self, epochs: Collection[float]) -> None:
        """Drops every predecessor but these."""
        entries = [entry for entry in self.manifest.entries if entry.epoch in epochs]
        self.commit(dataclasses.replace(self.manifest, entries=entries))

    def commit(self, manifest: Manifest) -> None:
        """Makes `manifest` the store's, and deletes those of our files that it does not list."""
        self._require_lock()
        write_manifest(self.folder, manifest)
        self.manifest = manifest
        listed = {name for entry in manifest.entries for name in entry.files}
        for path in self.folder.iterdir():
            if (
                TENSOR_FILE.fullmatch(path.name.removesuffix(".partial"))
                and path.name not in listed
            ):
                path.unlink()

    def set_aside(self, entries: list[Entry]) -> Path:
        """Moves some predecessors into a new subfolder, which is a store of its own."""
        names = (self.folder / f"interrupted-{number}" for number in itertools.count(1))
        aside = next(path for path in names if not path.exists())
        aside.mkdir()
        for name in {name for entry in entries for name in entry.files}:
            shutil.copyfile(self.folder / name, aside / name)
        write_manifest(aside, dataclasses.replace(self.manifest, entries=entries))
        self.retain([entry.epoch for entry in self.manifest.entries if entry not in entries])
        return aside

    def _require_lock(self) -> None:
        if not self._lock.held:
            raise RuntimeError(
                f"Something else in this program began writing to {str(self.folder)!r}. Give "
                "each `PredecessorCheckpoint` its own folder."
            )
