"""Reading a folder of images that are sorted by class."""

import os
from pathlib import Path

import numpy as np

from keras_pcs.paper.images import Images, ImageSets, as_square

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_VALIDATION_NAMES = ("val", "valid", "validation")
_SYNONYMS = {"training": "train", "testing": "test"}


def read_folder(root: Path) -> ImageSets:
    """Reads `root/<class>/`, or `root/train/<class>/` with `test` and `val` beside it."""
    folders = _split_folders(root)
    if "train" not in folders:
        if folders:
            raise ValueError(f"{str(root)!r} has a test or validation folder, but no `train`.")
        _refuse_other_splits(root)
        folders = {"train": root}
    files = {split: _by_class(folder) for split, folder in folders.items()}
    names = sorted(files["train"])
    if len(names) < 2:
        raise ValueError(
            f"{str(folders['train'])!r} holds images of {len(names)} classes. Expected a subfolder "
            "of images for each of two or more."
        )
    splits = {}
    for split, classes in files.items():
        if unknown := sorted(classes.keys() - set(names)):
            raise ValueError(
                f"{str(folders[split])!r} has classes that the training images lack: {unknown}."
            )
        if classes:
            labels = [names.index(name) for name, paths in classes.items() for _ in paths]
            splits[split] = _images([path for paths in classes.values() for path in paths], labels)
    return ImageSets(splits, names)


def read_test_images(root: Path, class_names: list[str]) -> ImageSets:
    """Reads a folder's test images or, if it has no such split, all of them.

    An image that is in no folder of those classes has the label -1, which no score accepts.
    """
    folder = _split_folders(root).get("test", root)
    if not (paths := _image_files(folder)):
        raise ValueError(f"{str(folder)!r} holds no images.")
    known = {name: label for label, name in enumerate(class_names)}
    labels = [known.get(path.relative_to(folder).parts[0], -1) for path in paths]
    return ImageSets({"test": _images(paths, labels)}, class_names)


def _refuse_other_splits(root: Path) -> None:
    """Splits under names that we do not know would pass for classes."""
    folders = _subfolders(root)
    inner = {frozenset(path.name for path in _subfolders(folder)) for folder in folders}
    if len(inner) == 1 and len(inner.pop()) > 1:
        raise ValueError(
            f"{[folder.name for folder in folders]} in {str(root)!r} have the same subfolders, so "
            "they look like splits. Name them `train`, `val` and `test`. If they are classes, move "
            "them into a folder `train`."
        )


def _split_folders(root: Path) -> dict[str, Path]:
    if not root.is_dir():
        raise FileNotFoundError(f"{str(root)!r} is not a folder. If it is an archive, unpack it.")
    found = {
        _SYNONYMS.get(path.name.lower(), path.name.lower()): path for path in _subfolders(root)
    }
    # "train" and "valid" are also names of classes, which then stand beside other classes.
    if not found.keys() <= {"train", "test", *_VALIDATION_NAMES} and not (
        "train" in found and _by_class(found["train"], strict=False)
    ):
        return {}
    splits: dict[str, Path] = {name: found[name] for name in ("train", "test") if name in found}
    if validation := next((found[name] for name in _VALIDATION_NAMES if name in found), None):
        # As in Tiny-ImageNet, a lone `val` is the test set.
        splits["validation" if "test" in splits else "test"] = validation
    return splits


def _by_class(folder: Path, *, strict: bool = True) -> dict[str, list[Path]]:
    loose = [path for path in sorted(folder.iterdir()) if _is_image(path)]
    if loose and strict:
        raise ValueError(
            f"{str(loose[0])!r} is in no class's folder. Move each image into a subfolder that is "
            "named after its class."
        )
    classes = {path.name: _image_files(path) for path in _subfolders(folder)}
    return {name: paths for name, paths in classes.items() if paths}


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_litter(path.name))


def _image_files(folder: Path) -> list[Path]:
    paths: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not _is_litter(name))
        paths += filter(_is_image, (Path(parent, name) for name in sorted(names)))
    return paths


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not _is_litter(path.name)


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _images(paths: list[Path], labels: list[int]) -> Images:
    def read(positions: np.ndarray, side: int) -> np.ndarray:
        return np.stack([_decode(paths[position], side) for position in positions])

    return Images(np.array(labels), read)


def _decode(path: Path, side: int) -> np.ndarray:
    from PIL import Image

    try:
        with Image.open(path) as image:
            return as_square(image, side)
    except (OSError, SyntaxError) as error:
        raise ValueError(
            f"Cannot read the image {str(path)!r}: {error}. Replace or remove it."
        ) from error
