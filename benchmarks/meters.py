"""Measuring a job in a process of its own, so that no trace or memory of another helps or hurts."""

import concurrent.futures
import contextlib
import multiprocessing
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np

from benchmarks.tasks import Run


def alone(job: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """Runs `job` in a new process."""
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(job, *arguments).result()


@contextlib.contextmanager
def metered() -> Iterator[dict[str, Any]]:
    """Yields a dict, which at the end gets the seconds and the peak memory. It needs Linux."""
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak from loading the data.
    figures: dict[str, Any] = {}
    began, used = time.perf_counter(), time.process_time()
    yield figures
    figures["cpu_seconds"] = time.process_time() - used
    figures["seconds"] = time.perf_counter() - began
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    figures |= {"peak_bytes": 1024 * int(peak), "gpu_peak_bytes": _gpu_peak()}


@contextlib.contextmanager
def watching(owner: Any, name: str, note: Callable[..., None]) -> Iterator[None]:
    """Calls `note(seconds, result, *arguments)` after each call of a method."""
    method = getattr(owner, name)

    def watched(*arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        result = method(*arguments, **options)
        note(time.perf_counter() - began, result, *arguments)
        return result

    with mock.patch.object(owner, name, watched):
        yield


def warm_epoch(run: Run, epochs: int) -> dict[str, Any]:
    """Trains on for some epochs after a first one. Returns their median time, and the peaks."""
    ends: list[float] = []
    timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    with metered() as figures:
        run.model.fit(
            *run.data.train,
            batch_size=run.task.batch_size,
            epochs=1 + epochs,
            class_weight=run.class_weight,
            callbacks=[timer],
            verbose=0,
        )
    return figures | {"seconds": float(np.median(np.diff(ends)))}


def _gpu_peak() -> int | None:
    if keras.backend.backend() == "torch":
        import torch

        return torch.cuda.max_memory_allocated() if torch.cuda.is_available() else None
    if keras.backend.backend() == "jax":
        import jax

        return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    return tf.config.experimental.get_memory_info("GPU:0")["peak"] if gpus else None
