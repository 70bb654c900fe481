"""The search on a GPU, on all of CIFAR-10. On JAX or PyTorch it needs no TensorFlow.

Training and the published search take several steps of a few minutes, each with a record.
"""

import functools
import time
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks import records as recorded
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import registry
from benchmarks.tasks.run import LAST, Run, save_last, verdict
from benchmarks.tasks.splits import Splits
from benchmarks.timing import Stopwatch
from keras_pcs.strategies.base import Space
from keras_pcs.strategies.estimator import Estimator
from keras_pcs.strategies.selection import Selection
from keras_pcs.strategies.settings import PRESETS

_SEED, _WORKERS, _TIMED_EPOCHS = 3, 4, 3
_STEPS = ("devices", "train", "epoch", "default", "published")


def cases(options: Options) -> list[Case]:
    return [{"backend": keras.backend.backend(), "step": step} for step in _STEPS]


def measure(options: Options, backend: str, step: str) -> dict[str, Any]:
    return getattr(_Steps(options, backend), step)()


@functools.cache
def _data(task: str) -> Splits:
    return registry.TASKS[task].data(_SEED)


class _Steps:
    """Each public method is a step. No epoch or trial starts later than `_seconds` into one."""

    def __init__(self, options: Options, backend: str) -> None:
        self._options, self._name = options, "toy-images" if options.rehearse else "cifar10"
        self._task, self._store = registry.TASKS[self._name], options.runs / f"gpu-{backend}"
        self._seconds = 0 if options.rehearse else 300
        self._case = {"backend": backend, "step": "published"}

    def devices(self) -> dict[str, Any]:
        """Takes a step on the estimator and on the selection variables, and says where they are."""
        arguments = Space((8, 8, 8), (1.0,)), PRESETS["default"], np.random.default_rng(0)
        estimator, selection = Estimator(*arguments), Selection(*arguments)
        estimator.prepare()
        selection.prepare()
        selection.descend(estimator, None)
        variables = estimator.trainable_variables + selection.trainable_variables
        places = ", ".join(sorted({str(variable.value.device) for variable in variables}))
        if "cpu" in places.lower() and not self._options.rehearse:
            raise SystemExit(f"The strategy is on {places}. Without a GPU, pass --rehearse.")
        return {"devices": places}

    def train(self) -> dict[str, Any]:
        """Trains on for some minutes."""
        task, data, resumes = self._task, _data(self._name), (self._store / LAST).exists()
        model = self._run().model if resumes else task.new_model(data, _SEED)
        if first := int(model.optimizer.iterations) // task.steps(data):
            keras.utils.set_random_seed(_SEED + first)
        deadline = time.monotonic() + self._seconds

        def stop_if_late(*_: Any) -> None:
            model.stop_training = time.monotonic() > deadline

        store = keras_pcs.PredecessorCheckpoint(self._store, overwrite=not resumes)
        with Stopwatch() as watch:
            model.fit(
                task.stream(data.train, task.batch_size, _WORKERS),
                initial_epoch=first,
                epochs=task.epochs,
                validation_data=data.validation,
                validation_batch_size=task.batch_size,
                callbacks=[store, keras.callbacks.LambdaCallback(on_epoch_end=stop_if_late)],
                verbose=2,
            )
        save_last(model, self._store)
        epochs = int(model.optimizer.iterations) // task.steps(data)
        found = {"seconds": watch.seconds, "epochs": epochs}
        return found | (self._scores(model) if epochs == task.epochs else {"done": False})

    def epoch(self) -> dict[str, Any]:
        """Times bare epochs, after a first one. Timing single steps would stall the device."""
        run, watch, laps = self._run(), Stopwatch(), []
        timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: laps.append(watch.lap()[0]))
        batches = run.task.stream(run.data.train, run.task.batch_size, _WORKERS)
        run.model.fit(batches, epochs=1 + _TIMED_EPOCHS, callbacks=[timer], verbose=0)
        return {"seconds": float(np.median(laps[1:]))}

    def default(self) -> dict[str, Any]:
        """Times the default search. One that was cut off starts again."""
        run = self._run()
        with Stopwatch() as watch:
            result = run.search()
        found = {
            "seconds": watch.seconds,
            "calibrate": self._scores(result.candidate("your model")),
        }
        return found | verdict(result) | self._scores(result.model)

    def published(self) -> dict[str, Any]:
        """Runs more of the published search. Each step pays again for set-up and a verdict."""
        run, settings = self._run(), keras_pcs.paper.search_settings("cifar10")
        earlier = recorded.of_cases(recorded.read(self._options.results), [self._case])
        before, wanted = earlier[-1]["trials"] if earlier else 0, run.options.num_trials or 200
        journal = self._store / "published"
        with Stopwatch() as watch, run.searching(journal_directory=journal, **settings) as search:
            result = search.search(wanted, max_seconds=self._seconds)
            if len(result.trials) == before:  # The time ran out before the first.
                result = search.search(min(before + 1, wanted))
        found = {"seconds": watch.seconds, "trials": len(result.trials)}
        if found["trials"] < wanted:
            return found | {"done": False}
        return found | self._scores(result.candidate("best trial"))

    def _run(self) -> Run:
        if not (self._store / LAST).exists():
            raise SystemExit(
                f"{self._store} holds no trained run. Pass the --runs that has it, or delete "
                f"{self._options.results} to start again."
            )
        model = keras.saving.load_model(self._store / LAST)
        return Run(self._name, self._task, 0, _data(self._name), model, self._store, self._options)

    def _scores(self, model: keras.Model) -> dict[str, float]:
        (x, y), metrics = _data(self._name).test, keras_pcs.metrics
        logits = model.predict(x, self._task.batch_size, verbose=0)
        return {
            "accuracy": float(np.mean(logits.argmax(axis=1) == y)),
            "nll": metrics.negative_log_likelihood(y, logits, from_logits=True),
            "ece": metrics.expected_calibration_error(y, logits, from_logits=True),
        }


def tables(records: list[Record]) -> list[str]:
    steps = grouped(records, "step")
    places = ([record["backend"], record["devices"]] for record in steps.pop("devices", []))
    epoch = steps["epoch"][0]["seconds"] if "epoch" in steps else None

    def line(step: str, parts: list[Record]) -> list[str]:
        seconds, last = sum(part["seconds"] for part in parts), parts[-1]
        forms = {"accuracy": ".2%", "nll": ".4f", "ece": ".2%"}
        scores = (format(last[name], form) if name in last else "" for name, form in forms.items())
        return [step, f"{seconds:.1f}", f"{seconds / epoch:.1f}" if epoch else "", *scores]

    heading = ["step", "seconds", "in epochs", "test accuracy", "test NLL", "test ECE"]
    return [
        table(["backend", "the strategy is on"], places),
        table(heading, (line(*group) for group in steps.items())),
    ]
