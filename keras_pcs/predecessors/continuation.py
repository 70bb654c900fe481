"""Telling whether a `fit` or some weights continue the user's run in a store, or are another."""

import math
import warnings
from pathlib import Path

import keras

from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.fingerprints import fingerprint, state_of
from keras_pcs.predecessors.kinship import corners_of, follows, related, stored_corners, unlearned
from keras_pcs.predecessors.manifest import Manifest
from keras_pcs.predecessors.writer import StoreWriter


def continues(
    writer: StoreWriter,
    model: keras.Model,
    weights: Weights,
    first_epoch: int,
    *,
    interrupted: bool,
    overwrite: bool,
    overwriting: str,
) -> bool:
    """Returns True if the `fit` continues the store, whose epoch offset is then set for it.

    Returns False if it may start the store anew, and raises if it would mix two runs.

    Args:
        writer: The store.
        model: The model.
        weights: A copy of those that its training starts from.
        first_epoch: The epoch that `fit` starts at, by its own count.
        interrupted: Whether this very model's last `fit` on this store did not end.
        overwrite: Whether another run's predecessors may be deleted.
        overwriting: The user's own call, as it would have to be for that.
    """
    manifest, progress = writer.manifest, writer.manifest.progress
    if not manifest.files:
        return False
    mismatch = manifest.mismatch(model)
    if not manifest.entries:  # It went back before its first predecessor, and other runs remain.
        if mismatch or not first_epoch:
            _warn_moved("Training starts anew.", writer.clear())
            return False
        return True
    last, state = manifest.entries[-1], state_of(weights)
    same_run = not mismatch and state in progress.states
    if not mismatch and not same_run and (first_epoch or interrupted):
        # Weights from the middle of an epoch were never seen here, but lie near some that were.
        resumed = progress.offset + first_epoch if first_epoch else last.epoch
        nearest = min(manifest.entries, key=lambda entry: abs(entry.epoch - resumed))
        own = corners_of(weights)
        stored = (stored_corners(writer.folder, manifest, entry) for entry in (nearest, last))
        same_run = any(related(own, other) and not unlearned(own, other) for other in stored)

    if same_run and not first_epoch:
        progress.offset = math.ceil(last.epoch)
    elif same_run and state == fingerprint(last.checksums) and isinstance(last.epoch, int):
        progress.offset = max(0, last.epoch - first_epoch)
    elif same_run and last.epoch > progress.offset + first_epoch + 1:
        aside = writer.rewind(progress.offset + first_epoch)
        _warn_moved(f"Training goes back from epoch {last.epoch}.", aside)
    if same_run or (overwrite and not first_epoch):
        return same_run
    if last.epoch < 1 and not first_epoch:
        # `BackupAndRestore` has nothing to restore yet, so a restarted job lands here.
        _warn_moved("An earlier run did not finish its first epoch.", writer.clear())
        return False
    raise ValueError(
        f"{str(writer.folder)!r} holds predecessors of another run, up to epoch {last.epoch} "
        f"({mismatch or 'the model has other weights'}), and runs must not mix. To train anew and "
        "delete them, write:\n\n"
        f"    {overwriting}\n\n"
        f"{'That needs a `fit` that starts at epoch 0. ' * bool(first_epoch)}"
        "To keep them, use another folder. To resume that run, load its weights and pass "
        f"`initial_epoch={int(last.epoch) - progress.offset}` to `fit`."
    )


def unrelated_epoch(
    folder: Path, manifest: Manifest, weights: Weights, epoch: float
) -> float | None:
    """Returns the nearest stored epoch, if one run cannot have had both its weights and these."""
    sound = [entry for entry in manifest.entries if entry.finite]
    if not sound:
        return None
    nearest = min(sound, key=lambda entry: abs(entry.epoch - epoch))
    try:
        pair = [stored_corners(folder, manifest, nearest), corners_of(weights)]
    except ValueError:  # A damaged file is no reason to lose this epoch too.
        return None
    return None if follows(*(pair if nearest.epoch < epoch else pair[::-1])) else nearest.epoch


def _warn_moved(reason: str, aside: Path) -> None:
    warnings.warn(
        f"{reason} The predecessors in the way were moved to {str(aside)!r}.", stacklevel=2
    )
