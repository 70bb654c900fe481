"""Five training runs that overfit. They were fixed before anything was tuned on them."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks import datasets, networks


@dataclasses.dataclass(frozen=True)
class Task:
    """Data, a network and a recipe. No task augments its data."""

    title: str
    data: Callable[[int], datasets.Splits]
    network: Callable[[], keras.Model]
    optimizer: Callable[[], keras.Optimizer]
    epochs: int
    batch_size: int = 128
    balanced: bool = False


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
# The quality benchmark has no use for a task that needs a GPU.
ALL_TASKS = TASKS | {
    "resnet50": Task(
        "ResNet-50, SGD, CIFAR-10 (JPEG copy)",
        lambda seed: datasets.cifar10(45_000, seed),
        lambda: keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3), classes=10),
        lambda: keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(0.01, 50 * 352), 0.9),
        epochs=50,
    )
}


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished training run."""

    task: Task
    seed: int
    data: datasets.Splits
    model: keras.Model
    store: Path
    class_weight: dict[int, float] | None

    def search(self, **settings: Any) -> keras_pcs.PredecessorCombinationSearch:
        """Returns a search of the run's store."""
        data = {"train_data": self.data.train, "validation_data": self.data.validation}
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
            *data.train,
            batch_size=task.batch_size,
            epochs=task.epochs,
            class_weight=weights,
            callbacks=[keras_pcs.PredecessorCheckpoint(store, overwrite=True)],
            verbose=2,
        )
        model.save(store / "partial.keras")
        (store / "partial.keras").rename(saved)
    return Run(task, seed, data, keras.saving.load_model(saved), store, weights)
