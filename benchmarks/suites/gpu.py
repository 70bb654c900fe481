"""The search on a GPU, on all of CIFAR-10. On JAX or PyTorch it needs no TensorFlow.

The steps go from the cheapest evidence to the dearest. Any of them can run on a fresh machine,
where it first trains the network. Each times a bare epoch of its own.
"""

import contextlib
import functools
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import keras
import numpy as np

import keras_pcs
from benchmarks import records as recorded
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import registry
from benchmarks.tasks.on_device import DeviceBatches
from benchmarks.tasks.run import LAST, Run, save_last, verdict
from benchmarks.tasks.splits import Splits
from benchmarks.timing import Stopwatch, device_use
from keras_pcs.strategies.base import Space
from keras_pcs.strategies.estimator import Estimator
from keras_pcs.strategies.selection import Selection
from keras_pcs.strategies.settings import PRESETS

_SEED, _TIMED_EPOCHS = 3, 2
_STEPS = ("devices", "tests", "train", "default", "budget", "training-on", "published")
# Within the limits of `gpu_bundle.sh`, they leave room for the data, the training and compiling.
_BUDGET_SECONDS, _PUBLISHED_SECONDS, _TEST_SECONDS = 75, 180, 240
_SCORED = "tests/kinds/test_contract.py::test_the_model_that_comes_back_is_the_one_that_was_scored"
_CORE_TESTS = [
    "tests/engine/test_cache.py",
    *(f"tests/engine/test_{name}.py" for name in ("fine_tuning", "student", "optimizers")),
    *(f"tests/stages/test_{name}.py" for name in ("descent", "sweeping")),
    *("tests/search/test_stages.py", "tests/strategies/test_selection.py", "tests/perturbations"),
    *(f"{_SCORED}[{kind}]" for kind in ("labels", "tokens", "pixels")),
]


def cases(options: Options) -> list[Case]:
    return [{"backend": keras.backend.backend(), "step": step} for step in _STEPS]


def measure(options: Options, backend: str, step: str) -> dict[str, Any]:
    return getattr(_Steps(options, backend), step.replace("-", "_"))()


@functools.cache
def _data(task: str) -> Splits:
    return registry.TASKS[task].data(_SEED)


