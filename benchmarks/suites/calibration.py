"""Calibration alone, against probmetrics' default, on the saved predictions of real networks."""

from typing import Any

import numpy as np

from benchmarks.alternatives.array_fits import ours, peer
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import simulated
from benchmarks.tasks.splits import located
from keras_pcs import metrics

_NETWORKS = ("lenet-5-cifar-10", "wideresnet-16-4-cifar-10", "wideresnet-16-4-cifar-100", "imdb")
_SIZES = (500, 3500)
_METHODS, _PEER = ("temperature", "matrix"), "probmetrics"


def cases(options: Options) -> list[Case]:
    return options.grid(predictions=["simulated"] if options.rehearse else _NETWORKS, size=_SIZES)


def measure(options: Options, predictions: str, size: int, seed: int) -> dict[str, Any]:
    """Scores each method on one split. Both sizes are tested on the same samples."""
    fits = {method: ours(method) for method in _METHODS}
    if options.rehearse:
        given, labels = simulated.miscalibrated(4000, np.random.default_rng(0), classes=4)
    else:
        fits[_PEER], data = peer("logistic"), np.load(located("PREDICTIONS"))
        given, labels = data[predictions].astype(float), data[f"{predictions}-labels"].astype(int)
        given /= given.sum(axis=1, keepdims=True)
    order = np.random.default_rng(seed).permutation(len(labels))
    known, test = order[:size], order[max(_SIZES) :]
    stated = {method: fit(labels[known], given[known])(given[test]) for method, fit in fits.items()}
    return {
        method: {
            "nll": metrics.negative_log_likelihood(labels[test], calibrated),
            "ece": metrics.expected_calibration_error(labels[test], calibrated),
        }
        for method, calibrated in stated.items()
    }


def tables(records: list[Record]) -> list[str]:
    """Returns the means over the seeds, and then the median of our lead."""
    methods = [method for method in (*_METHODS, _PEER) if method in records[0]]
    rival = _PEER if _PEER in methods else "temperature"  # A rehearsal has no peer.
    lines, changes = [], {}
    for name, own in grouped(records, "predictions").items():
        for size, runs in grouped(own, "size").items():
            nll, ece = (
                {method: np.array([run[method][score] for run in runs]) for method in methods}
                for score in ("nll", "ece")
            )
            change = 100 * (nll["matrix"] / nll[rival] - 1)
            changes.setdefault(f"{size:,}", []).append(change.mean())
            means = (f"{nll[method].mean():.4f}" for method in methods)
            lead = f"{change.mean():+.2f}% ({change.min():+.2f} to {change.max():+.2f})"
            eces = " / ".join(f"{100 * ece[method].mean():.1f}" for method in methods)
            lines.append([name, f"{size:,}", *means, lead, eces])
    changes["both"] = np.concatenate(list(changes.values()))
    lead = f"matrix against {rival}"
    heading = ["predictions", "samples", *methods, f"{lead} (range)", "ECE %, in the same order"]
    medians = ([size, f"{np.median(own):+.2f}%"] for size, own in changes.items())
    return [table(heading, lines), table(["samples", f"{lead}: median"], medians)]
