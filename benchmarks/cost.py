"""What the default search costs in epochs, on one run of each task, and what it gains there.

python -m benchmarks.cost   # A timing. It resumes.
"""

import argparse
import contextlib
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np

from benchmarks import quality, well_trained
from benchmarks.methods import predictions_of
from benchmarks.tasks import TASKS, WELL_TRAINED, Run, trained
from keras_pcs.scoring import scores
from keras_pcs.search.search import study_of
from keras_pcs.stages.stage import Stage

RESULTS = Path(__file__).parent / "results" / "cost.jsonl"
_SEEDS = {task: seeds[0] for task, seeds in well_trained.SEEDS.items()} | dict.fromkeys(TASKS, 3)
_STAGES = {"cool-down": ["cool-down"], "blend": ["blend"], "trials": ["trial", "finalist"]}


@contextlib.contextmanager
def _timing(stages: tuple[Stage, ...]) -> Iterator[dict[str, float]]:
    """Yields the CPU seconds that each stage has run for."""
    seconds = {}

    def timed(kind: type[Stage]) -> Any:
        def wrapper(stage: Stage, study: Any, run: Any = kind.run) -> None:
            start = time.process_time()
            run(stage, study)
            seconds[stage.kind] = time.process_time() - start

        return mock.patch.object(kind, "run", wrapper)

    with contextlib.ExitStack() as stack:
        for stage in stages:
            stack.enter_context(timed(type(stage)))
        yield seconds


def _epoch(run: Run, model: keras.Model) -> float:
    """Returns the CPU seconds of an epoch's steps. The first step traces, and is left out."""
    ends: list[float] = []
    timer = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: ends.append(time.process_time())
    )
    model.fit(**run.fit_arguments(), class_weight=run.class_weight, callbacks=[timer], verbose=0)
    return len(ends) * float(np.diff(ends).mean())


def measure(run: Run) -> dict[str, Any]:
    """Times an epoch before the search and one after it, since a shared machine's pace drifts."""
    spare = keras.saving.load_model(run.store / "last.keras")
    before = _epoch(run, spare)
    with tempfile.TemporaryDirectory() as journal:
        start = time.process_time()
        search = run.search(journal_directory=journal)
        with _timing(study_of(search)[0].stages) as seconds:
            result = search.search(verbose=0)
        print(result.summary(), flush=True)
        seconds["all"] = time.process_time() - start
    epochs = [before, _epoch(run, spare)]
    ours, own = (
        scores.nll(predictions_of(model, run.data.test))
        for model in (result.model, result.candidate("your model"))
    )
    winner = result.to_dict()["result"]
    return {"winner": winner, "seconds": seconds, "epochs": epochs, "nll": ours, "calibrate": own}


def table(results: list[dict[str, Any]]) -> str:
    """Returns each run's cost, and its gain beside those in the two benchmarks of quality."""
    others: dict[str, list[float]] = {task: [] for task in _SEEDS}
    for run in quality.read(well_trained.RESULTS):
        others[run["task"]].append(
            run["rows"]["our default"]["nll"] / run["rows"]["`calibrate`"]["nll"]
        )
    for run in quality.read(quality.RESULTS):
        if run["row"] == "our default":
            others[run["task"]].append(run["calibrated_nll"] / run["calibrate_nll"])
    heading = (
        "task",
        "epoch, s",
        "search, epochs",
        *_STAGES,
        "NLL against `calibrate`, %",
        "in the quality tables",
    )
    lines = [heading, ("---",) * len(heading)]
    for run in sorted(results, key=lambda run: list(_SEEDS).index(run["task"])):
        epoch, seconds = np.mean(run["epochs"]), run["seconds"]
        parts = (sum(seconds.get(kind, 0) for kind in kinds) for kinds in _STAGES.values())
        ratios = run["nll"] / run["calibrate"], min(others[run["task"]]), max(others[run["task"]])
        now, low, high = (f"{100 * (ratio - 1):+.2f}" for ratio in ratios)
        shares = (f"{part / seconds['all']:.0%}" for part in parts)
        cost = f"{seconds['all'] / epoch:.1f}"
        lines.append((run["task"], f"{epoch:.1f}", cost, *shares, now, f"{low} to {high}"))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="*", choices=_SEEDS, default=[*WELL_TRAINED, *TASKS])
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    for task in options.tasks:
        if all(result["task"] != task for result in quality.read(options.results)):
            found = measure(trained(task, _SEEDS[task], options.runs))
            with options.results.open("a") as file:
                print(json.dumps({"task": task, "seed": _SEEDS[task]} | found), file=file)
            keras.backend.clear_session()
    print(table(quality.read(options.results)))


if __name__ == "__main__":
    main()
