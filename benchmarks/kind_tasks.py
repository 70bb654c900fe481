"""Runs with several labels, a label for each word, and one for each pixel.

They were fixed before any search was run on them. For a tuning seed, spare samples of the pool
stand in for the test set.
"""

import collections
import dataclasses
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

import keras_pcs
from benchmarks.datasets import FIRST_TUNING_SEED, Pair

VOID = 11  # CamVid's label for pixels that nobody labelled.
_EMOTIONS, _TAGS = 28, 17
_WORDS, _COMMENT_LENGTH = 8000, 30
_AFFIXES, _SENTENCE_LENGTH = 2000, 48
_FRAMES_IN_A_CLIP = 6


@dataclasses.dataclass(frozen=True)
class Data:
    """Inputs and labels, and the group of each validation sample. Nothing is chosen on `test`."""

    train: Pair
    validation: Pair
    test: Pair
    groups: np.ndarray | None = None


def emotions(seed: int) -> Data:
    """GoEmotions with all 28 labels: 38,000 comments to train on, and 4,750 to validate."""

    def read(*names: str) -> dict[tuple[str, ...], list[int]]:
        paths = [_folder("GOEMOTIONS_DIR") / f"{name}.tsv" for name in names]
        rows = [line.split("\t") for path in paths for line in path.read_text("utf-8").split("\n")]
        return {
            tuple(re.findall(r"\w+|\S", row[0].lower())): list(map(int, row[1].split(",")))
            for row in rows
            if len(row) > 1
        }

    pool, test = read("train", "dev"), read("test")
    train, validation, spare = _divide(list(pool), 38_000, 4750, seed)
    code = _coder((word for words in train for word in words), _WORDS)

    def encode(comments: Sequence[tuple[str, ...]], labels: dict) -> Pair:
        y = np.zeros((len(comments), _EMOTIONS), "float32")
        for row, words in zip(y, comments, strict=True):
            row[labels[words]] = 1
        return _padded([list(map(code, words)) for words in comments], _COMMENT_LENGTH), y

    last = encode(spare, pool) if seed >= FIRST_TUNING_SEED else encode(list(test), test)
    return Data(encode(train, pool), encode(validation, pool), last)


def parts_of_speech(seed: int) -> Data:
    """The English Web Treebank's development and test files, divided anew by document."""
    text = "".join(path.read_text("utf-8") for path in sorted(_folder("EWT_DIR").glob("*.conllu")))
    documents = [
        [
            [line.split("\t")[1:4:2] for line in block.split("\n") if re.match(r"\d+\t", line)]
            for block in document.strip().split("\n\n")
        ]
        for document in text.split("# newdoc")[1:]
    ]
    tags = sorted({tag for document in documents for words in document for _, tag in words})
    order = np.random.default_rng(0).permutation(len(documents))
    test, pool = ([documents[i] for i in part] for part in np.split(order, [130]))
    train, validation, spare = _divide(pool, 360, 70, seed)

    def views(word: str) -> tuple[str, str, str]:
        shape = re.sub(r"(.)\1+", r"\1", re.sub(r"\d", "0", re.sub("[A-Z]", "A", word)))
        return word.lower(), word.lower()[-3:], re.sub("[a-z]+", "a", shape)[:4]

    seen = [views(word) for document in train for words in document for word, _ in words]
    coders = [
        _coder((view[number] for view in seen), size, least=2)
        for number, size in enumerate((_WORDS, _AFFIXES, _AFFIXES))
    ]

    def encode(part: list) -> Pair:
        sentences = [words for document in part for words in document]
        x = tuple(
            _padded(
                [[code(views(w)[n]) for w, _ in words] for words in sentences], _SENTENCE_LENGTH
            )
            for n, code in enumerate(coders)
        )
        y = [[tags.index(tag) for _, tag in words] for words in sentences]
        return np.stack(x, axis=-1), _padded(y, _SENTENCE_LENGTH, -1)

    groups = np.repeat(np.arange(len(validation)), list(map(len, validation)))
    last = spare if seed >= FIRST_TUNING_SEED else test
    return Data(encode(train), encode(validation), encode(last), groups)


