"""The rows of the quality table: ways to get a calibrated model from one training run."""

import dataclasses
import functools
import tempfile
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks.datasets import Pair
from benchmarks.tasks import Run
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import Calibration, rescale
from keras_pcs.data.reading import TrainingData, open_held_out, open_training
from keras_pcs.engine.fine_tuning import FineTuner
from keras_pcs.engine.working import WorkingModel
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.report.compare.reliability import noise_floor
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.search.search import study_of
from keras_pcs.stages.trials import Trials

FEW = 500  # Validation samples, in the rows that have few.
_MOST_INGREDIENTS = 12


@dataclasses.dataclass
class Methods:
    """Each method leaves its model in `working`, and returns that model's calibration."""

    run: Run

    def __post_init__(self) -> None:
        self.reader = StoreReader(self.run.store)
        self.training = open_training(self.run.train_data, self.run.task.batch_size, None, None)
        self.working = WorkingModel(self.run.model, self.training.first.x)
        self.validation = self.samples(self.run.data.validation)
        self._scanned: dict[float, Predictions] = {}
        self.remarks: dict[str, Any] = {}  # What the last method has to say besides its figures.
        self.reused = 0  # Predictions that a method took from an earlier one, and is charged for.

    def samples(self, data: Any) -> Samples:
        """Opens data to predict."""
        table = open_held_out(data, "data", self.run.task.batch_size).table
        return self.working.task.samples(table, "data")

    def last(self, size: int | None = None) -> Calibration:
        """The last epoch."""
        self._load(self.reader.epochs[-1:])
        return self._calibrate(self.samples([part[:size] for part in self.run.data.validation]))

    def early_stopping(self, score: Callable[[Predictions], float]) -> Calibration:
        """The epoch with the best uncalibrated validation score."""
        scan = self._scan()
        self._load([min(scan, key=lambda epoch: score(scan[epoch]))])
        return self._calibrate(self.validation)

    def uniform_average(self) -> Calibration:
        """The mean of the last quarter, half or three quarters: whichever validates best."""
        epochs = self.reader.epochs
        tails = [epochs[len(epochs) * quarters // 4 :] for quarters in (1, 2, 3)]
        self._load(min(tails, key=self._score))
        return self._calibrate(self.validation)

    def greedy_average(self) -> Calibration:
        """Takes the best epochs in turn, and keeps each if the mean then validates better."""
        scan = self._scan()
        first, *rest = sorted(scan, key=lambda e: _calibrated_nll(scan[e]))[:_MOST_INGREDIENTS]
        soup, best = [first], _calibrated_nll(scan[first])
        for epoch in rest:
            if (score := self._score([*soup, epoch])) < best:
                soup, best = [*soup, epoch], score
        self._load(soup)
        return self._calibrate(self.validation)

    def validation_tuning(self) -> Calibration:
        """Two passes over 70% of the validation data. The rest picks the rate and calibrates."""
        mask = self.validation.stratified(0.3, self.run.seed)
        rest, table = self.validation.take(mask), self.validation.take(~mask).table
        data = TrainingData(table, next(table.epoch(0)))
        first_rate = float(self.run.task.optimizer().learning_rate)
        outcomes = []
        for share in (0.03, 0.3):
            settings = keras_pcs.FineTuning(
                learning_rate=share * first_rate, epochs=2, class_weight=self.run.class_weight
            )
            self._load(self.reader.epochs[-1:])
            FineTuner(self.working, settings, data, self.run.seed).run()
            outcomes.append((_calibrated_nll(self.working.predict(rest)), self.working.weights()))
        self.working.load(min(outcomes, key=lambda outcome: outcome[0])[1])
        return self._calibrate(rest)

    def best_trial(self, num_trials: int, **settings: Any) -> Calibration:
        """The best of a search's trials, even where a free baseline beat it."""
        self._search(num_trials, None, Trials.title, **settings)
        return self._calibrate(self.validation)

    def default(self, size: int | None = None, num_trials: int | None = None) -> Calibration:
        """What `search()` returns, given only the model, the store and the data."""
        result = self._search(num_trials, size, None)
        told, own = result.to_dict(), result.candidate("your model")
        self.remarks = {"winner": told["result"], "outcome": told["outcome"], "own": own}
        return result.calibration

    def _search(
        self, trials: int | None, size: int | None, row: str | None, **settings: Any
    ) -> Any:
        """Returns a result, and loads the uncalibrated weights of a row, by default the winner."""
        with tempfile.TemporaryDirectory() as journal:
            validation = [part[:size] for part in self.run.data.validation]
            search = self.run.search(
                validation_data=validation, journal_directory=journal, **settings
            )
            result, (study, _) = search.search(trials, verbose=0), study_of(search)
            print(result.summary(), flush=True)
            with study.opened():
                leaders = {study.stage(record.kind).title: record for record in study.leaders()}
                candidate = study.candidate(leaders[row or result.to_dict()["result"]])
            self.working.load(study.loader.weights(candidate))
            return result

    def _load(self, epochs: list[float]) -> None:
        everything = {"all": list(range(len(self.run.model.weights)))}
        shares = dict.fromkeys(epochs, 1 / len(epochs))
        self.working.load(self.reader.assemble(everything, {"all": shares}))
        if len(epochs) > 1:
            self.working.refresh(self.training, self.run.seed)

    def _score(self, epochs: list[float]) -> float:
        self._load(epochs)
        return _calibrated_nll(self.working.predict(self.validation))

    def _scan(self) -> dict[float, Predictions]:
        """Validation predictions of every epoch, or of every quarter in a run of a few."""
        spacing = 1 if self.run.task.epochs >= 10 else 0.25
        epochs = [epoch for epoch in self.reader.epochs if epoch % spacing == 0]
        for epoch in epochs:
            if epoch not in self._scanned:
                self._load([epoch])
                self._scanned[epoch] = self.working.predict(self.validation)
            else:
                self.reused += len(self.validation)
        return self._scanned

    def _calibrate(self, samples: Samples) -> Calibration:
        return fit_scaling(self.working.predict(samples), "auto")


def predictions_of(model: keras.Model, data: Pair) -> Predictions:
    """Returns what a finished model, as its user calls it, says of some data."""
    x, y = data
    outputs = [model.predict_on_batch(x[start : start + 500]) for start in range(0, len(x), 500)]
    return read_predictions(y, np.concatenate(outputs), from_logits=False)


def figures_of(p: Predictions) -> dict[str, float]:
    """Returns the scores of some predictions, and the top of the range of their ECE's noise."""
    figures = {s.__name__: s(p) for s in (scores.error, scores.nll, scores.brier, scores.ece)}
    figures["ece_floor"] = noise_floor(p, seed=0)[2]
    return {name: round(value, 5) for name, value in figures.items()}


def _calibrated_nll(predictions: Predictions) -> float:
    return scores.nll(rescale(predictions, fit_scaling(predictions, "auto")))


def _published(methods: Methods) -> Calibration:
    settings = keras_pcs.paper.search_settings("cifar10")
    weights = methods.run.class_weight
    settings["fine_tune"] = dataclasses.replace(settings["fine_tune"], class_weight=weights)
    return methods.best_trial(200, **settings)


ROWS: dict[str, Callable[[Methods], Calibration]] = {
    "last epoch": Methods.last,
    "early stopping on loss": functools.partial(Methods.early_stopping, score=scores.nll),
    "early stopping on error": functools.partial(Methods.early_stopping, score=scores.error),
    "early stopping on ECE": functools.partial(Methods.early_stopping, score=scores.ece),
    "uniform average": Methods.uniform_average,
    "greedy average": Methods.greedy_average,
    "fine-tune on validation": Methods.validation_tuning,
    "published PCS": _published,
    "our default": Methods.default,
    "our default without trials": functools.partial(Methods.default, num_trials=0),
    f"last epoch, {FEW} samples": functools.partial(Methods.last, size=FEW),
    f"our default, {FEW} samples": functools.partial(Methods.default, size=FEW),
}
