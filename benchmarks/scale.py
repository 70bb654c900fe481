"""The default search's time and memory on runs that are each large in one way.

python -m benchmarks.scale                       # A timing. It needs 16 GB, and resumes.
python -m benchmarks.scale --cases ResNet-50 --release <a checkout of 0391e89>
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks.meters import alone, metered
from benchmarks.scale_cases import CASES, Case, Pair

RESULTS = Path(__file__).parent / "results" / "scale.json"


def _fit(model: keras.Model, data: Pair, case: Case, epochs: int, *callbacks: Any) -> list[float]:
    """Returns the CPU seconds of each epoch's steps."""
    spans: list[list[float]] = []
    timer = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_, **__: spans.append([]),
        on_train_batch_begin=lambda *_, **__: spans[-1].append(time.process_time()),
        on_train_batch_end=lambda *_, **__: spans[-1].append(time.process_time()),
    )
    model.fit(*data, case.batch_size, epochs, verbose=0, callbacks=[timer, *callbacks])
    return [span[-1] - span[0] for span in spans]


def _measure(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Trains and searches in one process, as a user does. `fit`'s peak is without the callback."""
    case = CASES[name]
    train, validation = case.data(case.train, 1), case.data(case.validation, 2)
    keras.utils.set_random_seed(0)
    model = case.network()
    model.compile(case.optimizer(), "sparse_categorical_crossentropy")
    with metered() as fit:
        fit["epoch_seconds"] = float(np.median(_fit(model, train, case, 3)[1:]))
    with tempfile.TemporaryDirectory() as folder:
        store = keras_pcs.PredecessorCheckpoint(folder, save_freq="epoch")
        _fit(model, train, case, case.epochs, store)
        with metered() as search:
            data = {"train_data": train, "validation_data": validation, **settings}
            result = keras_pcs.PredecessorCombinationSearch(model, folder, **data).search()
            summary = result.summary()
    print(summary, f"Searched with {keras_pcs.__file__}", sep="\n", flush=True)
    search["blended"] = "There was no blend" not in summary
    return {"weight_bytes": 4 * model.count_params(), "fit": fit, "search": search}


def table(results: dict[str, Any]) -> str:
    """Returns what was measured, as Markdown."""
    heading = "case", "epoch, s", "search, s", "in epochs", "`fit`, MB", "search, MB", "weights, MB"
    lines = [heading, ("---",) * len(heading)]
    for name, found in results.items():
        epoch, seconds = found["fit"]["epoch_seconds"], found["search"]["cpu_seconds"]
        sizes = found["fit"]["peak_bytes"], found["search"]["peak_bytes"], found["weight_bytes"]
        times = f"{epoch:.2f}", f"{seconds:.0f}", f"{seconds / epoch:.1f}"
        lines.append((name, *times, *(f"{size / 1e6:,.0f}" for size in sizes)))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--release", type=Path, help="a checkout to measure in this one's place")
    parser.add_argument("--untrained", action="store_true", help="search with `fine_tune=None`")
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()

    def known() -> dict[str, Any]:
        return json.loads(options.results.read_bytes()) if options.results.exists() else {}

    suffix = ", `fine_tune=None`" * options.untrained + ", at 0391e89" * bool(options.release)
    if options.release:  # A new process takes over this path, and finds that package first.
        link = Path(tempfile.mkdtemp(), "keras_pcs")
        link.symlink_to(options.release.resolve() / "keras_pcs")
        sys.path.insert(0, str(link.parent))
    for name in options.cases:
        if name + suffix not in known():
            found = alone(_measure, name, {"fine_tune": None} if options.untrained else {})
            options.results.write_text(
                json.dumps(known() | {name + suffix: found}, indent=1) + "\n"
            )
    print(table(known()))


if __name__ == "__main__":
    main()
