"""The callback that fills a store during `fit`."""

import copy
import dataclasses
import functools
import inspect
import math
import numbers
import os
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import keras

from keras_pcs.models.blocks import BlockSpec, check_block_spec
from keras_pcs.models.heads.detect import warn_if_regression
from keras_pcs.models.weights import Weights, frozen_weights, is_pretrained, require_built
from keras_pcs.predecessors.cluster import agree, weights_for_chief
from keras_pcs.predecessors.continuation import continues
from keras_pcs.predecessors.fingerprints import state_of
from keras_pcs.predecessors.history import EpochWatch, TrainedEpoch
from keras_pcs.predecessors.listing import announce
from keras_pcs.predecessors.manifest import COUNT_LIMIT, Manifest, read_manifest
from keras_pcs.predecessors.sampling import (
    PiecewiseLaplace,
    Sampler,
    Sampling,
    SaveFreq,
    check_sampling,
)
from keras_pcs.predecessors.sweep import RunningTrial
from keras_pcs.predecessors.validated_weights import ValidatedWeights
from keras_pcs.predecessors.writer import StoreWriter
from keras_pcs.storage.background import finish_write, start_write
from keras_pcs.storage.files import FolderLock, PathLike, local_folder

# The model in each store whose `fit` has not ended. After Ctrl-C it is still listed here.
_TRAINING: weakref.WeakValueDictionary[Path, keras.Model] = weakref.WeakValueDictionary()


