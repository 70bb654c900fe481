"""Telling the user what a store will hold, and what it holds."""

import contextlib
import math
import shutil
import textwrap
import warnings
from pathlib import Path

import numpy as np
from tqdm import tqdm

from keras_pcs.predecessors.combination import OWN_RUN
from keras_pcs.predecessors.manifest import Manifest, best_epochs
from keras_pcs.predecessors.sampling import Sampler

_LISTED_EPOCHS = 100


def announce(
    folder: Path, manifest: Manifest, sampler: Sampler, frozen: set[int], *, verbose: bool
) -> None:
    """Prints the plan of a `fit`, and warns if the disk is too small for it."""
    sizes = [math.prod(w.shape) * np.dtype(w.dtype).itemsize for w in manifest.weights]
    once = sum(sizes[index] for index in frozen)
    count = len(sampler.planned) if sampler.steps else max(len(sampler.planned), sampler.quota)
    needed = once + count * (sum(sizes) - once)
    if verbose:
        opening = (
            f"PredecessorCheckpoint: up to {count} predecessors, about {_bytes(needed)}, in "
            f"{folder}. Blocks:"
        )
        print(opening, *_block_lines(manifest), sep="\n", flush=True)
    free = shutil.disk_usage(folder).free
    if needed > free and not manifest.entries:
        warnings.warn(
            f"The predecessors need about {_bytes(needed)}, but {str(folder)!r} has "
            f"{_bytes(free)} free. Lower `num_predecessors` or use another disk.",
            stacklevel=2,
        )


def describe(folder: Path, manifest: Manifest | None) -> str:
    """Lists a store's predecessors and blocks. It opens none of their files."""
    if manifest is None or not manifest.files:
        return "no predecessors"
    entries, sizes = manifest.entries, {}
    for name in manifest.files:
        with contextlib.suppress(FileNotFoundError):
            sizes[name] = (folder / name).stat().st_size
    groups = {
        "Epochs": [entry.epoch for entry in entries],
        **{f"Best by validation {name}": [epoch] for name, epoch in best_epochs(entries).items()},
        "Diverged": [entry.epoch for entry in entries if not entry.finite],
        "Files missing": [entry.epoch for entry in entries if set(entry.files) - sizes.keys()],
        **{
            f"Epochs of run {number}": [entry.epoch for entry in run.entries]
            for number, run in sorted(manifest.runs.items())
            if number != OWN_RUN
        },
    }
    count = sum(len(run.entries) for run in manifest.runs.values())
    plural = "" if count == 1 else "s"
    lines = [f"{count} predecessor{plural}, {_bytes(sum(sizes.values()))}"]
    lines += [_epoch_line(title, epochs) for title, epochs in groups.items() if epochs]
    return "\n".join([*lines, "Blocks:", *_block_lines(manifest)])


def _epoch_line(title: str, epochs: list[float]) -> str:
    shown = [str(epoch) for epoch in epochs]
    if len(shown) > _LISTED_EPOCHS:
        shown[_LISTED_EPOCHS // 2 : -_LISTED_EPOCHS // 2] = ["..."]
    return textwrap.fill(f"{title}: {', '.join(shown)}", 100, subsequent_indent="  ")


def _block_lines(manifest: Manifest) -> list[str]:
    lines = []
    for name, indices in manifest.blocks.items():
        parameters = sum(math.prod(manifest.weights[index].shape) for index in indices)
        # A name from a stranger's store could hold a terminal's control codes.
        lines.append(f"  {name if name.isprintable() else repr(name)} ({parameters:,} parameters)")
    return lines


def _bytes(count: int) -> str:
    return tqdm.format_sizeof(count, "B")
