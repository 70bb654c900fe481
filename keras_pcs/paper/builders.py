"""Reading data sets through TensorFlow Datasets. Importing this module imports TFDS."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError

from keras_pcs.paper.images import Images, ImageSets, as_square
from keras_pcs.paper.tiny_imagenet import TinyImagenet200

_TFDS_NAMES = {
    "svhn": "svhn_cropped",
    "cifar10_c": "cifar10_corrupted/gaussian_noise_5",
}
_READING_BATCH = 1024


def read_builder(
    name: str, source: Path | None, data_dir: Path | None, splits: Collection[str]
) -> ImageSets:
    """Prepares a data set, unless TFDS has it already, and reads those of `splits` that it has."""
    manual_dir = None
    if name == "tiny_imagenet":
        builder = TinyImagenet200(source=source, data_dir=data_dir)
    else:
        builder = tfds.builder(_TFDS_NAMES.get(name, name), data_dir=data_dir)
        if source is not None:
            manual_dir = source if source.is_dir() else source.parent
            if not all(
                (manual_dir / info.filename).exists() for info in builder.url_infos.values()
            ):
                raise FileNotFoundError(
                    f"{str(manual_dir)!r} lacks files of {name!r}. {_by_hand(builder, manual_dir)} "
                    'For images that were sorted by class, load "folder".'
                )
    config = tfds.download.DownloadConfig(manual_dir=manual_dir, try_download_gcs=False)
    try:
        builder.download_and_prepare(download_config=config)
    except (
        OSError,  # Which includes every failure to connect.
        tfds.download.DownloadError,
        NonMatchingChecksumError,
    ) as error:
        folder = manual_dir or Path(builder.data_dir_root, "downloads", "manual")
        raise OSError(
            f"Could not download or prepare {name!r}. {_by_hand(builder, folder)}\n"
            f"The cause: {error}"
        ) from error
    return ImageSets(
        {split: _images(builder, split) for split in splits if split in builder.info.splits},
        builder.info.features["label"].names,
    )


def _by_hand(builder: Any, folder: Path) -> str:
    files = ", ".join(f"{url} ({info.size})" for url, info in builder.url_infos.items())
    return (
        f"Fetch {files} by hand into {str(folder)!r}, neither renamed nor unpacked, and try again."
    )


def _images(builder: Any, split: str) -> Images:
    batches = builder.as_dataset(split=split, batch_size=_READING_BATCH, shuffle_files=False)
    pairs = ((batch["image"], batch["label"]) for batch in tfds.as_numpy(batches))
    pixels, labels = map(np.concatenate, zip(*pairs, strict=True))

    def read(positions: np.ndarray, side: int) -> np.ndarray:
        if pixels.shape[1:] == (side, side, 3):
            return pixels[positions]
        return np.stack([as_square(Image.fromarray(x), side) for x in pixels[positions]])

    return Images(labels, read)