class PredecessorCheckpoint(keras.callbacks.Callback):
    """Stores a model's weights at many epochs, for `PredecessorCombinationSearch`.

    The last epoch is always kept, and so are the best by validation loss and accuracy where `fit`
    reports them. A model with a KerasHub backbone or with LoRA is also stored before its first
    step, as epoch 0. A later `fit` continues the store if it starts from weights that the run has
    passed through, or from where it was interrupted. The learning rate and the losses of every
    epoch are recorded, also of those whose weights are not kept.

    An epoch with validation is stored with the weights that were validated, such as the averages
    that `SwapEMAWeights` swaps in, wherever that stands among the callbacks.

    Training waits only while the weights are copied. They are written in the background, and a
    write that fails is a warning. Of several processes that train one model, the chief writes.

    Among the callbacks of a KerasTuner's `search`, it gives each trial a store inside `directory`.
    As a trial begins, the stores of all but the best three before it are deleted.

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

    # Any other batch-end hook makes JAX and PyTorch wait for each step's result. Ours only counts;
    # weights are read as the next batch begins, which Keras always calls in the training thread.
    async_safe = True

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
        self._overwriting = _overwriting_call(
            directory,
            num_predecessors=num_predecessors,
            sampling=sampling,
            save_freq=save_freq,
            blocks=blocks,
            seed=seed,
        )
        self._sampler = Sampler(0, 1, None, num_predecessors, sampling, save_freq, seed)
        self._writer: StoreWriter | None = None  # The chief's.
        self._frozen: set[int] = set()
        self._offset: int | None = None  # The store's epoch at `fit`'s 0, once the store is open.
        self._epoch = 0  # As `fit` counts it.
        self._stops: list[int] = []
        self._ended: set[int] = set()  # Batches, which may be reported out of order.
        self._watch: EpochWatch | None = None  # During an epoch.
        self._history: list[TrainedEpoch] = []  # Of this `fit`.
        self._validated: ValidatedWeights | None = None
        # The trial that it was last copied for, with its sweep's folder and the number of copies.
        self._copied_for: tuple[Any, Path, int] = None, self._folder, 0
        self._trial: RunningTrial | None = None  # Until its first `fit` begins.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """KerasTuner makes a copy for each execution of a trial, which gets its own store."""
        memo[id(self)] = twin = type(self).__new__(type(self))
        twin.__dict__.update(
            copy.deepcopy(vars(self) | {"_copied_for": (None, self._folder, 0)}, memo)
        )
        if trial := RunningTrial.find():
            latest, sweep, execution = self._copied_for
            if latest is not trial.trial:
                sweep, execution = trial.sweep_folder(self._folder, self._overwrite), 0
            self._copied_for = trial.trial, sweep, execution + 1
            twin._folder = trial.store(sweep, execution + 1)
            twin._trial, twin._overwrite = trial, True
        return twin

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        if "epochs" not in (self.params or {}):
            raise ValueError(
                "`PredecessorCheckpoint` plans ahead. In a loop of your own, pass `epochs`, and "
                "`steps` if you know them, to `keras.callbacks.CallbackList`."
            )
        warn_if_regression(self.model)
        self._close()
        if self._trial:
            self._trial.make_room(self._folder)
            self._trial = None
        self._sampler = dataclasses.replace(self._sampler, steps=None)

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._epoch, self._ended = int(epoch), set()
        steps = self._sampler.steps or self._announced_steps()
        epochs = len(self._history) + max(int(self.params["epochs"]) - self._epoch, 1)
        self._watch, self._validated = EpochWatch(steps, epochs), None
        # Only now are the first epoch and the weights of a restored backup known. A model
        # without an input shape may have no weights until its first batch.
        if self._offset is not None:
            self._stops = self._sampler.stops(self._trained)
        elif self.model.built and self.model.weights:
            self._open()
            if not self._trained and is_pretrained(self.model):
                self._write_start()

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        self._validated = None  # A loop of the user's own may train on after validating.
        # `self.model` is seldom touched: on JAX, that brings every variable up to date.
        if self._watch and self._watch.is_due(batch):
            self._watch.read(self.model, batch)
        if self._offset is None and batch:
            self._open()
        if self._stops and self._stops[0] <= batch < (self._sampler.steps or 0):
            self._stops = [stop for stop in self._stops if stop > batch]
            self._write(self._sampler.moment(self._trained, batch), {})

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        if self._sampler.steps is None:
            self._ended.add(batch)

    def on_test_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        def take() -> None:
            self._validated = ValidatedWeights(self.model)

        # Unlike in `on_test_begin`, every other callback has now swapped in what it wants scored.
        if self._watch and not batch:
            if self._offset is None:
                self._open()
            self._validated = None
            finish_write(self._folder)
            self._attempt(f"epoch {self._trained + 1}", take)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        watch, self._watch = self._watch, None
        if self._offset is None:
            self._open()
        if self._sampler.steps is None and self._ended:
            # A dataset of unknown length has now shown its length.
            self._sampler = dataclasses.replace(self._sampler, steps=int(max(self._ended)) + 1)
        if watch:
            self._history.append(watch.ended(self._trained + 1, self._sampler.steps, logs or {}))
        scores = {
            name: float(value)
            for name, value in (logs or {}).items()
            if name.startswith("val_") and isinstance(value, numbers.Real) and math.isfinite(value)
        }
        self._write(self._trained + 1, scores)

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        def note_state(writer: StoreWriter, weights: Weights) -> None:
            # An optimizer with `use_ema` has just replaced the weights by their averages.
            if (state := state_of(weights)) not in writer.manifest.progress.states:
                writer.manifest.progress.states.append(state)
            writer.commit(writer.manifest)  # After a failed write, the folder's lacks that state.

        if self._offset is not None:
            self._hand_over("the final state", note_state)
            self._close()
            _TRAINING.pop(self._folder, None)

    @property
    def _trained(self) -> int:
        """Whole epochs trained so far, over every `fit` of this store."""
        assert self._offset is not None
        return self._offset + self._epoch

    def _announced_steps(self) -> int | None:
        return int(self.params["steps"]) if _is_count(self.params.get("steps")) else None

    def _open(self) -> None:
        model = self.model
        require_built(model)
        epochs = min(max(int(self.params["epochs"]), self._epoch + 1), COUNT_LIMIT // 4)
        steps = self._announced_steps()
        plan = [0, 0, epochs]
        finish_write(self._folder)  # That of an interrupted `fit`, which holds a copy too.
        if (weights := weights_for_chief(model)) is not None:
            try:
                self._writer = self._take_store(weights, epochs, steps)
            except OSError as error:
                raise OSError(
                    f"Cannot keep predecessors in {str(self._folder)!r}: {error}. Use a folder "
                    "that is writable and has room."
                ) from error
            progress = self._writer.manifest.progress
            plan = [progress.offset, progress.start, progress.end]
        # The plan depends on the store, which the other workers may not be able to see.
        self._offset, start, end = agree(model, plan)
        self._sampler = dataclasses.replace(self._sampler, start=start, end=end, steps=steps)
        self._stops = self._sampler.stops(self._trained)
        if writer := self._writer:
            _TRAINING[self._folder] = model
            self._frozen = frozen_weights(model)
            self._attempt("the plan", lambda: writer.commit(writer.manifest))
            verbose = self.params.get("verbose") != 0
            announce(self._folder, writer.manifest, self._sampler, self._frozen, verbose=verbose)

    def _take_store(self, weights: Weights, epochs: int, steps: int | None) -> StoreWriter:
        model = self.model
        empty = Manifest.empty(model, self._blocks)
        lock = FolderLock(self._folder)
        try:
            writer = StoreWriter(lock, read_manifest(self._folder) or empty)
            same_run = continues(
                writer,
                model,
                weights,
                self._epoch,
                interrupted=_TRAINING.get(self._folder) is model,
                overwrite=self._overwrite,
                overwriting=self._overwriting,
            )
            writer.manifest = manifest = writer.manifest if same_run else empty
            if self._blocks is not None and list(manifest.blocks.values()) != list(
                empty.blocks.values()
            ):
                warnings.warn(
                    "A store keeps the blocks that it began with. To regroup them, pass `blocks` "
                    "to the search.",
                    stacklevel=2,
                )
        except BaseException:
            lock.release()
            raise
        progress = manifest.progress
        if progress.end != progress.offset + epochs:
            progress.start = progress.offset + self._epoch if manifest.entries else 0
            progress.end = progress.offset + epochs
        progress.steps = steps
        return writer

    def _close(self) -> None:
        finish_write(self._folder)
        if self._writer:
            self._writer.lock.release()
        self._writer, self._offset, self._stops = None, None, []
        self._watch, self._history, self._validated = None, [], None

    def _write(self, epoch: float, logs: dict[str, float]) -> None:
        sampler, frozen = self._sampler, self._frozen

        def add(writer: StoreWriter, weights: Weights) -> None:
            writer.manifest.progress.steps = sampler.steps
            writer.add(weights, frozen, epoch, logs, sampler.keep)

        self._hand_over(f"epoch {epoch}", add)

    def _write_start(self) -> None:
        frozen = self._frozen
        self._hand_over(
            "epoch 0", lambda writer, weights: writer.add(weights, frozen, 0, resumable=False)
        )

    def _hand_over(self, what: str, change: Callable[[StoreWriter, Weights], None]) -> None:
        """Copies the weights, unless validation has, and leaves all else to the background."""
        history = list(self._history)  # All of it, in case an earlier write failed.

        def write(writer: StoreWriter, weights: Weights, later_state: str | None) -> None:
            writer.reclaim()
            writer.note(history)
            if later_state:
                writer.manifest.progress.states.append(later_state)
            change(writer, weights)

        def take() -> None:
            validated, self._validated = self._validated, None
            weights = validated.weights if validated else weights_for_chief(self.model)
            later_state = validated.later_state(self.model) if validated else None
            if self._writer and weights:
                work = functools.partial(write, self._writer, weights, later_state)
                start_write(self._folder, functools.partial(self._attempt, what, work))

        finish_write(self._folder)  # First, so that there is never a second copy.
        self._attempt(what, take)

    def _attempt(self, what: str, work: Callable[[], None]) -> None:
        """Turns any failure into a warning, in whichever thread it happens."""
        try:
            work()
        except Exception as error:
            message = (
                f"Could not store {what} in {str(self._folder)!r}: {type(error).__name__}: "
                f"{error}. Training goes on, and what was stored earlier is intact."
            )
            try:
                warnings.warn(message, stacklevel=1)
            except UserWarning:  # Even `-W error` must not cost the user a training run.
                warnings.showwarning(message, UserWarning, __file__, 0)


def _overwriting_call(directory: PathLike, **given: Any) -> str:
    """Returns the user's call with `overwrite=True`, as Python."""
    usual = inspect.signature(PredecessorCheckpoint).parameters
    named = "".join(
        f", {name}={'keras_pcs.' * isinstance(value, PiecewiseLaplace)}{value!r}"
        for name, value in given.items()
        if repr(value) != repr(usual[name].default)
    )
    return f"keras_pcs.PredecessorCheckpoint({os.fspath(directory)!r}{named}, overwrite=True)"


def _is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and int(value) > 0
