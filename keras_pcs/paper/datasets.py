"""The paper's data, or a user's own images, as seeded and disjoint splits."""

import dataclasses
import math
import numbers
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from keras_pcs.models.devices import keep_tensorflow_off_gpus
from keras_pcs.paper.folders import read_folder, read_test_images
from keras_pcs.paper.images import Images, ImageSets
from keras_pcs.paper.recipe import BATCH_SIZE
from keras_pcs.storage.files import PathLike, local_folder

_NAMES = ("cifar10", "cifar100", "tiny_imagenet", "svhn", "cifar10_c", "folder")
_Scale = tuple[tuple[float, ...], tuple[float, ...]]  # Each channel's mean, then its deviation.
_CIFAR_SCALE: _Scale = ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))
_IMAGENET_SCALE: _Scale = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclasses.dataclass(frozen=True)
class ImageData:
    """What `load_dataset` returns. Each split is a `tf.data.Dataset` of `(images, labels)`.

    Attributes:
        train: Shuffled and augmented anew on each pass. None if only a test set was loaded.
        validation: In a fixed order. None likewise.
        test: In a fixed order.
        class_names: In the order of the labels.
        input_shape: That of one image.
        scale: The mean and the deviation by which each channel, from 0 to 1, was normalised.
    """

    train: Any
    validation: Any
    test: Any
    class_names: list[str]
    input_shape: tuple[int, int, int]
    scale: _Scale

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.class_names)


def load_dataset(
    name: str,
    *,
    source: PathLike | None = None,
    data_dir: PathLike | None = None,
    train_size: int | None = None,
    validation_size: int | None = None,
    test_size: int | None = None,
    image_size: int | None = None,
    like: ImageData | None = None,
    batch_size: int = BATCH_SIZE,
    seed: int = 1,
) -> ImageData:
    """Loads images, normalised and augmented as in the paper. They are held in memory as bytes.

    Example:

    ```python
    data = paper.load_dataset("cifar10")
    model.fit(data.train, validation_data=data.validation, shuffle=False)
    strange = paper.load_dataset("svhn", like=data).test
    ```

    Args:
        name: `"cifar10"`, `"cifar100"`, `"tiny_imagenet"`, `"svhn"`, `"cifar10_c"` (Gaussian noise
            of severity 5; a test set alone), or `"folder"`.
        source: For `"folder"`, a folder of `<class>/` or of `train/<class>/` and `test/<class>/`.
            For `"tiny_imagenet"`, its zip or unpacked folder. For the others, a folder with the
            official files. By default they are downloaded.
        data_dir: Where TensorFlow Datasets keeps its files. By default, its own choice.
        train_size: The most training images to use.
        validation_size: How many of the training images to hold out. By default a tenth, and
            never more than a third. If a folder has its own validation split, the most to use.
        test_size: The most test images to use. Where a folder has none, they are held out likewise.
        image_size: The side to which images are scaled and cropped. By default 32, or 64 for
            Tiny-ImageNet.
        like: Data that a model was trained on. Only the test set is then loaded, with their size
            and normalisation, for out-of-distribution scores. A folder needs no classes for that:
            images in no folder of one of their classes get the label -1.
        batch_size: The last batch may be smaller.
        seed: Decides the splits, the order and the augmentation.
    """
    if name not in _NAMES:
        raise ValueError(
            f"`name` must be one of {list(_NAMES)}. Received: {name!r}. For your own images, pass "
            '"folder" and `source`.'
        )
    sizes = {"train": train_size, "validation": validation_size, "test": test_size}
    counts = {f"{split}_size": size for split, size in sizes.items()}
    for label, count in {**counts, "image_size": image_size, "batch_size": batch_size}.items():
        if count is not None and not (isinstance(count, numbers.Integral) and count > 0):
            raise ValueError(f"`{label}` must be a positive integer. Received: {count!r}.")
    side, scale = (64, _IMAGENET_SCALE) if name == "tiny_imagenet" else (32, _CIFAR_SCALE)
    if like is not None:
        side, scale = like.input_shape[0], like.scale
    side = image_size or side
    keep_tensorflow_off_gpus()
    splits, class_names = _read(name, source, data_dir, like)

    from keras_pcs.paper.pipelines import batches

    data = dict.fromkeys(sizes)
    for split, (images, rows) in _divide(splits, sizes, seed).items():
        pixels, labels = images.read(rows, side), images.labels[rows]
        shuffle = seed if split == "train" else None
        data[split] = batches(pixels, labels, np.array(scale), batch_size, shuffle)
    return ImageData(**data, class_names=class_names, input_shape=(side, side, 3), scale=scale)


def _read(
    name: str, source: PathLike | None, data_dir: PathLike | None, like: ImageData | None
) -> ImageSets:
    path = None if source is None else Path(source).expanduser()
    if path is not None and not path.exists():
        raise FileNotFoundError(f"`source` must be a local file or folder. Received: {source!r}.")
    if name == "folder":
        if path is None:
            raise ValueError('"folder" needs `source`, the folder of images.')
        return read_test_images(path, like.class_names) if like else read_folder(path)

    from keras_pcs.paper.builders import read_builder

    folder = None if data_dir is None else local_folder(data_dir)
    return read_builder(name, path, folder, ["test"] if like else ["train", "test"])


def _divide(
    splits: dict[str, Images], sizes: dict[str, int | None], seed: int
) -> dict[str, tuple[Images, np.ndarray]]:
    """Returns each split's images and rows. What a source lacks comes from its training images."""
    parts = {
        split: (images, np.random.default_rng(seed).permutation(len(images.labels)))
        for split, images in splits.items()
    }
    if "train" in parts:
        pool, rest = parts["train"]
        for split in [split for split in ("test", "validation") if split not in splits]:
            count = _held_out_count(split, sizes[split], len(pool.labels))
            parts[split], rest = (pool, rest[:count]), rest[count:]
        parts["train"] = pool, rest
    return {split: (images, rows[: sizes[split]]) for split, (images, rows) in parts.items()}


def _held_out_count(split: str, wanted: int | None, available: int) -> int:
    most = available // 3
    if not most:
        raise ValueError(f"{available} images are too few to hold any out. Add more.")
    if wanted and wanted > most:
        warnings.warn(
            f"`{split}_size` is {wanted}, but there are only {available} training images. A third "
            f"of them, {most}, are held out.",
            stacklevel=4,
        )
    return min(most, wanted or math.ceil(available / 10))