class _Steps:
    """Each public method is a step."""

    def __init__(self, options: Options, backend: str) -> None:
        self._options, self._name = options, "toy-images" if options.rehearse else "cifar10"
        self._task, self._store = registry.TASKS[self._name], options.runs / f"gpu-{backend}"
        self._backend = backend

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

    def tests(self) -> dict[str, Any]:
        """Runs the core tests, with arithmetic as exact and as repeatable as a CPU's."""
        exact = {
            "JAX_DEFAULT_MATMUL_PRECISION": "highest",
            "NVIDIA_TF32_OVERRIDE": "0",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Several processes share the device.
            "XLA_FLAGS": "--xla_gpu_deterministic_ops=true",
        }
        chosen = _CORE_TESTS[:1] if self._options.rehearse else _CORE_TESTS
        if importlib.util.find_spec("xdist") and not self._options.rehearse:
            chosen = [f"-n{min(os.cpu_count() or 1, 8)}", *chosen]
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.xml")
            # At an interrupt, pytest still reports the tests that have ended.
            command = [
                "timeout",
                "--signal=INT",
                str(_TEST_SECONDS),
                sys.executable,
                "-m",
                "pytest",
            ]
            command += ["-q", "--tb=short", f"--junitxml={report}", "-k", "not pure_noise", *chosen]
            root = Path(__file__).parents[2]
            status = subprocess.run(command, cwd=root, env=os.environ | exact, check=False)
            ran = [case for case in ElementTree.parse(report).iter("testcase") if case.get("name")]
        if not ran:
            raise SystemExit(f"No test ran, and pytest ended with status {status.returncode}.")
        ends = {
            f"{case.get('classname')}::{case.get('name')}": {part.tag for part in case}
            for case in ran
        }
        return {
            "passed": sum(not tags & {"failure", "error", "skipped"} for tags in ends.values()),
            "failed": [name for name, tags in ends.items() if tags & {"failure", "error"}],
            "cut_off": status.returncode == 124,
        }

    def train(self) -> dict[str, Any]:
        """Trains the network anew, with the callback."""
        model, data = self._task.new_model(_data(self._name), _SEED), _data(self._name)
        store = keras_pcs.PredecessorCheckpoint(self._store, overwrite=True)
        with _measured() as found:
            model.fit(
                self._batches,
                epochs=self._task.epochs,
                validation_data=data.validation,
                validation_batch_size=self._task.batch_size,
                callbacks=[store],
                verbose=2,
            )
        save_last(model, self._store)
        return found | {"epoch": self._epoch} | self._scores(model)

    def default(self) -> dict[str, Any]:
        """Runs the default search."""
        return self._search(None)

    def budget(self) -> dict[str, Any]:
        """Runs a new search with a budget."""
        return self._search(self._epochs)

    def training_on(self) -> dict[str, Any]:
        """Spends the same epochs on the user's own recipe, from their weights, and calibrates."""
        run, epochs = self._run(), self._epochs
        run.model.compile(run.task.optimizer(epochs * run.task.steps(run.data)), run.model.loss)
        with _measured() as found:
            run.model.fit(self._batches, epochs=epochs, verbose=2)
            calibrated = keras_pcs.calibrate(run.model, run.data.validation)
        return found | {"epoch": self._epoch, "epochs": epochs} | self._scores(calibrated)

    def published(self) -> dict[str, Any]:
        """Runs as many trials of the published search as fit."""
        run, settings = self._run(), keras_pcs.paper.search_settings("cifar10")
        journal, wanted = self._store / "published", run.options.num_trials or 200
        known = {"epoch": self._epoch, "resumed": journal.exists()}
        with _measured() as found, run.searching(journal_directory=journal, **settings) as search:
            result = search.search(wanted, max_seconds=_PUBLISHED_SECONDS)
        found |= known | {"trials": len(result.trials)}
        return found | (self._scores(result.candidate("best trial")) if result.trials else {})

    def _search(self, budget: int | None) -> dict[str, Any]:
        """One that was cut off resumes, and its seconds are then only those of the rest."""
        run, journal = self._run(), self._store / ("budget" if budget else "default")
        known = {"epoch": self._epoch, "epochs": budget, "resumed": journal.exists()}
        with _measured() as found, run.searching(journal_directory=journal) as search:
            result = search.search(run.options.num_trials, budget=budget)
        print(result.summary(), flush=True)
        known["calibrate"] = self._scores(result.candidate("your model"))
        return found | known | verdict(result) | self._scores(result.model)

    @property
    def _epochs(self) -> int:
        """Those of the budget's record, or else as many as fit, up to four times the training."""
        case = {"backend": self._backend, "step": "budget"}
        if known := recorded.of_cases(recorded.read(self._options.results), [case]):
            return known[0]["epochs"]
        most = self._task.epochs * (1 if self._options.rehearse else 4)
        return int(np.clip(_BUDGET_SECONDS / self._epoch, 1, most))

    @functools.cached_property
    def _batches(self) -> DeviceBatches:
        return DeviceBatches(_data(self._name).train, self._task.batch_size)

    @property
    def _epoch(self) -> float:
        """The seconds of a bare epoch on this machine, timed once beside its store."""
        if not (path := self._store / "epoch_seconds").exists():
            model, watch, laps = self._run().model, Stopwatch(), []
            timer = keras.callbacks.LambdaCallback(
                on_epoch_end=lambda *_: laps.append(watch.lap()[0])
            )
            model.fit(self._batches, epochs=1 + _TIMED_EPOCHS, callbacks=[timer], verbose=0)
            path.write_text(str(np.median(laps[1:])))
        return float(path.read_text())

    def _run(self) -> Run:
        if not (self._store / LAST).exists():
            self.train()
        model = keras.saving.load_model(self._store / LAST)
        return Run(self._name, self._task, 0, _data(self._name), model, self._store, self._options)

    def _scores(self, model: keras.Model) -> dict[str, float]:
        (x, y), metrics = _data(self._name).test, keras_pcs.metrics
        logits = model.predict(x, 500, verbose=0)
        return {
            "accuracy": float(np.mean(logits.argmax(axis=1) == y)),
            "nll": metrics.negative_log_likelihood(y, logits, from_logits=True),
            "ece": metrics.expected_calibration_error(y, logits, from_logits=True),
        }


@contextlib.contextmanager
def _measured() -> Iterator[dict[str, Any]]:
    with device_use() as found, Stopwatch() as watch:
        yield found
    found["seconds"] = watch.seconds


def tables(records: list[Record]) -> list[str]:
    """Returns those of the steps that have a record."""
    steps, found = grouped(records, "step"), []
    if places := [[run["backend"], run["devices"]] for run in steps.pop("devices", [])]:
        found.append(table(["backend", "the strategy is on"], places))
    if tests := steps.pop("tests", []):
        lines = ([run["passed"], len(run["failed"]), run["cut_off"]] for run in tests)
        found.append(table(["core tests passed", "failed", "cut off"], lines))

    def line(run: Record) -> list[str]:
        name = run["step"] + "".join(f", {run[k]} {k}" for k in ("epochs", "trials") if run.get(k))
        forms = {"busy": ".0%", "accuracy": ".2%", "nll": ".4f", "ece": ".2%"}
        cells = ("" if run.get(key) is None else format(run[key], f) for key, f in forms.items())
        times = f"{run['seconds']:.1f}", f"{run['seconds'] / run['epoch']:.1f}"
        own = f"{run['calibrate']['nll']:.4f}" if "calibrate" in run else ""
        return [name + ", resumed" * run.get("resumed", False), *times, *cells, own]

    heading = ["step", "seconds", "in epochs", "device busy", "test accuracy", "test NLL"]
    heading += ["test ECE", "NLL of `calibrate`"]
    timed = [line(run) for runs in steps.values() for run in runs]
    return found + [table(heading, timed)] * bool(timed)
