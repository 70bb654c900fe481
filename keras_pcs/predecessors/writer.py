"""Changing a store so that it opens whole after a crash at any point."""

import dataclasses
import itertools
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.combination import OWN_RUN, Reference, predecessor_of
from keras_pcs.predecessors.fingerprints import checksum, fingerprint
from keras_pcs.predecessors.history import TrainedEpoch
from keras_pcs.predecessors.manifest import (
    TENSOR_FILE,
    Entry,
    Manifest,
    StoredRun,
    read_manifest,
    write_manifest,
)
from keras_pcs.storage.files import PARTIAL_PREFIX, FolderLock, remove
from keras_pcs.storage.tensor_files import write_tensors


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
        predecessor: Reference,
        logs: Mapping[str, float] | None = None,
        keep: Callable[[list[Entry]], list[Entry]] = list,
        *,
        resumable: bool = True,
    ) -> None:
        """Stores a model's weights as a predecessor, then drops those of its run that `keep` omits.

        The first of a run begins it. Unless the weights are `resumable`, a later `fit` that starts
        from them is another run.
        """
        number, epoch = predecessor_of(predecessor)
        run = self.manifest.runs.get(number) or StoredRun.empty()
        checksums = [checksum(value) for value in weights.values()]
        finite = all(np.isfinite(value).all() for value in weights.values())
        if resumable:  # Even if the write fails, the run has passed through these weights.
            run.progress.states.append(fingerprint(checksums))
        names, listed = self.manifest.tensor_names(), self.manifest.files
        files = {}
        for stem, indices in [(f"epoch-{epoch}", weights.keys() - frozen), ("frozen", frozen)]:
            if indices:
                # Named by their contents, files never clash, and the frozen one is shared.
                contents = fingerprint((names[i], checksums[i]) for i in sorted(indices))
                files[f"{stem}-{contents}.safetensors"] = {names[i]: weights[i] for i in indices}
        entries = [entry for entry in run.entries if entry.epoch != epoch]
        entries.append(Entry(epoch, list(files), checksums, dict(logs or {}), finite))
        entries.sort(key=lambda entry: entry.epoch)
        manifest = self.manifest.with_run(number, dataclasses.replace(run, entries=keep(entries)))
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

    def note(self, epochs: Sequence[TrainedEpoch], number: int = OWN_RUN) -> None:
        """Makes these the end of a run's history. The next change of the store writes them.

        A loop of the user's own may repeat an epoch, and the last attempt then counts.
        """
        if epochs:
            run = self.manifest.runs.setdefault(number, StoredRun.empty())
            earlier = (old for old in run.history if old.epoch < epochs[0].epoch)
            latest = {trained.epoch: trained for trained in (*earlier, *epochs)}
            run.history = [latest[epoch] for epoch in sorted(latest)]

    def retain(self, epochs: Collection[float]) -> None:
        """Drops every predecessor of the user's own run but these. Its history stays whole."""
        run = self.manifest.own_run
        entries = [entry for entry in run.entries if entry.epoch in epochs]
        self.commit(self.manifest.with_run(OWN_RUN, dataclasses.replace(run, entries=entries)))

    def commit(self, manifest: Manifest) -> None:
        """Makes `manifest` the store's, and deletes those of our files that it does not list."""
        write_manifest(self.folder, manifest)
        self._adopt(manifest)

    def rewind(self, epoch: float) -> Path:
        """Takes the user's own run back to `epoch`, and returns where its later part is now."""
        run = self.manifest.own_run
        later = dataclasses.replace(run, entries=[e for e in run.entries if e.epoch > epoch])
        aside = self._copy_aside(dataclasses.replace(self.manifest, runs={OWN_RUN: later}))
        entries = [entry for entry in run.entries if entry.epoch <= epoch]
        history = [trained for trained in run.history if trained.epoch <= epoch]
        self.commit(self.manifest.with_run(OWN_RUN, StoredRun(entries, run.progress, history)))
        return aside

    def clear(self) -> Path:
        """Empties the store, and returns where all its runs are now."""
        aside = self._copy_aside(self.manifest)
        self.commit(dataclasses.replace(self.manifest, runs={OWN_RUN: StoredRun.empty()}))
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

    def _copy_aside(self, part: Manifest) -> Path:
        """Makes a new subfolder, which is a store of its own."""
        taken = {path.name for path in self.folder.iterdir()}
        names = (f"interrupted-{number}" for number in itertools.count(1))
        aside = self.folder / next(name for name in names if name not in taken)
        aside.mkdir()
        try:
            for name in part.files & taken:
                try:
                    (aside / name).hardlink_to(self.folder / name)  # It needs no room.
                except OSError:
                    shutil.copyfile(self.folder / name, aside / name)
            write_manifest(aside, part)
        except OSError:
            remove(aside)
            raise
        return aside

    def _adopt(self, manifest: Manifest) -> None:
        self.manifest = manifest
        listed = manifest.files
        for path in list(self.folder.iterdir()):
            ours = TENSOR_FILE.fullmatch(path.name.removeprefix(PARTIAL_PREFIX))
            if ours and path.name not in listed:
                remove(path)
