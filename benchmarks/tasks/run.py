"""A trained task, and its searches."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks.options import Options
from benchmarks.tasks.registry import TASKS
from benchmarks.tasks.splits import Splits
from benchmarks.tasks.task import Task

Search = keras_pcs.PredecessorCombinationSearch
LAST = "last.keras"  # The trained model, beside its predecessors.


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished training run, whose predecessors are in `store`."""

    name: str
    task: Task
    seed: int
    data: Splits
    model: keras.Model
    store: Path
    options: Options

    @property
    def class_weight(self) -> dict[int, float] | None:
        """What `fit` is given."""
        return _class_weight(self.task, self.data)

    @property
    def journals(self) -> Path:
        """The folder of those searches that a later suite goes on from."""
        return self.store / "searches"

    def reloaded(self) -> keras.Model:
        """Returns another copy of the model, with its optimizer's state."""
        return keras.saving.load_model(self.store / LAST)

    def searching(self, **settings: Any) -> AbstractContextManager[Search]:
        """Returns `search_of` this run alone."""
        return search_of([self], **settings)

    def search(self, **settings: Any) -> keras_pcs.SearchResult:
        """Runs a search, and prints its summary."""
        with self.searching(**settings) as search:
            result = search.search(self.options.num_trials, verbose=0)
        print(result.summary(), flush=True)
        return result


@contextlib.contextmanager
def search_of(runs: Sequence[Run], **settings: Any) -> Iterator[Search]:
    """Yields a search of some runs' stores. Its journal is new, so it resumes nothing."""
    first, models, stores = runs[0], [run.model for run in runs], [run.store for run in runs]
    with tempfile.TemporaryDirectory() as journal:
        usual = {
            "train_data": first.task.train_data(first.data),
            "validation_data": first.data.validation,
            "groups": first.data.groups,
            "journal_directory": journal,
            "seed": first.seed,
            **first.options.search_settings,
        }
        given = (models, stores) if runs[1:] else (first.model, first.store)
        yield Search(*given, **usual | settings)


def trained(options: Options, name: str, seed: int, *, like: Run | None = None) -> Run:
    """Returns a task's run. It is trained with the callback, unless `options.runs` holds it.

    With `like`, it has that run's training data, even where a seed usually decides them.
    """
    task, store = TASKS[name], options.runs / f"{name}-{seed}"
    data = task.data(seed)
    if like and not np.array_equal(data.train[0], like.data.train[0]):
        data, store = like.data, options.runs / f"{name}-{seed}-like-{like.seed}"
    if not (store / LAST).exists():
        model = task.new_model(data, seed)
        checkpoint = keras_pcs.PredecessorCheckpoint(
            store, num_predecessors=task.num_predecessors, overwrite=True
        )
        model.fit(
            **task.fit_arguments(data),
            epochs=task.epochs,
            validation_data=data.validation if task.validation_batch_size else None,
            validation_batch_size=task.validation_batch_size,
            class_weight=_class_weight(task, data),
            callbacks=[checkpoint],
            verbose=2,
        )
        save_last(model, store)
    return Run(name, task, seed, data, keras.saving.load_model(store / LAST), store, options)


def save_last(model: keras.Model, store: Path) -> None:
    """Saves a run's model so that a kill leaves either all of it or none."""
    model.save(store / "partial.keras")
    (store / "partial.keras").replace(store / LAST)


def verdict(result: keras_pcs.SearchResult) -> dict[str, str]:
    """Returns which row a search returned, and what it claimed."""
    told = result.to_dict()
    return {"winner": told["result"], "outcome": told["outcome"]}


def _class_weight(task: Task, data: Splits) -> dict[int, float] | None:
    if not task.balanced:
        return None
    counts = np.bincount(data.train[1])
    return dict(enumerate(counts.mean() / counts))
