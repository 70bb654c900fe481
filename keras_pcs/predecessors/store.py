"""A folder of predecessors."""

import numbers
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

import keras

from keras_pcs.models.copy.model import copy_model
from keras_pcs.models.weights import frozen_weights, require_built, write_weights
from keras_pcs.predecessors.checkpoints import Checkpoints, number_checkpoints, require_one_run
from keras_pcs.predecessors.cluster import weights_for_chief
from keras_pcs.predecessors.combination import Combination, tidy_epoch
from keras_pcs.predecessors.continuation import unrelated_epoch
from keras_pcs.predecessors.fingerprints import fingerprint, state_of
from keras_pcs.predecessors.listing import describe
from keras_pcs.predecessors.manifest import (
    COUNT_LIMIT,
    MANIFEST_NAME,
    Manifest,
    best_epochs,
    read_manifest,
)
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.predecessors.sampling import thin
from keras_pcs.predecessors.writer import StoreWriter
from keras_pcs.storage.background import finish_write
from keras_pcs.storage.files import FolderLock, PathLike, local_folder


class PredecessorStore:
    """The predecessors in a folder. It always shows what the folder holds now.

    Print it to list them.

    Example:

    ```python
    store = keras_pcs.PredecessorStore("run")
    for epoch in range(1, 31):
        train_one_epoch(model)
        store.add(model, epoch)
    ```

    Args:
        directory: A local folder. It is made by the first `add`.
    """

    def __init__(self, directory: PathLike) -> None:
        self._folder = local_folder(directory)

    def __fspath__(self) -> str:
        return str(self._folder)

    def __repr__(self) -> str:
        try:
            contents = describe(self._folder, read_manifest(self._folder))
        except (OSError, ValueError) as error:
            contents = str(error)
        return f"PredecessorStore({str(self._folder)!r}): {contents}"

    @property
    def epochs(self) -> list[float]:
        """Epochs trained at each predecessor, sorted: 7, or 2.25 inside the third."""
        manifest = read_manifest(self._folder)
        return [entry.epoch for entry in manifest.entries] if manifest else []

    @property
    def blocks(self) -> list[str]:
        """The blocks' names, from input to output."""
        manifest = read_manifest(self._folder)
        return list(manifest.blocks) if manifest else []

    def load_into(self, model: keras.Model, combination: Combination) -> None:
        """Gives parts of `model` their weights from stored epochs.

        Weights that never changed in training are loaded too. Any other part that `combination`
        omits stays as it is. Batch-norm statistics are loaded as stored, and not re-estimated.

        Args:
            model: A built model of the stored architecture.
            combination: `{block: epoch}`, or `{block: {epoch: share}}` for a weighted mean. The
                name of a layer or the path of a weight may stand for a block. In the place of an
                epoch of your own run, `(run, epoch)` names one of any run in the store.
        """
        if not isinstance(combination, Mapping):
            raise TypeError(
                f"`combination` must map blocks to epochs. Received: {combination!r}. A result's "
                "is None where your own weights won, or further training or a soup did."
            )
        reader = StoreReader(self._folder, model)
        parts = reader.parts(model, combination)
        constants = reader.read(reader.epochs[-1], reader.own_constants)
        write_weights(model, constants | reader.assemble(parts, combination))

    def add(self, model: keras.Model, epoch: float) -> None:
        """Stores the model's present weights, for custom training loops.

        Where several processes train one model, all call this and the chief writes.

        Args:
            model: A built model, of the run that the store holds.
            epoch: How many epochs it has been trained for. May be fractional.
        """
        require_built(model)
        if not isinstance(epoch, numbers.Real) or not 0 <= float(epoch) < COUNT_LIMIT // 2:
            raise ValueError(f"`epoch` must be a number, zero or more. Received: {epoch!r}.")
        epoch, name = tidy_epoch(epoch), repr(str(self._folder))
        if (weights := weights_for_chief(model)) is None:
            return
        with FolderLock(self._folder) as lock:
            manifest = read_manifest(self._folder) or Manifest.empty(model)
            if mismatch := manifest.mismatch(model):
                raise ValueError(f"{name} is from another network: {mismatch}.")
            for entry in manifest.entries:
                if entry.epoch == epoch and fingerprint(entry.checksums) != state_of(weights):
                    raise ValueError(
                        f"{name} already holds other weights for epoch {epoch}, and runs must "
                        "not mix. Use another folder, or first drop that epoch with `prune`."
                    )
                if entry.epoch == epoch:
                    return
            if (other := unrelated_epoch(self._folder, manifest, weights, epoch)) is not None:
                raise ValueError(
                    f"{name} holds another run: its epoch {other} grew from other initial weights "
                    "than this model, and runs must not mix. Give each seed or fold its own folder."
                )
            try:
                StoreWriter(lock, manifest).add(weights, frozen_weights(model), epoch)
            except OSError as error:
                raise OSError(
                    f"Could not store epoch {epoch} in {name}: {error}. What was stored earlier "
                    "is intact."
                ) from error

    def prune(self, keep: int | Iterable[float]) -> None:
        """Deletes predecessors of your own run for good.

        Args:
            keep: The epochs to keep, or how many. A count keeps well-spread ones, and always the
                last and the best by validation loss and accuracy.
        """
        if isinstance(keep, bool | str) or not isinstance(keep, numbers.Integral | Iterable):
            raise TypeError(f"`keep` must be a count or a list of epochs. Received: {keep!r}.")
        finish_write(self._folder)
        if not (self._folder / MANIFEST_NAME).exists():  # Locking would make the folder.
            raise FileNotFoundError(f"{str(self._folder)!r} holds no predecessors to prune.")
        with FolderLock(self._folder) as lock:
            reader = StoreReader(self._folder)
            if isinstance(keep, Iterable):
                kept = [reader.entry(tidy_epoch(epoch)).epoch for epoch in keep]
            else:
                best = best_epochs(reader.manifest.entries).values()
                kept = thin(reader.epochs, int(keep), set(best)) if keep > 0 else []
            if not kept:
                raise ValueError(f"`keep` must keep at least one predecessor. Received: {keep!r}.")
            StoreWriter(lock, reader.manifest).retain(kept)

    @classmethod
    def from_checkpoints(
        cls, model: keras.Model, checkpoints: Checkpoints, directory: PathLike
    ) -> Self:
        """Makes a store from the checkpoints of a run that is over.

        Args:
            model: A built model of the checkpoints' architecture. It is not changed.
            checkpoints: `.keras` or `.weights.h5` files: a mapping from epoch to path, or a list
                or a folder of files whose names hold their epochs.
            directory: A local folder for the store.

        Raises:
            ValueError: If the files are of several runs, such as seeds or folds. Nothing is then
                written.
        """
        store = cls(directory)
        require_built(model)
        numbered = number_checkpoints(checkpoints)
        copy = copy_model(model)

        def load(path: Path) -> keras.Model:
            try:
                copy.load_weights(path)
            except (OSError, ValueError) as error:
                raise ValueError(f"Cannot load {str(path)!r} into the model: {error}") from error
            return copy

        require_one_run(numbered, load)
        for epoch, path in numbered.items():
            store.add(load(path), epoch)
        return store
