"""What the suites need of a search beyond its public API. No other benchmark opens a study."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.timing import Stopwatch
from keras_pcs import PredecessorCombinationSearch
from keras_pcs.predecessors.combination import OWN_RUN
from keras_pcs.search import runner
from keras_pcs.search.search import study_of
from keras_pcs.stages.further.cycling import teacher_of
from keras_pcs.stages.lessons import Lesson, TaughtLesson, Teaching
from keras_pcs.stages.soups.stages import GreedySoup, SoupTrials


def step_seconds(
    search: PredecessorCombinationSearch, teachers: int, steps: int
) -> dict[str, float]:
    """Returns the CPU time of a plain training step, and of a student's with its perturbation."""
    study = study_of(search)
    taught = TaughtLesson(study, [teacher_of(study, [], OWN_RUN)] * teachers, Teaching(), [1.0])
    lessons = {"plain": Lesson(study), "student": taught}
    times: dict[str, list[float]] = {name: [] for name in lessons}
    for _ in range(5):  # In turn, since a machine's speed drifts.
        for name, lesson in lessons.items():
            batches = (batch for batch in lesson.training(0))
            with lesson.trainer.session(batches, perturb=lesson.perturber(0)) as take:
                take([0.0] * 2)
                with Stopwatch() as watch:
                    take([0.0] * steps)
            times[name].append(watch.cpu_seconds / steps)
    return {name: float(np.median(own)) for name, own in times.items()}


def uncalibrated_weights(search: PredecessorCombinationSearch, row: str) -> Any:
    """Returns the weights of a row of a finished search's summary, by their positions."""
    study = study_of(search)
    with study.opened(runner.plan_of(study).recipes):
        leaders = {study.recipes[record.kind].title: record for record in study.leaders()}
        candidate = study.candidate(leaders[row])
    return study.loader.weights(candidate)


def screen_everything(search: PredecessorCombinationSearch, count: int) -> dict[str, Any]:
    """Returns `count` evenly spaced epochs of each block, and each combination's screened score."""
    study = study_of(search)
    trials = dataclasses.replace(runner.plan_of(study).trials, width=0)  # As in the paper.
    epochs = {
        block: [own[len(own) * (step + 1) // count - 1] for step in range(count)]
        for block, own in study.choices.items()
    }
    scores = [
        trials.attempt(study, dict(zip(epochs, chosen, strict=True)))[1].trial.score
        for chosen in itertools.product(*epochs.values())
    ]
    return {"epochs": epochs, "scores": np.round(scores, 6).reshape([count] * len(epochs)).tolist()}


@contextlib.contextmanager
def soup_space(
    search: PredecessorCombinationSearch,
) -> Iterator[tuple[tuple[int, ...], Callable[[tuple[int, ...]], float]]]:
    """Yields each block's number of picks, and what screens some picks."""
    study = study_of(search)
    planned = runner.plan_of(study)
    (trials,) = (step.stage for step in planned.steps if isinstance(step.stage, SoupTrials))
    choices = trials.choices(study)

    @functools.cache
    def score(picks: tuple[int, ...]) -> float:
        return trials.attempt(study, dict(zip(choices, picks, strict=True)))[1].trial.score

    with study.opened(planned.recipes):
        next(step.stage for step in planned.steps if step.stage.kind == GreedySoup.kind).run(study)
        yield tuple(map(len, choices.values())), score
