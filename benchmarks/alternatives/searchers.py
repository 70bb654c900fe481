"""Our strategies and their rivals, each as a function that spends a budget of trials."""

import collections
import tempfile
from collections.abc import Callable, Sequence

import keras_tuner
import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor

from keras_pcs.strategies.base import Space, Strategy

Score = Callable[[Sequence[int]], float]
# Takes each block's number of predecessors, the function to minimise, the budget and a seed.
Searcher = Callable[[tuple[int, ...], Score, int, int], None]


def ours(strategy: Strategy, pending: int = 1) -> Searcher:
    """Keeps `pending` proposals open, as that many workers would. The oldest ends first."""

    def search(sizes: tuple[int, ...], score: Score, budget: int, seed: int) -> None:
        proposer = strategy.start(Space(sizes, (1.0,)), seed)
        running = collections.deque(proposer.ask() for _ in range(pending - 1))
        for _ in range(budget):
            running.append(proposer.ask())
            indices = running.popleft()
            proposer.tell(indices, [score(indices)])

    return search


def keras_tuners(tuner_class: type[keras_tuner.Tuner]) -> Searcher:
    """One of KerasTuner's tuners at its defaults, with an ordered choice for each block."""

    def search(sizes: tuple[int, ...], score: Score, budget: int, seed: int) -> None:
        space = keras_tuner.HyperParameters()
        names = [f"block{number}" for number in range(len(sizes))]
        for name, size in zip(names, sizes, strict=True):
            space.Choice(name, list(range(size)))

        class Tuner(tuner_class):
            def run_trial(self, trial: keras_tuner.engine.trial.Trial, **_: object) -> float:
                return score([trial.hyperparameters[name] for name in names])

        # It takes 0 for no seed, and counts up from its seed with every draw.
        spread = 1 + 100_000 * seed
        with tempfile.TemporaryDirectory() as folder:
            tuner = Tuner(hyperparameters=space, max_trials=budget, seed=spread, directory=folder)
            if isinstance(tuner, keras_tuner.BayesianOptimization):
                tuner.oracle.gpr = _QuickProcess(**tuner.oracle.gpr.get_params(deep=False))
            tuner.search(verbose=0)

    return search


class _QuickProcess(GaussianProcessRegressor):
    """The Bayesian oracle's Matérn-5/2 process, predicting the same without checking its input.

    The oracle predicts single points some 200,000 times in a search, and the checks cost far more
    than the arithmetic.
    """

    def fit(self, x: np.ndarray, y: np.ndarray) -> "_QuickProcess":
        super().fit(x, y)
        self._whitening = np.linalg.inv(self.L_)
        for quick, stock in zip(
            self.predict(x[:1] / 2), super().predict(x[:1] / 2, True), strict=True
        ):
            np.testing.assert_allclose(quick, stock, atol=1e-6)
        return self

    def predict(self, x: np.ndarray, return_std: bool = True) -> tuple[np.ndarray, np.ndarray]:
        offsets = self.X_train_ - x
        distances = np.sqrt(5 * np.einsum("ij,ij->i", offsets, offsets)) / self.kernel_.length_scale
        kernel = (1 + distances * (1 + distances / 3)) * np.exp(-distances)
        whitened = self._whitening @ kernel
        mean, deviation = kernel @ self.alpha_, max(1 - whitened @ whitened, 0) ** 0.5
        return self._y_train_mean + self._y_train_std * mean, self._y_train_std * deviation


def optuna_tpe(sizes: tuple[int, ...], score: Score, budget: int, seed: int) -> None:
    """Optuna's TPE at its defaults, with an integer for each block, so that it knows the order."""
    import optuna

    def objective(trial: optuna.Trial) -> float:
        return score([trial.suggest_int(f"block{n}", 0, size - 1) for n, size in enumerate(sizes)])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)).optimize(objective, budget)
