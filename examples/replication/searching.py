"""The published search and its variants, timed across interruptions."""

import argparse
import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

import keras_pcs
from keras_pcs import objectives, strategies
from replication import records
from replication.scoring import Scorer


def settings(options: argparse.Namespace) -> dict[str, Any]:
    """Returns the flags that bear on the chosen search."""
    names = {"loss": ["warmup", "steps"], "default": []}
    used = names.get(options.search, ["weight", "warmup", "steps"])
    return {"kind": options.search} | {name: getattr(options, name) for name in used}


def search(
    model: keras.Model, data: Any, folder: Path, options: argparse.Namespace, score: Scorer
) -> dict[str, Any]:
    """Runs or resumes a search whose journal is in `folder`, and returns what its file holds."""
    arguments, num_trials = {"calibration": "temperature"}, None
    if options.search != "default":
        num_trials = options.warmup + options.steps
        arguments = keras_pcs.paper.search_settings(options.dataset) | {
            "objective": objectives.ErrorPlusECE(options.weight),
            "strategy": strategies.GumbelSearch(preset="published", warmup_trials=options.warmup),
        }
    if options.search == "random":
        arguments["strategy"] = strategies.RandomSearch()
    if options.search == "loss":
        arguments["objective"] = objectives.NLL(calibrated=False)

    with _clock(folder / "clock.json") as seconds:
        result = keras_pcs.PredecessorCombinationSearch(
            model,
            folder.parent / "predecessors",
            train_data=data.train,
            validation_data=data.validation,
            journal_directory=folder,
            seed=options.seed,
            **arguments,
        ).search(num_trials)
    trials = [trial for trial in result.trials if not trial.failed]
    fields = ("combination", "error", "ece", "nll", "screened", "failed")
    tried = any(result.combination == trial.combination for trial in trials)
    return {
        **settings(options),
        "figures": score(result.model, result.calibration.temperature),
        "combination": result.combination,
        "baseline_won": options.search != "default" and not tried,
        "seconds": seconds,
        "trials": [{field: getattr(trial, field) for field in fields} for trial in trials],
    }


@contextlib.contextmanager
def _clock(path: Path) -> Iterator[dict[str, float | None]]:
    """Yields the seconds of all sittings, which are filled in at the end. A kill leaves None."""
    path.parent.mkdir(exist_ok=True)
    clocks = {"wall": time.monotonic, "cpu": time.process_time}
    seconds = records.read(path) or dict.fromkeys(clocks, 0.0)
    records.write(path, dict.fromkeys(clocks))
    starts = {name: clock() for name, clock in clocks.items()}
    try:
        yield seconds
    finally:
        if None not in seconds.values():
            seconds |= {name: seconds[name] + clocks[name]() - starts[name] for name in clocks}
        records.write(path, seconds)
