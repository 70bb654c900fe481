"""Small archives in the data sets' official layouts. An image's shade tells its class."""

import io
import tarfile
import zipfile

import numpy as np
import requests
import scipy.io
from PIL import Image
from tensorflow_datasets.core import constants
from tensorflow_datasets.core.download import checksums, downloader

STEP = 20  # Between the shades of neighbouring classes.
BUILDERS = {
    "cifar10": "cifar10",
    "cifar100": "cifar100",
    "svhn": "svhn_cropped",
    "cifar10_c": "cifar10_corrupted",
}
WNIDS = ["n03", "n01", "n02"]


def offline(monkeypatch, folder):
    """Keeps TFDS in `folder` and off the network. It may download what the returned dict maps."""
    served = {}

    def download(self, url, destination, verify=True):
        if url not in served:
            raise requests.ConnectionError("no network")
        return self._sync_file_copy(str(served[url]), destination)

    monkeypatch.setattr(downloader._Downloader, "_sync_download", download)
    monkeypatch.setattr(constants, "DATA_DIR", str(folder / "tfds"))
    return served


def trust(monkeypatch, builder, folder):
    """Makes a builder expect the archives in `folder`, and returns them by URL."""
    files = {url: folder / info.filename for url, info in builder.url_infos.items()}
    infos = {url: checksums.compute_url_info(path) for url, path in files.items()}
    monkeypatch.setattr(builder, "url_infos", infos)
    return files


def images(labels, side=32, seed=0):
    """Red is the class's shade, and the other channels make each image unlike any other."""
    pixels = np.random.default_rng(seed).integers(0, 256, (len(labels), side, side, 3), "uint8")
    pixels[..., 0] = STEP * np.reshape(labels, (-1, 1, 1))
    return pixels


def cifar10(folder):
    labels = np.arange(10)
    names = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
    files = {name: _records([labels], seed) for seed, name in enumerate(names)}
    files["batches.meta.txt"] = _names("class", 10)
    _tar(folder / "cifar-10-binary.tar.gz", "cifar-10-batches-bin", files)


def cifar100(folder):
    fine = np.arange(50) % 10
    files = {
        "train.bin": _records([fine // 5, fine], 0),
        "test.bin": _records([fine[:10] // 5, fine[:10]], 1),
        "coarse_label_names.txt": _names("coarse", 20),
        "fine_label_names.txt": _names("fine", 100),
    }
    _tar(folder / "cifar-100-binary.tar.gz", "cifar-100-binary", files)


def svhn(folder):
    for seed, (split, count) in enumerate([("train", 50), ("test", 10), ("extra", 10)]):
        digits = np.arange(count) % 10
        x, y = np.moveaxis(images(digits, seed=seed), 0, -1), np.where(digits, digits, 10)
        scipy.io.savemat(folder / f"{split}_32x32.mat", {"X": x, "y": y[:, None].astype("uint8")})


def cifar10_c(folder):
    labels = np.tile(np.arange(10, dtype="uint8"), 5)
    pixels = images(labels)
    pixels[:40] = 255  # The four milder severities.
    files = {}
    for name, array in [("labels.npy", labels), ("gaussian_noise.npy", pixels)]:
        np.save(file := io.BytesIO(), array)
        files[name] = file.getvalue()
    _tar(folder / "CIFAR-10-C.tar", "CIFAR-10-C", files)


def tiny_imagenet(folder, per_class=10):
    """Every second image is greyscale, and `wnids.txt` is unsorted, as the real one is."""
    rng = np.random.default_rng(0)

    def jpeg(wnid, number):
        grey = STEP * (1 + sorted(WNIDS).index(wnid)) + rng.integers(-9, 10, (64, 64))
        image = Image.fromarray(grey.astype("uint8")).convert("L" if number % 2 else "RGB")
        image.save(file := io.BytesIO(), "JPEG")
        return file.getvalue()

    files = {"wnids.txt": "\n".join(WNIDS) + "\n", "words.txt": "n01\tone\n"}
    for wnid in WNIDS:
        files[f"train/{wnid}/{wnid}_boxes.txt"] = f"{wnid}_0.JPEG\t0\t0\t63\t63\n"
        files |= {f"train/{wnid}/images/{wnid}_{n}.JPEG": jpeg(wnid, n) for n in range(per_class)}
    labelled = list(enumerate(WNIDS * 4))
    files |= {f"val/images/val_{n}.JPEG": jpeg(wnid, n) for n, wnid in labelled}
    lines = [f"val_{n}.JPEG\t{wnid}\t0\t0\t63\t63\n" for n, wnid in labelled]
    files |= {"val/val_annotations.txt": "".join(lines), "test/images/test_0.JPEG": jpeg("n01", 0)}
    with zipfile.ZipFile(path := folder / "tiny-imagenet-200.zip", "w") as archive:
        for name, contents in files.items():
            archive.writestr(f"tiny-imagenet-200/{name}", contents)
    return path


def class_folders(root, names, per_class, seed=0):
    labels = np.arange(len(names)).repeat(per_class)
    for number, (label, pixels) in enumerate(zip(labels, images(labels, seed=seed), strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / names[label] / f"{number}.png")


def _records(label_columns, seed):
    planes = np.moveaxis(images(label_columns[-1], seed=seed), -1, 1).reshape(-1, 3072)
    return np.column_stack([*label_columns, planes]).astype("uint8").tobytes()


def _names(stem, count):
    return "".join(f"{stem}{number}\n" for number in range(count)).encode()


def _tar(path, root, files):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(f"{root}/{name}")
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
