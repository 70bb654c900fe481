"""Calibration alone, against probmetrics' default, on the saved predictions of real networks.

    PREDICTIONS=predictions.npz python -m benchmarks.calibration

The file has probabilities under `<name>`, and their labels under `<name>-labels`. The peer needs
`pip install probmetrics numba torch`.
"""

import argparse
import json
import os
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from keras_pcs import fit_calibration, metrics

Map = Callable[[np.ndarray], np.ndarray]
Fit = Callable[[np.ndarray, np.ndarray], Map]

SIZES = (500, 3500)
RESULTS = Path(__file__).parent / "results" / "calibration.jsonl"


def ours(method: str) -> Fit:
    """Returns one of our methods."""
    return lambda labels, given: fit_calibration(labels, given, method=method).apply


def peer(name: str) -> Fit:
    """Returns one of probmetrics' methods."""
    from probmetrics.calibrators import get_calibrator

    return lambda labels, given: get_calibrator(name).fit(given, labels).predict_proba


def quality(path: str, seeds: list[int]) -> Iterator[dict[str, Any]]:
    """Scores each method on each split. Both sizes are tested on the same samples."""
    fits = {name: ours(name) for name in ("temperature", "auto", "matrix")}
    fits["probmetrics"] = peer("logistic")
    data = np.load(path)
    for name in (key for key in data if not key.endswith("-labels")):
        given, labels = data[name].astype(float), data[f"{name}-labels"].astype(int)
        given /= given.sum(axis=1, keepdims=True)
        for size in SIZES:
            for seed in seeds:
                order = np.random.default_rng(seed).permutation(len(labels))
                known, test = order[:size], order[max(SIZES) :]
                row: dict[str, Any] = {"predictions": name, "size": size, "seed": seed}
                for method, fit in fits.items():
                    calibrated = fit(labels[known], given[known])(given[test])
                    row[method] = {
                        "nll": metrics.negative_log_likelihood(labels[test], calibrated),
                        "ece": metrics.expected_calibration_error(labels[test], calibrated),
                    }
                yield row


def table(rows: list[dict[str, Any]]) -> str:
    """Returns the means over the seeds as Markdown, with the range of our lead."""
    methods = ("temperature", "auto", "matrix", "probmetrics")
    lines, changes = [], {size: list[float]() for size in SIZES}
    for name, size in dict.fromkeys((row["predictions"], row["size"]) for row in rows):
        case = [row for row in rows if (row["predictions"], row["size"]) == (name, size)]
        nll, ece = (
            {method: np.array([row[method][score] for row in case]) for method in methods}
            for score in ("nll", "ece")
        )
        change = 100 * (nll["matrix"] / nll["probmetrics"] - 1)
        changes[size].append(change.mean())
        cells = [name, f"{size:,}", *(f"{nll[method].mean():.4f}" for method in methods)]
        cells.append(f"{change.mean():+.2f}% ({change.min():+.2f} to {change.max():+.2f})")
        cells.append(" / ".join(f"{100 * ece[m].mean():.1f}" for m in methods if m != "auto"))
        lines.append(f"| {' | '.join(cells)} |")
    medians = [f"{np.median(found):+.2f}% at {size:,}" for size, found in changes.items()]
    overall = np.median(list(changes.values()))
    return "\n".join([*lines, "", f"Median: {', '.join(medians)}, {overall:+.2f}% in all."])


def speed() -> Iterator[str]:
    """Times the fits on 5,000 simulated predictions that need a temperature and a bias."""
    rng = np.random.default_rng(0)
    for classes in (10, 100, 1000):
        true = 3 * rng.normal(size=(5000, classes))
        labels = (true + rng.gumbel(size=true.shape)).argmax(axis=1)
        given = special.softmax(1.5 * true + rng.normal(size=classes) / 2, axis=1)
        # At 1,000 classes we fit no matrix, so the peer is its method without one.
        richest = peer("logistic" if classes < 1000 else "svs")
        cells = [f"{classes:,}"]
        for fit in (ours("temperature"), peer("temp-scaling"), ours("matrix"), richest):
            times = []
            for _ in range(2):
                start = time.process_time()
                fit(labels, given)
                times.append(time.process_time() - start)
            cells.append(f"{min(times):.3f}")
        yield f"| {' | '.join(cells)} |"


def main() -> None:
    """Runs the benchmark, saves its rows and prints the table."""
    parser = argparse.ArgumentParser(description="Calibration against probmetrics.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4, 5], help="tune on 100+")
    parser.add_argument("--output", type=Path, default=RESULTS)
    parser.add_argument("--speed", action="store_true", help="time the fits instead")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", category=FutureWarning)  # The peer's use of scikit-learn.
    if options.speed:
        for line in speed():
            print(line, flush=True)
        return
    if "PREDICTIONS" not in os.environ:
        parser.error("Set PREDICTIONS to the path of an .npz file of predictions.")
    rows = list(quality(os.environ["PREDICTIONS"], options.seeds))
    options.output.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    print(table(rows))


if __name__ == "__main__":
    main()
