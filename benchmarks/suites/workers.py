"""How much faster a slow `PyDataset` is read with four workers than with one."""

import time
from typing import Any

import keras
import numpy as np

from benchmarks.options import Options
from benchmarks.records import Case, Record
from benchmarks.tables import table
from benchmarks.timing import Stopwatch
from keras_pcs.data.streams import Stream

_WAIT = 0.05  # Seconds for each batch, as if it came from a slow disk.


class _Slow(keras.utils.PyDataset):
    def __init__(self, count: int, **options: Any) -> None:
        super().__init__(**options)
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        time.sleep(_WAIT)
        return np.zeros((32, 32, 32, 3), "float32"), np.full(32, index)


def cases(options: Options) -> list[Case]:
    return [{"workers": kind} for kind in ("threads", "processes")[: 1 if options.rehearse else 2]]


def measure(options: Options, workers: str) -> dict[str, Any]:
    def seconds(number: int) -> float:
        count, apart = 4 if options.rehearse else 200, workers == "processes"
        data = _Slow(count, workers=number, use_multiprocessing=apart)
        with Stopwatch() as watch:
            for _ in Stream(data, "train_data", None, "").epoch(0):
                pass
        return watch.seconds

    return {"one": seconds(1), "four": seconds(4)}


def tables(records: list[Record]) -> list[str]:
    lines = (
        [r["workers"], f"{r['one']:.1f}", f"{r['four']:.1f}", f"{r['one'] / r['four']:.1f}"]
        for r in records
    )
    return [table(["workers", "one, s", "four, s", "times as fast"], lines)]