def streets(seed: int) -> Data:
    """CamVid at 72×96, with its own test frames. The others are divided by clips of six frames.

    Its own validation frames are one short clip of near copies, which could choose nothing.
    """
    file = np.load(_folder("CAMVID"))
    x, y, is_test = file["images"].astype("float32") / 255, file["labels"], file["split"] == "test"
    clips = list(np.flatnonzero(~is_test).reshape(-1, _FRAMES_IN_A_CLIP))
    order = np.random.default_rng(seed).permutation(len(clips))
    validation, train = np.split(np.array(clips)[order], [18])
    test = np.flatnonzero(is_test)
    if seed >= FIRST_TUNING_SEED:
        test, train = np.split(train, [12])
    parts = ((x[rows.ravel()], y[rows.ravel()]) for rows in (train, validation, test))
    return Data(*parts, groups=np.repeat(np.arange(len(validation)), _FRAMES_IN_A_CLIP))


def text_network() -> keras.Model:
    """An embedding and a convolution, with a sigmoid for each emotion."""
    return keras.Sequential(
        [
            keras.Input((_COMMENT_LENGTH,), dtype="int32"),
            layers.Embedding(_WORDS, 48),
            layers.Dropout(0.3),
            layers.Conv1D(96, 3, padding="same", activation="relu"),
            layers.GlobalMaxPooling1D(),
            layers.Dropout(0.3),
            layers.Dense(_EMOTIONS, "sigmoid", bias_initializer=keras.initializers.Constant(-3)),
        ]
    )


def tagger() -> keras.Model:
    """Embeddings of each word, its ending and its shape, and a bidirectional GRU."""
    inputs = keras.Input((_SENTENCE_LENGTH, 3), dtype="int32")
    sizes = [(_WORDS, 48), (_AFFIXES, 24), (_AFFIXES, 8)]
    parts = [
        layers.Embedding(*size, mask_zero=True)(inputs[..., n]) for n, size in enumerate(sizes)
    ]
    x = layers.Dropout(0.3)(layers.Concatenate()(parts))
    x = layers.Bidirectional(layers.GRU(48, return_sequences=True))(x)
    return keras.Model(inputs, layers.Dense(_TAGS, "softmax")(layers.Dropout(0.3)(x)))


def unet() -> keras.Model:
    """A U-Net of three levels, whose logits are upsampled to the image's size."""

    def block(x: Any, width: int, stride: int = 1) -> Any:
        x = layers.Conv2D(width, 3, stride, "same", use_bias=False)(x)
        return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))

    inputs = keras.Input((72, 96, 3))
    x, skips = inputs, []
    for width in (16, 32, 64):
        skips.append(x := block(block(x, width, 2), width))
    x = layers.SpatialDropout2D(0.1)(x)
    for skip in skips[-2::-1]:
        x = block(layers.Concatenate()([layers.UpSampling2D()(x), skip]), skip.shape[-1])
    logits = layers.UpSampling2D(interpolation="bilinear")(layers.Conv2D(VOID, 1)(x))
    return keras.Model(inputs, layers.Softmax()(logits))


class Mirrored(keras.utils.PyDataset):
    """Shuffled images and their masks, mirrored half the time and with a random brightness."""

    def __init__(self, data: Pair, batch_size: int) -> None:
        super().__init__()
        self._data, self._batch_size = data, batch_size
        self._order = np.random.default_rng(0).permutation(len(data[1]))

    def __len__(self) -> int:
        return len(self._order) // self._batch_size

    def __getitem__(self, index: int) -> Pair:
        # The global generator is the one that Keras and the search seed.
        rng = np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002
        x, y = (part[self._order[index :: len(self)][: self._batch_size]] for part in self._data)
        mirrored = rng.random(len(y)) < 0.5
        x[mirrored], y[mirrored] = x[mirrored, :, ::-1], y[mirrored, :, ::-1]
        return x * rng.uniform(0.7, 1.3, (len(x), 1, 1, 1)).astype("float32"), y

    def for_ever(self) -> Iterator[Pair]:
        """Yields the batches of one epoch after another, each in a new order."""
        while True:
            self._order = np.random.permutation(len(self._order))  # noqa: NPY002
            yield from map(self.__getitem__, range(len(self)))


