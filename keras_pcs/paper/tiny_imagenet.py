"""A TensorFlow Datasets builder for Tiny-ImageNet. Importing this module imports TFDS."""

import contextlib
import hashlib
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds
from tensorflow_datasets.core.download.checksums import UrlInfo

URL = "http://cs231n.stanford.edu/tiny-imagenet-200.zip"

_SHA256 = "6198c8ae015e2b3e007c7841da39ec069199b9aa3bfa943a462022fe5e43c821"
_CLASSES, _ANNOTATIONS = "wnids.txt", "val/val_annotations.txt"
_TRAINING_IMAGE = re.compile(r"train/([^/]+)/images/[^./][^/]*\.JPEG")


class TinyImagenet200(tfds.core.GeneratorBasedBuilder):
    """Classes are numbered by sorted wnid, and the labelled `val` folder is the test set.

    Args:
        source: The official zip or its unpacked folder. None downloads the zip.
        data_dir: As for any builder.
    """

    VERSION = tfds.core.Version("1.0.0")
    url_infos: ClassVar = {
        URL: UrlInfo(tfds.core.utils.Size(248_100_043), _SHA256, "tiny-imagenet-200.zip")
    }

    def __init__(self, *, source: Path | None = None, data_dir: Path | None = None) -> None:
        self._source, config = source, None
        if source is not None:
            # TFDS would otherwise serve what it made from one copy in place of any other.
            with _opened(source) as (sizes, read):
                contents = repr(sorted(sizes.items())).encode() + read(_ANNOTATIONS)
            config = tfds.core.BuilderConfig(name=hashlib.sha256(contents).hexdigest()[:16])
        super().__init__(data_dir=data_dir, config=config)

    def _info(self) -> Any:
        image = tfds.features.Image(shape=(64, 64, 3), encoding_format="jpeg")
        features = tfds.features.FeaturesDict({"image": image, "label": tfds.features.ClassLabel()})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        source = self._source or Path(dl_manager.download(URL))
        with _opened(source) as (sizes, read):
            wnids = sorted(read(_CLASSES).decode().split())
            rows = [line.split() for line in read(_ANNOTATIONS).decode().splitlines()]
        train = {name: match[1] for name in sizes if (match := _TRAINING_IMAGE.fullmatch(name))}
        test = {f"val/images/{row[0]}": row[1] for row in rows if row}
        missing = [f"train/{wnid}/images" for wnid in sorted(set(wnids) - set(train.values()))]
        if missing := missing + sorted(test.keys() - sizes.keys()):
            raise _not_official(source, missing[0])
        self.info.features["label"].names = wnids
        return {
            "train": self._generate_examples(source, train),
            "test": self._generate_examples(source, test),
        }

    def _generate_examples(self, source: Path, wnids: dict[str, str]) -> Iterator[tuple[str, Any]]:
        with _opened(source) as (_, read):
            for name, wnid in wnids.items():
                # The JPEG is stored as it is. Decoding gives a greyscale one three channels.
                yield name, {"image": io.BytesIO(read(name)), "label": wnid}


@contextlib.contextmanager
def _opened(source: Path) -> Iterator[tuple[dict[str, int], Callable[[str], bytes]]]:
    """Yields each file's size by its path below the data's root, and a function that reads one."""
    if source.is_dir():
        root = source if (source / _CLASSES).exists() else source / "tiny-imagenet-200"
        files = (path for path in root.rglob("*") if path.is_file())
        sizes = {path.relative_to(root).as_posix(): path.stat().st_size for path in files}
        yield _checked(sizes, source), lambda name: (root / name).read_bytes()
        return
    if not zipfile.is_zipfile(source):
        raise ValueError(f"{str(source)!r} is no zip archive, or is cut short. Fetch {URL} again.")
    with zipfile.ZipFile(source) as archive:
        prefix = "" if _CLASSES in archive.namelist() else "tiny-imagenet-200/"
        members = (item for item in archive.infolist() if not item.is_dir())
        sizes = {item.filename.removeprefix(prefix): item.file_size for item in members}
        yield _checked(sizes, source), lambda name: archive.read(prefix + name)


def _checked(sizes: dict[str, int], source: Path) -> dict[str, int]:
    for name in (_CLASSES, _ANNOTATIONS):
        if name not in sizes:
            raise _not_official(source, name)
    return sizes


def _not_official(source: Path, missing: str) -> ValueError:
    return ValueError(
        f"{str(source)!r} lacks {missing!r}, so it is not Tiny-ImageNet in its official layout. "
        f"Pass the zip from {URL}, or the folder that it unpacks to. For images that were sorted "
        'by class, load "folder".'
    )
