"""What the default search costs in epochs, on one run of each task, and what it gains there."""

import contextlib
import io
import re
from typing import Any

import keras
import numpy as np

from benchmarks.figures import figures_of, predictions_of
from benchmarks.options import Options
from benchmarks.records import Case, Record
from benchmarks.tables import table
from benchmarks.tasks import registry
from benchmarks.tasks.run import Run, trained, verdict
from benchmarks.timing import StepTimer, Stopwatch

_SEEDS = registry.WELL_TRAINED_SEEDS | dict.fromkeys(registry.SMALL, (3,))
_STAGES = {"cool-down": ["cool-down"], "blend": ["blend"], "trials": ["trial", "finalist"]}
_KINDS = {"trials": "trial", "best trial": "finalist"}


class _StageLog(io.StringIO):
    """Takes a search's progress lines, and notes the CPU seconds of the stage that each ends."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds, self._watch = dict[str, float](), Stopwatch()

    def write(self, text: str) -> int:
        if line := re.match(r"\[\d+/\d+\] (.+?):", text):
            self.seconds[_KINDS.get(line[1], line[1])] = self._watch.lap()[1]
        return super().write(text)


def cases(options: Options) -> list[Case]:
    tasks = {"toy": (3,)} if options.rehearse else _SEEDS
    return [case for task, seeds in tasks.items() for case in options.grid(seeds[:1], task=[task])]


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    """Times an epoch before the search and one after it, since a shared machine's pace drifts."""
    run = trained(options, task, seed)
    before = epoch_seconds(run, spare := run.reloaded())
    with Stopwatch() as watch, run.searching(blend=True) as search:
        with contextlib.redirect_stdout(_StageLog()) as log:
            result = search.search(options.num_trials)
        print(log.getvalue(), result.summary(), sep="", flush=True)
    epochs = [before, epoch_seconds(run, spare)]
    ours, own = (
        figures_of(predictions_of(model, run.data.test))["nll"]
        for model in (result.model, result.candidate("your model"))
    )
    seconds, winner = log.seconds | {"all": watch.cpu_seconds}, verdict(result)["winner"]
    return {"winner": winner, "seconds": seconds, "epochs": epochs, "nll": ours, "calibrate": own}


def epoch_seconds(run: Run, model: keras.Model) -> float:
    """Trains a copy of the run's model for an epoch, and returns its CPU time when warm."""
    arguments, timer = run.task.fit_arguments(run.data), StepTimer()
    model.fit(**arguments, class_weight=run.class_weight, callbacks=[timer], verbose=0)
    return timer.cpu_seconds(timer.params["steps"])


def tables(records: list[Record]) -> list[str]:
    def line(run: Record) -> list[str]:
        epoch, seconds = np.mean(run["epochs"]), run["seconds"]
        parts = (sum(seconds.get(kind, 0) for kind in kinds) for kinds in _STAGES.values())
        shares = (f"{part / seconds['all']:.0%}" for part in parts)
        change = f"{100 * (run['nll'] / run['calibrate'] - 1):+.2f}"
        return [run["task"], f"{epoch:.1f}", f"{seconds['all'] / epoch:.1f}", *shares, change]

    heading = ["task", "epoch, s", "search, epochs", *_STAGES, "NLL against `calibrate`, %"]
    return [table(heading, map(line, records))]
