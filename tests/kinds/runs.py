"""One small run of each kind of classifier. Labels are noisy, and the networks overfit them."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
from keras import layers, losses

import keras_pcs
from tests import toys

VOID = 255


def pick(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)


def flags(logits, rng):
    return (logits + rng.logistic(size=logits.shape) > 0).astype("float32")


def label_data(size, rng):
    x = rng.normal(size=(size, 6)).astype("float32")
    return x, flags(2 * x[:, :4] - [0, 1, 2, 4], rng)


def token_data(size, rng):
    """Padding has the label 0, like a class, so only the mask tells them apart."""
    x = rng.integers(1, 40, (size, 7))
    x[np.arange(7) >= rng.integers(2, 8, (size, 1))] = 0
    return x, pick(2.5 * np.eye(3)[x % 3], rng) * (x > 0)


def pixel_data(size, rng):
    coarse = rng.normal(size=(size, 3, 4, 3)).astype("float32")
    x = coarse.repeat(2, axis=1).repeat(2, axis=2)
    y = pick(2 * x + [2, 0, -1], rng).astype("uint8")
    y[rng.random(y.shape) < 0.1] = VOID
    return x, y


def voxel_data(size, rng):
    x = rng.normal(size=(size, 2, 3, 4, 2)).astype("float32")
    return x, flags(2 * x[..., :1] - 1, rng)


def first_data(size, rng):
    x = rng.normal(size=(size, 4, 5, 3)).astype("float32")
    return x, np.moveaxis(np.eye(3, dtype="float32")[pick(2 * x, rng)], -1, 1)


def several_data(size, rng):
    x, labels = label_data(size, rng)
    return x, {"kind": pick(2 * x[:, 3:], rng), "tags": labels, "size": x[:, :1] + x[:, 1:2]}


def stack(shape, *parts, dtype=None):
    return keras.Sequential([keras.Input(shape, dtype=dtype), *parts])


def several_network():
    inputs = keras.Input((6,))
    x = layers.Dense(32, "relu")(inputs)
    heads = {"kind": (3, "softmax"), "tags": (4, "sigmoid"), "size": (1, None)}
    return keras.Model(inputs, {n: layers.Dense(*head, name=n)(x) for n, head in heads.items()})


class Padded(keras.utils.PyDataset):
    """Batches that are each cut to their longest sentence, of two lengths in all."""

    def __init__(self, data):
        super().__init__()
        x, y = data
        rows = np.argsort((x > 0).sum(axis=1), kind="stable").reshape(-1, 20)
        ends = [7 if x[part, 4:].any() else 4 for part in rows]
        self.batches = [(x[p, :end], y[p, :end]) for p, end in zip(rows, ends, strict=True)]

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


@dataclasses.dataclass(frozen=True)
class Case:
    """`scoring` gives the metrics' arguments for a scored output, by its name or None."""

    data: Callable
    network: Callable
    loss: Callable
    sizes: tuple[int, int]
    options: dict = dataclasses.field(default_factory=dict)
    scoring: Callable = lambda x: {None: {}}
    batched: Callable = lambda data: data

    def samples(self, size, seed):
        return self.data(size, np.random.default_rng(seed))

    def nll(self, model, data):
        """Scores a model without the search's own reading of it."""
        (x, y), outputs = data, model.predict_on_batch(data[0])
        scores = [
            keras_pcs.metrics.negative_log_likelihood(
                *((y, outputs) if name is None else (y[name], outputs[name])), **arguments
            )
            for name, arguments in self.scoring(x).items()
        ]
        return float(np.mean(scores))

    def train(self, folder):
        keras.utils.set_random_seed(0)
        model, (x, y) = self.network(), self.samples(self.sizes[0], 1)
        model.compile(keras.optimizers.Adam(0.05), self.loss())
        store = keras_pcs.PredecessorStore(folder)
        for epoch in range(1, 7):
            for _ in range(15):
                model.train_on_batch(x, y)
            store.add(model, epoch)
        data = (x, y), self.samples(self.sizes[1], 2)
        return toys.Run(model, folder, *map(self.batched, data))


# On PyTorch, Keras 3.16 cannot train on the sparse cross-entropy of pixels' probabilities.
PIXEL_LOGITS = keras.backend.backend() == "torch"
CASES = {
    "one label": Case(
        lambda size, rng: toys.problem(size, rng),
        lambda: stack((6,), layers.Dense(32, "relu"), layers.Dense(3, "softmax")),
        losses.SparseCategoricalCrossentropy,
        (60, 300),
    ),
    "labels": Case(
        label_data,
        lambda: stack((6,), layers.Dense(32, "relu"), layers.Dense(4, "sigmoid")),
        losses.BinaryCrossentropy,
        (60, 300),
        {"class_names": ["a", "<b>$x$", "c", "rare"]},
    ),
    "tokens": Case(
        token_data,
        lambda: stack(
            (None,), layers.Embedding(40, 8, mask_zero=True), layers.Dense(3), dtype="int32"
        ),
        lambda: losses.SparseCategoricalCrossentropy(from_logits=True),
        (40, 200),
        scoring=lambda x: {None: {"from_logits": True, "sample_weight": x > 0}},
        batched=Padded,
    ),
    "pixels": Case(
        pixel_data,
        lambda: stack(
            (6, 8, 3),
            layers.Conv2D(16, 3, 2, "same"),
            layers.BatchNormalization(momentum=0.8),
            layers.ReLU(),
            layers.Conv2D(3, 1),
            layers.UpSampling2D(interpolation="bilinear"),
            *([] if PIXEL_LOGITS else [layers.Softmax()]),
        ),
        lambda: losses.SparseCategoricalCrossentropy(PIXEL_LOGITS, ignore_class=VOID),
        (8, 48),
        scoring=lambda x: {None: {"ignore_label": VOID, "from_logits": PIXEL_LOGITS}},
    ),
    "voxels": Case(
        voxel_data,
        lambda: stack(
            (2, 3, 4, 2), layers.Dense(8, "relu"), layers.Conv3D(1, 1, activation="sigmoid")
        ),
        losses.Dice,
        (8, 48),
    ),
    "channels first": Case(
        first_data,
        lambda: stack(
            (4, 5, 3),
            layers.Dense(32, "relu"),
            layers.Dense(3),
            layers.Permute((3, 1, 2)),
            layers.Softmax(axis=1),
        ),
        lambda: losses.CategoricalFocalCrossentropy(axis=1),
        (8, 48),
        scoring=lambda x: {None: {"axis": 1}},
    ),
    "several outputs": Case(
        several_data,
        several_network,
        lambda: {
            "kind": losses.SparseCategoricalCrossentropy(),
            "tags": "binary_crossentropy",
            "size": "mse",
        },
        (60, 300),
        {"output": ["tags", "kind"]},
        scoring=lambda x: {"tags": {}, "kind": {}},
    ),
}
