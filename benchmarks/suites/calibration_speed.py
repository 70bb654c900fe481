"""The time of `fit_calibration` and of probmetrics, on 5,000 simulated predictions."""

from typing import Any

import numpy as np

from benchmarks.alternatives.array_fits import ArrayFit, ours, peer
from benchmarks.options import Options
from benchmarks.records import Case, Record
from benchmarks.tables import table
from benchmarks.tasks import simulated
from benchmarks.timing import Stopwatch

_CLASSES = (10, 100, 1000)


def cases(options: Options) -> list[Case]:
    return [{"classes": classes} for classes in (_CLASSES[:1] if options.rehearse else _CLASSES)]


def measure(options: Options, classes: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    for count in _CLASSES[: _CLASSES.index(classes) + 1]:  # One generator draws them all in turn.
        given, labels = simulated.miscalibrated(5000, rng, count)

    def cpu_seconds(fit: ArrayFit) -> float:
        with Stopwatch() as watch:
            fit(labels, given)
        return watch.cpu_seconds

    # At 1,000 classes we fit no matrix, so the peer is its method without one.
    peers = {"temperature": "temp-scaling", "matrix": "logistic" if classes < 1000 else "svs"}
    fits = {}
    for method, name in peers.items():
        fits[f'`"{method}"`'] = ours(method)
        if not options.rehearse:
            fits[f"probmetrics' {method}"] = peer(name)
    return {"seconds": {name: min(map(cpu_seconds, [fit, fit])) for name, fit in fits.items()}}


def tables(records: list[Record]) -> list[str]:
    lines = ([f"{r['classes']:,}", *(f"{s:.3f}" for s in r["seconds"].values())] for r in records)
    return [table(["classes", *records[0]["seconds"]], lines)]
