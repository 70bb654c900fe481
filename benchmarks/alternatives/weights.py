"""Simple ways to get better weights from one training run."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import keras
import numpy as np

import keras_pcs
from benchmarks.alternatives.calibrations import Fit, cross_validated
from benchmarks.records import Record
from benchmarks.tasks.run import Run
from benchmarks.timing import StepTimer
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import rescale
from keras_pcs.data.checks.groups import given_groups
from keras_pcs.data.reading import TrainingData, open_held_out, open_training
from keras_pcs.engine.fine_tuning import FineTuner
from keras_pcs.engine.working import WorkingModel
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks import positions
from keras_pcs.scoring.tasks.samples import Samples

_MOST_INGREDIENTS = 12
_LOW_RATE = 0.3  # Of the run's highest.


class Alternatives:
    """Each way leaves its weights in `working`.

    Attributes:
        epoch_seconds: The CPU seconds of a warm epoch, once `train_on` has run.
    """

    def __init__(self, run: Run) -> None:
        self.run, self._reader = run, StoreReader(run.store)
        train_data = run.task.train_data(run.data)
        self._training = open_training(train_data, run.task.batch_size, None, None)
        self.working = WorkingModel(run.model, self._training.first.x)
        self.validation = self.samples(run.data.validation)
        self.epoch_seconds: float | None = None
        self._scanned: dict[float, Predictions] = {}

    def samples(self, data: Any) -> Samples:
        """Opens data to predict. Of many pixels, it takes some at random."""
        table = open_held_out(data, "data", self.run.task.batch_size).table
        return self.working.task.samples(table, "data")

    def every_position(self, data: Any, groups: Any = None) -> Samples:
        """Opens data to predict, with all their labels, tokens or pixels."""
        opened = open_held_out(data, "data", 4 * self.run.task.batch_size)
        with mock.patch.object(positions, "MOST_LOGITS", 10**9):
            samples = self.working.task.samples(opened.table, "data")
        units = None if groups is None else given_groups(groups, opened, data).units
        return dataclasses.replace(samples, units=units)

    def load(self, model: keras.Model) -> None:
        """Takes another model's weights."""
        self.working.load(dict(enumerate(model.get_weights())))

    def each_free(self) -> Iterator[str]:
        """Loads the weights of each free alternative in turn, and yields its name."""
        for name, load in {
            "last epoch": self.last,
            "early stopping": self.early_stopping,
            "uniform average": self.uniform_average,
            "greedy average": self.greedy_average,
            "one more epoch": lambda: self.train_on(1),
        }.items():
            load()
            yield name

    def last(self) -> None:
        """The last epoch."""
        self._load(self._reader.epochs[-1:])

    def early_stopping(self, score: Callable[[Predictions], float] = scores.nll) -> None:
        """The epoch with the best uncalibrated validation score."""
        scan = self._scan()
        self._load([min(scan, key=lambda epoch: score(scan[epoch]))])

    def uniform_average(self) -> None:
        """The mean of the last quarter, half or three quarters: whichever validates best."""
        epochs = self._reader.epochs
        tails = [epochs[len(epochs) * quarters // 4 :] for quarters in (1, 2, 3)]
        self._load(min(tails, key=self._score))

    def greedy_average(self) -> None:
        """Takes the best epochs in turn, and keeps each if the mean then validates better."""
        scan = self._scan()
        first, *rest = sorted(scan, key=lambda e: _calibrated_nll(scan[e]))[:_MOST_INGREDIENTS]
        soup, best = [first], _calibrated_nll(scan[first])
        for epoch in rest:
            if (score := self._score([*soup, epoch])) < best:
                soup, best = [*soup, epoch], score
        self._load(soup)

    def validation_tuning(self) -> Samples:
        """Two passes over 70% of the validation data. Returns the rest, which picks the rate."""
        mask = self.validation.stratified(0.3, self.run.seed)
        rest, table = self.validation.take(mask), self.validation.take(~mask).table
        data, outcomes = TrainingData(table, next(table.epoch(0))), []
        for share in (0.03, 0.3):
            settings = keras_pcs.FineTuning(
                learning_rate=share * self._first_rate(),
                epochs=2,
                class_weight=self.run.class_weight,
            )
            self.last()
            FineTuner(self.working, settings, data, self.run.seed).run()
            outcomes.append((_calibrated_nll(self.working.predict(rest)), self.working.weights()))
        self.working.load(min(outcomes, key=lambda outcome: outcome[0])[1])
        return rest

    def train_on(self, epochs: float) -> None:
        """Goes on with the run's own optimizer state, at a low rate that falls to zero."""
        run, model = self.run, self.run.reloaded()
        per_epoch, done = run.task.steps(run.data), int(model.optimizer.iterations)
        steps = round(epochs * per_epoch)
        schedule = keras.optimizers.schedules.PolynomialDecay(
            _LOW_RATE * self._first_rate() * (done + steps) / steps,
            done + steps,
            end_learning_rate=0,
        )
        optimizer = type(model.optimizer).from_config(
            model.optimizer.get_config() | {"learning_rate": schedule}
        )
        optimizer.build(model.trainable_variables)
        states = (
            [v for v in o.variables if "rate" not in v.name] for o in (optimizer, model.optimizer)
        )
        for new, old in zip(*states, strict=True):
            new.assign(old)
        model.compile(optimizer, model.loss)
        timer = StepTimer(stop_after=steps)
        keras.utils.set_random_seed(run.seed + 1)
        arguments = run.task.fit_arguments(run.data)
        model.fit(**arguments, epochs=int(epochs) + 1, callbacks=[timer], verbose=0)
        self.load(model)
        self.epoch_seconds = timer.cpu_seconds(per_epoch)

    def _first_rate(self) -> float:
        return float(self.run.task.new_optimizer(self.run.data).learning_rate)

    def _load(self, epochs: list[float]) -> None:
        everything = {"all": list(range(len(self.run.model.weights)))}
        shares = dict.fromkeys(epochs, 1 / len(epochs))
        self.working.load(self._reader.assemble(everything, {"all": shares}))
        if len(epochs) > 1:
            self.working.refresh(self._training, self.run.seed)

    def _score(self, epochs: list[float]) -> float:
        self._load(epochs)
        return _calibrated_nll(self.working.predict(self.validation))

    def _scan(self) -> dict[float, Predictions]:
        """Validation predictions of every epoch, or of every quarter in a run of a few."""
        spacing = 1 if self.run.task.epochs >= 10 else 0.25
        for epoch in self._reader.epochs:
            if epoch % spacing == 0 and epoch not in self._scanned:
                self._load([epoch])
                self._scanned[epoch] = self.working.predict(self.validation)
        return self._scanned


def calibrated_rows(
    name: str,
    known: Predictions,
    test: Predictions,
    fits: list[Fit],
    figures: Callable[[Predictions], dict[str, float]],
) -> dict[str, dict[str, float]]:
    """Returns an alternative's test figures after each calibration, and how well it validates."""
    return {
        f"{name}, {fit.__name__}": figures(fit(known)(test))
        | {"validation_nll": cross_validated(fit, known)}
        for fit in fits
    }


def best_free(record: Record) -> str:
    """Returns the free alternative that validates best."""
    rows = record["rows"]
    return min(rows, key=lambda name: rows[name].get("validation_nll", np.inf))


def _calibrated_nll(predictions: Predictions) -> float:
    return scores.nll(rescale(predictions, fit_scaling(predictions, "auto")))
