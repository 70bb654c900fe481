"""Data sets of images."""

import functools
import gzip
import os
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.tasks.splits import (
    FIRST_TUNING_SEED,
    VALIDATION_SIZE,
    Pair,
    Splits,
    divided,
    located,
)

VOID = 11  # CamVid's label for pixels that nobody labelled.
_FRAMES_IN_A_CLIP = 6


def cifar10(train_size: int, seed: int) -> Splits:
    """CIFAR-10 (Krizhevsky, Nair and Hinton), from `$CIFAR10_DIR/{train,test}/<class>/*`."""
    pool, test = (_image_folder(located("CIFAR10_DIR") / part) for part in ("train", "test"))
    return _standardised(pool, test, train_size, seed)


def whole_cifar10(seed: int) -> Splits:
    """CIFAR-10 as bytes: 45,000 images to train on, and 5,000 to validate."""
    pool, test = (_image_folder(located("CIFAR10_DIR") / part) for part in ("train", "test"))
    rows = np.split(np.random.default_rng(seed).permutation(len(pool[1])), [45_000])
    train, validation = ((pool[0][own], pool[1][own]) for own in rows)
    return Splits(train, validation, test)


def fashion_mnist(train_size: int, seed: int) -> Splits:
    """A part of Fashion-MNIST."""
    return _standardised(*_fashion_mnist_files(), train_size, seed)


def whole_fashion_mnist(seed: int) -> Splits:
    """Fashion-MNIST: 48,000 images to train on, and 6,000 to validate."""
    pool, test = ((x.astype("float32") / 255, y) for x, y in _fashion_mnist_files())
    return divided(pool, test, 48_000, 6000, seed)


def digits(seed: int) -> Splits:
    """The quickstart's UCI digits. At most 600 validate, which leaves a thousand to test on."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    rows = np.split(np.random.default_rng(seed).permutation(len(y)), [200, 800])
    return Splits(*((x[part].reshape(-1, 8, 8, 1) / 16, y[part]) for part in rows))


def streets(seed: int) -> Splits:
    """CamVid at 72×96, with its own test frames. The others are divided by clips of six frames.

    Its own validation frames are one short clip of near copies, which could choose nothing.
    """
    file = np.load(located("CAMVID"))
    x, y, is_test = file["images"].astype("float32") / 255, file["labels"], file["split"] == "test"
    clips = list(np.flatnonzero(~is_test).reshape(-1, _FRAMES_IN_A_CLIP))
    order = np.random.default_rng(seed).permutation(len(clips))
    validation, train = np.split(np.array(clips)[order], [18])
    test = np.flatnonzero(is_test)
    if seed >= FIRST_TUNING_SEED:
        test, train = np.split(train, [12])
    parts = ((x[rows.ravel()], y[rows.ravel()]) for rows in (train, validation, test))
    return Splits(*parts, groups=np.repeat(np.arange(len(validation)), _FRAMES_IN_A_CLIP))


def _fashion_mnist_files() -> tuple[Pair, Pair]:
    """Fashion-MNIST (Zalando Research), from the four IDX files in `$FASHION_MNIST_DIR`."""
    root = Path(os.environ.get("FASHION_MNIST_DIR", "/usr/share/datasets/fashion-mnist"))

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((root / name).read_bytes()), "uint8", offset=header)

    train, test = (
        (
            read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1),
            read(f"{part}-labels-idx1-ubyte.gz", 8).astype("int64"),
        )
        for part in ("train", "t10k")
    )
    return train, test


@functools.cache
def _image_folder(folder: Path) -> Pair:
    classes = sorted(folder.iterdir())
    files = [(path, label) for label, name in enumerate(classes) for path in sorted(name.iterdir())]
    images = np.stack([np.asarray(Image.open(path).convert("RGB")) for path, _ in files])
    return images, np.array([label for _, label in files])


def _standardised(pool: Pair, test: Pair, train_size: int, seed: int) -> Splits:
    order = np.random.default_rng(seed).permutation(len(pool[1]))
    validation, train = order[:VALIDATION_SIZE], order[VALIDATION_SIZE:][:train_size]
    if seed >= FIRST_TUNING_SEED:
        test = (pool[0][order[-5000:]], pool[1][order[-5000:]])
    mean, deviation = (f(pool[0][train], axis=(0, 1, 2)) for f in (np.mean, np.std))
    parts = [(pool[0][rows], pool[1][rows]) for rows in (train, validation)] + [test]
    return Splits(*((((x - mean) / deviation).astype("float32"), y) for x, y in parts))
