"""The callback that fills a store during `fit`."""

import dataclasses
import math
import numbers
import shutil
import warnings
import weakref
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from keras_pcs.models.blocks import BlockSpec, check_block_spec
from keras_pcs.models.weights import frozen_weights, require_built
from keras_pcs.predecessors.continuation import continues
from keras_pcs.predecessors.files import PathLike, local_folder
from keras_pcs.predecessors.manifest import Manifest
from keras_pcs.predecessors.sampling import Sampling, check_sampling
from keras_pcs.predecessors.schedule import SaveFreq, Schedule
from keras_pcs.predecessors.writer import StoreWriter, new_manifest, state_of

# The model in each store whose `fit` has not ended. After Ctrl-C it is still listed here.
_TRAINING: weakref.WeakValueDictionary[Path, keras.Model] = weakref.WeakValueDictionary()


class PredecessorCheckpoint(keras.callbacks.Callback):
    """Stores a model's weights at many epochs, for `PredecessorCombinationSearch`.

    The last epoch is always kept, and so are the best by validation loss and accuracy where `fit`
    reports them. A later `fit` continues the store if it starts from weights that the run has
    passed through, or from where it was interrupted.

    Example:

    ```python
    model.fit(x, y, epochs=70, callbacks=[keras_pcs.PredecessorCheckpoint("run")])
    ```

    Args:
        directory: A local folder for the store.
        num_predecessors: How many sets of weights to keep.
        sampling: Which ones: `"uniform"`, `"random"`, `"laplace"` (more of the early ones),
            `PiecewiseLaplace(drops)`, or `"full"` (all, whatever their number).
        save_freq: The moments to choose from: `"epoch"`, a number of batches, or `"auto"`, which
            also takes moments within epochs if the run has few.
        blocks: None to find the blocks, a count, the names of the layers that start blocks, or a
            mapping from block names to layer names or patterns such as `"conv2_*"`.
        seed: Seeds the random ways of sampling.
        overwrite: Whether a new run may delete another run's predecessors in `directory`.
    """

    def __init__(
        self,
        directory: PathLike,
        *,
        num_predecessors: int = 50,
        sampling: Sampling = "uniform",
        save_freq: SaveFreq = "auto",
        blocks: BlockSpec = None,
        seed: int = 0,
        overwrite: bool = False,
    ) -> None:
        super().__init__()
        if not _is_count(num_predecessors):
            raise ValueError(
                f"`num_predecessors` must be a positive integer. Received: {num_predecessors!r}."
            )
        if save_freq not in ("auto", "epoch") and not _is_count(save_freq):
            raise ValueError(
                '`save_freq` must be "auto", "epoch" or a positive number of batches. '
                f"Received: {save_freq!r}."
            )
        check_sampling(sampling)
        check_block_spec(blocks)
        self._folder = local_folder(directory)
        self._blocks = blocks
        self._overwrite = overwrite
        self._schedule = Schedule(0, 1, None, num_predecessors, sampling, save_freq, seed)
        self._writer: StoreWriter | None = None
        self._epoch = 0  # As `fit` counts it.
        self._batches = 0
        self._stops: list[int] = []

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._writer = None

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._epoch, self._batches = epoch, 0
        # Only now are the first epoch and the weights of a restored backup known. A model
        # without an input shape may have no weights until its first batch.
        if self._writer is None and self.model.built and self.model.weights:
            self._open()
        elif self._writer is not None:
            self._stops = self._schedule.stops(self._trained)

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        if self._writer is None:
            self._open()
        self._batches = batch + 1
        if self._stops and self._stops[0] <= self._batches < (self._schedule.steps or 0):
            self._stops = [stop for stop in self._stops if stop > self._batches]
            self._write(self._schedule.moment(self._trained, self._batches), {})

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if self._schedule.steps is None and self._batches:
            # A dataset of unknown length has now shown its length.
            self._schedule = dataclasses.replace(self._schedule, steps=self._batches)
        scores = {
            name: float(value)
            for name, value in (logs or {}).items()
            if name.startswith("val_") and isinstance(value, numbers.Real) and math.isfinite(value)
        }
        self._write(self._trained + 1, scores)

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        if self._writer is None:
            return
        _TRAINING.pop(self._folder, None)
        with self._writer as writer:
            # An optimizer with `use_ema` has just replaced the weights by their averages.
            state = state_of(self.model)
            if state not in writer.manifest.progress.states:
                writer.manifest.progress.states.append(state)
                try:
                    writer.commit(writer.manifest)
                except OSError as error:
                    self._warn_unwritten("the final state", error)
        self._writer = None

    @property
    def _trained(self) -> int:
        """Whole epochs trained so far, over every `fit` of this store."""
        assert self._writer is not None
        return self._writer.manifest.progress.offset + self._epoch

    def _open(self) -> None:
        require_built(self.model)
        empty = new_manifest(self.model, self._blocks)
        writer = StoreWriter(self._folder, empty)
        try:
            interrupted = _TRAINING.get(self._folder) is self.model
            same_run = continues(
                writer, self.model, self._epoch, interrupted=interrupted, overwrite=self._overwrite
            )
            manifest = writer.manifest if same_run else empty
            if self._blocks is not None and list(manifest.blocks.values()) != list(
                empty.blocks.values()
            ):
                warnings.warn(
                    "A store keeps the blocks that it began with. To regroup them, pass `blocks` "
                    "to the search.",
                    stacklevel=2,
                )
            progress = manifest.progress
            end = progress.offset + self.params["epochs"]
            if end != progress.end:
                progress.start = progress.offset + self._epoch if manifest.entries else 0
                progress.end = end
            progress.steps = self.params.get("steps")
            writer.commit(manifest)
        except BaseException:
            writer.close()
            raise
        self._writer = writer
        _TRAINING[self._folder] = self.model
        self._schedule = dataclasses.replace(
            self._schedule, start=progress.start, end=end, steps=progress.steps
        )
        self._stops = self._schedule.stops(self._trained)
        self._announce(manifest)

    def _write(self, epoch: float, logs: dict[str, float]) -> None:
        assert self._writer is not None
        self._writer.manifest.progress.steps = self._schedule.steps
        try:
            self._writer.add(self.model, epoch, logs, self._schedule.keep)
        except OSError as error:
            self._warn_unwritten(f"epoch {epoch}", error)

    def _warn_unwritten(self, what: str, error: OSError) -> None:
        warnings.warn(
            f"Could not store {what} in {str(self._folder)!r}: {error}. Training goes on, and "
            "what was stored earlier is intact.",
            stacklevel=2,
        )

    def _announce(self, manifest: Manifest) -> None:
        sizes = [math.prod(w.shape) * np.dtype(w.dtype).itemsize for w in manifest.weights]
        frozen = sum(sizes[index] for index in frozen_weights(self.model))
        schedule = self._schedule
        count = (
            len(schedule.planned) if schedule.steps else max(len(schedule.planned), schedule.budget)
        )
        needed = frozen + count * (sum(sizes) - frozen)
        if self.params.get("verbose") != 0:
            lines = [
                f"PredecessorCheckpoint: up to {count} predecessors, about "
                f"{tqdm.format_sizeof(needed, 'B')}, in {self._folder}. Blocks:"
            ]
            for name, indices in manifest.blocks.items():
                parameters = sum(math.prod(manifest.weights[index].shape) for index in indices)
                lines.append(f"  {name} ({parameters:,} parameters)")
            print("\n".join(lines), flush=True)
        free = shutil.disk_usage(self._folder).free
        if needed > free and not manifest.entries:
            warnings.warn(
                f"The predecessors need about {tqdm.format_sizeof(needed, 'B')}, but "
                f"{str(self._folder)!r} has {tqdm.format_sizeof(free, 'B')} free. Lower "
                "`num_predecessors` or use another disk.",
                stacklevel=2,
            )


def _is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and int(value) > 0
