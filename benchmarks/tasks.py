"""The training runs: five that overfit, and six that are trained well.

They were fixed before anything was tuned on them.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks import datasets, full_datasets, networks


@dataclasses.dataclass(frozen=True)
class Task:
    """Data, a network and a recipe."""

    title: str
    data: Callable[[int], datasets.Splits]
    network: Callable[[], keras.Model]
    optimizer: Callable[[], keras.Optimizer]
    epochs: int
    batch_size: int = 128
    balanced: bool = False
    augmented: bool = False
    validated: bool = False  # Whether `fit` is given the validation data.


TASKS = {
    "resnet": Task(
        "ResNet-10, SGD, CIFAR-10 (JPEG copy)",
        lambda seed: datasets.cifar10(4096, seed),
        networks.small_resnet,
        lambda: keras.optimizers.SGD(
            keras.optimizers.schedules.PiecewiseConstantDecay(
                [20 * 32, 30 * 32], [0.1, 0.01, 1e-3]
            ),
            momentum=0.9,
            weight_decay=5e-3,  # Decoupled: with momentum 0.9, about an L2 penalty of 5e-4.
        ),
        epochs=40,
    ),
    "convnet": Task(
        "Plain ConvNet, Adam, Fashion-MNIST",
        lambda seed: datasets.fashion_mnist(6144, seed),
        networks.plain_convnet,
        lambda: keras.optimizers.Adam(1e-3),
        epochs=40,
    ),
    "mixer": Task(
        "MLP-Mixer, AdamW, CIFAR-10 (JPEG copy)",
        lambda seed: datasets.cifar10(6144, seed),
        networks.mixer,
        lambda: keras.optimizers.AdamW(
            keras.optimizers.schedules.CosineDecay(2e-3, 25 * 48), weight_decay=0.05
        ),
        epochs=25,
    ),
    "loans": Task(
        "MLP, Adam, class weights, loans",
        datasets.loans,
        lambda: networks.table_mlp(119),
        lambda: keras.optimizers.Adam(1e-3),
        epochs=40,
        balanced=True,
    ),
    "pretrained": Task(
        "Pretrained ResNet-18, Adam, CIFAR-10 (JPEG copy)",
        lambda seed: datasets.cifar10(2048, seed),
        networks.pretrained_resnet18,
        lambda: keras.optimizers.Adam(1e-3),
        epochs=3,
        batch_size=64,
    ),
}


def _both_rates(
    name: str, title: str, rate: float, steps: int, epochs: int, **fields: Any
) -> dict[str, Task]:
    """Returns a task with AdamW at a constant rate, and one whose rate falls to zero."""
    rates = {
        "constant": lambda: rate,
        "cosine": lambda: keras.optimizers.schedules.CosineDecay(2 * rate, epochs * steps),
    }
    return {
        f"{name}-{kind}": Task(
            f"{title}, {kind} rate",
            optimizer=lambda make=make: keras.optimizers.AdamW(make(), weight_decay=0.05),
            epochs=epochs,
            validated=True,
            **fields,
        )
        for kind, make in rates.items()
    }


WELL_TRAINED = {
    **_both_rates(
        "images",
        "ConvNet, augmented Fashion-MNIST",
        rate=2e-3,
        steps=375,
        epochs=16,
        data=full_datasets.fashion_mnist,
        network=networks.normalised_convnet,
        augmented=True,
    ),
    **_both_rates(
        "text",
        "Text ConvNet, GoEmotions",
        rate=1e-3,
        steps=250,
        epochs=12,
        data=full_datasets.emotions,
        network=lambda: networks.text_convnet(full_datasets.VOCABULARY, full_datasets.TOKENS),
    ),
    **_both_rates(
        "table",
        "MLP, flights",
        rate=2e-3,
        steps=625,
        epochs=15,
        data=full_datasets.flights,
        network=lambda: networks.embedding_mlp(full_datasets.FLIGHT_CODES, 6),
        batch_size=256,
    ),
}
# The quality benchmark has no use for a task that needs a GPU.
ALL_TASKS = (
    TASKS
    | WELL_TRAINED
    | {
        "resnet50": Task(
            "ResNet-50, SGD, CIFAR-10 (JPEG copy)",
            lambda seed: datasets.cifar10(45_000, seed),
            lambda: keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3), classes=10),
            lambda: keras.optimizers.SGD(
                keras.optimizers.schedules.CosineDecay(0.01, 50 * 352), 0.9
            ),
            epochs=50,
        )
    }
)


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished training run."""

    task: Task
    seed: int
    data: datasets.Splits
    model: keras.Model
    store: Path
    class_weight: dict[int, float] | None

    @property
    def train_data(self) -> Any:
        """The training data, as `fit` had them."""
        return _train_data(self.task, self.data)

    def fit_arguments(self) -> dict[str, Any]:
        """Returns the arguments that give `fit` the training data."""
        return fit_arguments(self.task, self.data)

    def search(self, **settings: Any) -> keras_pcs.PredecessorCombinationSearch:
        """Returns a search of the run's store."""
        data = {"train_data": self.train_data, "validation_data": self.data.validation}
        return keras_pcs.PredecessorCombinationSearch(
            self.model, self.store, seed=self.seed, **data | settings
        )


def trained(name: str, seed: int, folder: Path) -> Run:
    """Returns a task's run, which is kept in `folder`."""
    return train(ALL_TASKS[name], seed, folder / f"{name}-{seed}")


def train(task: Task, seed: int, store: Path) -> Run:
    """Trains with the callback, unless `store` already holds that run."""
    data = task.data(seed)
    counts = np.bincount(data.train[1])
    weights = dict(enumerate(counts.mean() / counts)) if task.balanced else None
    saved = store / "last.keras"
    if not saved.exists():
        keras.utils.set_random_seed(seed)
        model = task.network()
        loss = "binary" if model.output_shape[-1] == 1 else "sparse_categorical"
        model.compile(task.optimizer(), f"{loss}_crossentropy")
        model.fit(
            **fit_arguments(task, data),
            epochs=task.epochs,
            validation_data=data.validation if task.validated else None,
            validation_batch_size=1024,
            class_weight=weights,
            callbacks=[keras_pcs.PredecessorCheckpoint(store, overwrite=True)],
            verbose=2,
        )
        model.save(store / "partial.keras")
        (store / "partial.keras").rename(saved)
    return Run(task, seed, data, keras.saving.load_model(saved), store, weights)


def fit_arguments(task: Task, data: datasets.Splits) -> dict[str, Any]:
    """Returns the arguments that give `fit` the training data."""
    if task.augmented:
        # One endless pass: TensorFlow 2.22 can idle for seconds whenever it ends an iterator.
        batches = _train_data(task, data)
        return {"x": batches.for_ever(), "steps_per_epoch": len(batches), "shuffle": False}
    return {"x": data.train[0], "y": data.train[1], "batch_size": task.batch_size}


def _train_data(task: Task, data: datasets.Splits) -> Any:
    return full_datasets.Augmented(data.train, task.batch_size) if task.augmented else data.train
