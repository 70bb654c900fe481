"""Simulated data. Each function draws a number of samples with a generator."""

from collections.abc import Callable

import numpy as np
from scipy import special

from benchmarks.tasks.splits import Pair, Splits

Draw = Callable[[int, np.random.Generator], Pair]

SCENE_SIDE, SCENE_CLASSES = 512, 21
_RARE = 4.6  # The lead of the common class's logit, which leaves 5% to the other.


def fixed(draw: Draw, train: int, validation: int, test: int = 0) -> Callable[[int], Splits]:
    """Returns a task's data, which are the same at every seed."""
    sizes = {1: train, 2: validation, 3: test}
    return lambda _: Splits(*(draw(size, np.random.default_rng(n)) for n, size in sizes.items()))


def linear_truth(x: np.ndarray, rare: bool = False) -> np.ndarray:
    """Returns the true probabilities of three classes, or of two of which one is rare."""
    return special.softmax(1.5 * x[:, :2] + [_RARE, 0] if rare else 1.5 * x[:, :3], 1)


def linear(size: int, rng: np.random.Generator, columns: int = 20, rare: bool = False) -> Pair:
    """Independent samples of `linear_truth`."""
    x = rng.normal(size=(size, columns)).astype("float32")
    return x, rng.multinomial(1, linear_truth(x.astype(float), rare)).argmax(axis=1)


def rare_class(size: int, seed: int) -> Splits:
    """Independent samples with a rare class, of which a tenth as many validate."""
    rng = np.random.default_rng(seed)
    return Splits(*(linear(count, rng, rare=True) for count in (size, size // 10, 1)))


def bent_truth(x: np.ndarray) -> np.ndarray:
    """Returns the true probabilities of four classes."""
    return special.softmax(1.5 * x[:, :4] + np.abs(x[:, 4:8]), axis=1)


def bent(size: int, rng: np.random.Generator) -> Pair:
    """Independent samples of `bent_truth`."""
    x = rng.normal(size=(size, 20)).astype("float32")
    return x, (np.log(bent_truth(x)) + rng.gumbel(size=(size, 4))).argmax(axis=1)


def bent_splits(train: int, test: int, seed: int) -> Splits:
    """Samples of `bent_truth`. None validate, since each search draws its own."""
    sizes = train, 0, test
    return Splits(*(bent(size, np.random.default_rng([seed, n])) for n, size in enumerate(sizes)))


def clusters(classes: int, shape: tuple[int, ...], spread: float) -> Draw:
    """Each class is a normal cloud, whose centre is drawn with the deviation `spread`."""

    def draw(count: int, rng: np.random.Generator) -> Pair:
        centres = np.random.default_rng(0).normal(0, spread, (classes, *shape))
        y = rng.integers(classes, size=count)
        return (centres[y] + rng.normal(size=(count, *shape))).astype("float32"), y

    return draw


def words(count: int, rng: np.random.Generator) -> Pair:
    """Eight of the commonest 2,000 words. About half of them hint at one of four classes."""
    y = rng.integers(4, size=count)
    x = rng.integers(2000, size=(count, 8))
    return np.where(rng.random(x.shape) < 0.5, x // 4 * 4 + y[:, None], x).astype("int32"), y


def several_labels(count: int, rng: np.random.Generator) -> Pair:
    """Twenty columns, of which each of the first three hints at a label of its own."""
    x = rng.normal(size=(count, 20)).astype("float32")
    return x, (2 * x[:, :3] + rng.logistic(size=(count, 3)) > 1).astype("float32")


def scenes(count: int, rng: np.random.Generator, side: int = SCENE_SIDE) -> Pair:
    """Images of 8×8 squares, whose colour hints at their class. Later classes are rarer."""
    shares = 0.75 ** np.arange(SCENE_CLASSES)
    colours = np.random.default_rng(0).uniform(40, 215, (SCENE_CLASSES, 3))
    y = rng.choice(SCENE_CLASSES, (count, 8, 8), p=shares / shares.sum())
    x = (colours[y] + rng.normal(0, 20, (*y.shape, 3))).clip(0, 255)
    return tuple(a.astype("uint8").repeat(side // 8, 1).repeat(side // 8, 2) for a in (x, y))


def patches(count: int, rng: np.random.Generator) -> Pair:
    """Images of four patches. A patch's pixels have nearly the same input, and the same label."""
    x = rng.normal(size=(count, 2, 2, 4))
    y = (1.5 * x + rng.gumbel(size=x.shape)).argmax(axis=-1)
    x, y = (array.repeat(16, 1).repeat(16, 2) for array in (x, y))
    return (x + rng.normal(0, 0.01, x.shape)).astype("float32"), y


def miscalibrated(count: int, rng: np.random.Generator, classes: int) -> Pair:
    """Predicted probabilities that need a temperature and a bias, and their labels."""
    true = 3 * rng.normal(size=(count, classes))
    labels = (true + rng.gumbel(size=true.shape)).argmax(axis=1)
    return special.softmax(1.5 * true + rng.normal(size=classes) / 2, axis=1), labels