@dataclasses.dataclass(frozen=True)
class Task:
    """Data, a network and a recipe. AdamW runs at a constant rate, or along a cosine."""

    data: Callable[[int], Data]
    network: Callable[[], keras.Model]
    rate: float
    epochs: int
    batch_size: int
    decays: bool = False
    ignore_label: int | None = None
    augmented: bool = False

    def loss(self) -> keras.Loss:
        """Returns the cross-entropy."""
        if self.ignore_label is None:
            return keras.losses.BinaryCrossentropy()
        return keras.losses.SparseCategoricalCrossentropy(ignore_class=self.ignore_label)

    def optimizer(self) -> keras.Optimizer:
        """Returns an optimizer at the run's highest rate."""
        return keras.optimizers.AdamW(self.rate, weight_decay=0.05)


TASKS = {
    "emotions": Task(emotions, text_network, 2e-3, epochs=12, batch_size=128),
    "tags": Task(parts_of_speech, tagger, 3e-3, epochs=20, batch_size=32, ignore_label=-1),
    "streets": Task(streets, unet, 5e-3, 40, 8, decays=True, ignore_label=VOID, augmented=True),
}


@dataclasses.dataclass(frozen=True)
class Run:
    """A training run, which is kept in `store`."""

    task: Task
    seed: int
    data: Data
    store: Path
    model: keras.Model

    @property
    def train_data(self) -> Any:
        """The training data, as the search takes them."""
        task = self.task
        return Mirrored(self.data.train, task.batch_size) if task.augmented else self.data.train

    def fit_arguments(self) -> dict[str, Any]:
        """Returns the arguments that give `fit` the training data."""
        data = self.train_data
        if self.task.augmented:
            return {"x": data.for_ever(), "steps_per_epoch": len(data), "shuffle": False}
        return {"x": data[0], "y": data[1], "batch_size": self.task.batch_size}


def trained(name: str, seed: int, folder: Path) -> Run:
    """Trains with the callback, unless `folder` already holds that run."""
    task, store = TASKS[name], folder / f"{name}-{seed}"
    data, saved = task.data(seed), store / "last.keras"
    if not saved.exists():
        keras.utils.set_random_seed(seed)
        run, optimizer = Run(task, seed, data, store, task.network()), task.optimizer()
        if task.decays:
            steps = task.epochs * (len(data.train[1]) // task.batch_size)
            optimizer.learning_rate = keras.optimizers.schedules.CosineDecay(task.rate, steps)
        run.model.compile(optimizer, task.loss())
        run.model.fit(
            **run.fit_arguments(),
            epochs=task.epochs,
            validation_data=data.validation,
            validation_batch_size=4 * task.batch_size,
            callbacks=[keras_pcs.PredecessorCheckpoint(store, overwrite=True)],
            verbose=2,
        )
        run.model.save(store / "partial.keras")
        (store / "partial.keras").rename(saved)
    return Run(task, seed, data, store, keras.saving.load_model(saved))


def _divide(pool: list, train: int, validation: int, seed: int) -> list[list]:
    """Returns the training samples, which no seed changes, then validation and spare ones."""
    first, others = np.split(np.random.default_rng(0).permutation(len(pool)), [train])
    parts = first, *np.split(np.random.default_rng(seed).permutation(others), [validation])
    return [[pool[index] for index in part] for part in parts]


def _coder(words: Any, size: int, least: int = 1) -> Callable[[str], int]:
    """Numbers the commonest words from 2. Any other is 1, and 0 is padding."""
    common = [word for word, n in collections.Counter(words).most_common(size - 2) if n >= least]
    codes = {word: code for code, word in enumerate(common, 2)}
    return lambda word: codes.get(word, 1)


def _padded(rows: list[list[int]], length: int, value: int = 0) -> np.ndarray:
    return keras.utils.pad_sequences(rows, length, padding="post", truncating="post", value=value)


def _folder(variable: str) -> Path:
    if variable not in os.environ:
        raise SystemExit(f"Set {variable}, as docs/benchmarks.md describes.")
    return Path(os.environ[variable])
