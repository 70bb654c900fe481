"""The argument `directory`: which store goes with which model, and where journals are kept."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import keras

from keras_pcs.engine.given import Given, Models
from keras_pcs.predecessors.sweep import holds_sweep, store_of_trial
from keras_pcs.storage.files import local_folder


@dataclasses.dataclass(frozen=True)
class Stores:
    """The folders that the user named.

    Attributes:
        listed: Each model's, by its name.
        sweep: The one that a sweep's callback was given.
    """

    listed: dict[str, Path]
    sweep: Path | None = None

    def of(self, given: Given, network: keras.Model) -> Path | None:
        """Returns a model's store, if it has one."""
        if self.sweep:
            return store_of_trial(self.sweep, given.trial_id, network)
        return self.listed.get(given.name)

    @property
    def home(self) -> Path | None:
        """The folder in which searches are recorded by default."""
        return self.sweep or next(iter(self.listed.values()), None)


def read_stores(directory: Any, models: Models) -> Stores:
    """Reads the argument. One folder beside a list of models is the first one's."""
    if directory is None:
        return Stores({})
    is_listed = isinstance(directory, list | tuple)
    folders = list(directory) if is_listed else [directory]
    if not all(folder is None or isinstance(folder, str | os.PathLike) for folder in folders):
        raise TypeError(
            "`directory` must be a folder, None, or a list with one of those for each model. "
            f"Received: {directory!r:.80}."
        )
    if not is_listed and holds_sweep(root := local_folder(directory)):
        return Stores({}, root)
    if models.is_sweep:
        raise ValueError(
            f"{directory!r} is not the folder of a sweep's stores. Pass the one that "
            "`PredecessorCheckpoint` was given among the callbacks of `tuner.search`, or leave out "
            "`directory`."
        )
    if is_listed and len(folders) != len(models.each):
        raise ValueError(
            f"`directory` lists {len(folders)} stores for {len(models.each)} models. Give one for "
            "each, in the same order, with None for a model that has none."
        )
    pairs = zip(models.each, folders, strict=False)
    return Stores({given.name: local_folder(own) for given, own in pairs if own is not None})
