"""Measuring time, and the memory that goes with it."""

import concurrent.futures
import contextlib
import multiprocessing
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np


class Stopwatch(contextlib.ContextDecorator):
    """Adds up the time of each `with` block, or of each call of a function that it decorates.

    Other work on the same core stretches `seconds`, but not `cpu_seconds` or `thread_seconds`.
    """

    def __init__(self) -> None:
        self.seconds = self.cpu_seconds = self.thread_seconds = 0.0
        self._began = self._now()

    def __enter__(self) -> Self:
        self._began = self._now()
        return self

    def __exit__(self, *_: object) -> None:
        wall, cpu, thread = self.lap()
        self.seconds += wall
        self.cpu_seconds += cpu
        self.thread_seconds += thread

    def lap(self) -> list[float]:
        """Returns the wall, CPU and thread seconds since it was started or last asked."""
        began, self._began = self._began, self._now()
        return (self._began - began).tolist()

    @staticmethod
    def _now() -> np.ndarray:
        return np.array([time.perf_counter(), time.process_time(), time.thread_time()])


class StepTimer(keras.callbacks.Callback):
    """Times the steps of `fit`, each from the end of the one before it in its epoch.

    Args:
        stop_after: The number of steps at which it ends the training.
    """

    def __init__(self, stop_after: int | None = None) -> None:
        super().__init__()
        self._stop_after = stop_after
        self._watch, self._laps = Stopwatch(), list[list[float]]()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch == 0:
            self._watch.lap()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._laps.append(self._watch.lap())
        if len(self._laps) == self._stop_after:
            self.model.stop_training = True

    def warm(self, cold: int = 1) -> tuple[float, float]:
        """Returns a step's mean wall and CPU seconds, without the `cold` first, which trace."""
        wall, cpu, _ = np.mean(self._laps[cold:], axis=0).tolist()
        return wall, cpu

    def cpu_seconds(self, steps: int, cold: int = 1) -> float:
        """Returns what so many warm steps take."""
        return steps * self.warm(cold)[1]


@contextlib.contextmanager
def metered() -> Iterator[dict[str, Any]]:
    """Yields a dict, which at the end gets the seconds and the peak memory. It needs Linux."""
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak from loading the data.
    figures: dict[str, Any] = {}
    with Stopwatch() as watch:
        yield figures
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    figures |= {"cpu_seconds": watch.cpu_seconds, "seconds": watch.seconds, "peak_bytes": peak}


@contextlib.contextmanager
def device_use() -> Iterator[dict[str, Any]]:
    """Yields a dict, which at the end gets the share of the time in which the first GPU was busy.

    It is None without NVIDIA's driver.
    """
    figures: dict[str, Any] = {"busy": None}
    if not (tool := shutil.which("nvidia-smi")):
        yield figures
        return
    query = [
        "--id=0",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        "--loop-ms=200",
    ]
    with tempfile.TemporaryFile() as log, subprocess.Popen([tool, *query], stdout=log) as reader:
        try:
            yield figures
        finally:
            reader.terminate()
        reader.wait()
        log.seek(0)
        if readings := [int(word) for word in log.read().split() if word.isdigit()]:
            figures["busy"] = float(np.mean(readings)) / 100


def alone(job: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """Runs `job` in a new process, so that no trace or memory of another helps or hurts."""
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(job, *arguments).result()
