"""How the default search's memory and time grow with its trials, predecessors and data.

python -m benchmarks.growth memory   # ResNet-50. It needs 5 GB of disk, and resumes.
python -m benchmarks.growth time     # A timing: run nothing beside it.
"""

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import keras_pcs
from benchmarks import datasets
from benchmarks.meters import alone, metered, warm_epoch
from benchmarks.tasks import ALL_TASKS, Run, train, trained

RESULTS = Path(__file__).parent / "results" / "memory.json"
# Memory does not depend on how well a network is trained, so this one gets just 50 steps.
_SHORT_RUN = dataclasses.replace(
    ALL_TASKS["resnet50"], data=lambda seed: datasets.cifar10(5 * 128, seed), epochs=10
)
_VALIDATION_SIZE = 320
_CASES = [(5, 20), (50, 20), (50, 200)]  # Predecessors and trials.


def _resnet50(runs: Path, predecessors: int) -> Run:
    """Returns the run, with the optimizer's state in memory as it is after `fit`."""
    run = train(_SHORT_RUN, 0, runs / "resnet50-short")
    store, folder = keras_pcs.PredecessorStore(run.store), runs / f"resnet50-short-{predecessors}"
    if len(store.epochs) > predecessors:
        step = len(store.epochs) // predecessors
        for epoch in store.epochs[step - 1 :: step]:  # The last leaves the model as it was.
            store.load_into(run.model, dict.fromkeys(store.blocks, epoch))
            keras_pcs.PredecessorStore(folder).add(run.model, epoch)
        run = dataclasses.replace(run, store=folder)
    validation = tuple(part[:_VALIDATION_SIZE] for part in run.data.validation)
    return dataclasses.replace(run, data=datasets.Splits(run.data.train, validation, validation))


def _prepare(runs: Path) -> dict[str, Any]:
    model = _resnet50(runs, 5).model
    return {
        name: sum(int(np.prod(v.shape)) * np.dtype(v.dtype).itemsize for v in variables)
        for name, variables in [("weights", model.weights), ("state", model.optimizer.variables)]
    }


def _fit(runs: Path) -> dict[str, Any]:
    return warm_epoch(_resnet50(runs, 50), 1)


def _search(run: Run, trials: int | None, **settings: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, metered() as figures:
        run.search(journal_directory=folder, **settings).search(trials, verbose=0)
    return figures


def _search_resnet50(runs: Path, predecessors: int, trials: int, cache: int) -> dict[str, Any]:
    return _search(_resnet50(runs, predecessors), trials, cache_bytes=cache)


def memory(options: argparse.Namespace) -> None:
    """Prints the peaks of `fit` and of searches, beside the bound."""
    runs, cache = options.runs, options.cache_bytes
    jobs = {"sizes": (_prepare, runs), "fit": (_fit, runs)} | {
        f"{count} predecessors, {trials} trials, cache {cache}": (
            (_search_resnet50, runs, count, trials, cache)
        )
        for count, trials in _CASES
    }
    results = json.loads(options.results.read_bytes()) if options.results.exists() else {}
    for name, job in jobs.items():
        if name not in results:
            results[name] = alone(*job)
            options.results.write_text(json.dumps(results, indent=1) + "\n")
    sizes = results.pop("sizes")
    for name, figures in results.items():
        print(f"{name}: {figures['peak_bytes'] / 1e6:,.0f} MB")
    bound = results["fit"]["peak_bytes"] + 3 * sizes["weights"] + sizes["state"] + cache
    print(f"fit + 3 copies of the weights + the optimizer's state + cache: {bound / 1e6:,.0f} MB")


def _search_convnet(runs: Path, scale: int) -> dict[str, Any]:
    run = trained("convnet", 3, runs)
    # The store's own training images come first here, so the last ones are new to it.
    x, y = datasets.fashion_mnist(58_000, run.seed).train
    parts = np.s_[: 4800 * scale], np.s_[-1000 * scale :]
    training, validation = ((x[part], y[part]) for part in parts)
    run = dataclasses.replace(run, data=datasets.Splits(training, validation, validation))
    return _search(run, None, batch_size=run.task.batch_size)


def time(options: argparse.Namespace) -> None:
    """Prints how much longer the search takes on ten times the training and validation data."""
    small, large = (alone(_search_convnet, options.runs, scale)["seconds"] for scale in (1, 10))
    print(f"{small:.1f} s, and {large:.1f} s on ten times the data: {large / small:.1f} times.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["memory", "time"])
    parser.add_argument("--cache-bytes", type=int, default=2**29)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    {"memory": memory, "time": time}[options.what](options)


if __name__ == "__main__":
    main()
