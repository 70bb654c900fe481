import shutil
import zipfile

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from keras_pcs import paper
from keras_pcs.paper import tiny_imagenet
from tests import archives


@pytest.fixture(autouse=True)
def downloads(monkeypatch, tmp_path):
    return archives.offline(monkeypatch, tmp_path)


def pixels(data, split):
    """Returns one pass of a split as bytes again, with its labels."""
    x, y = map(np.concatenate, zip(*getattr(data, split).as_numpy_iterator(), strict=True))
    mean, deviation = np.array(data.scale)
    return np.round(255 * (x * deviation + mean)).astype(int), y


def shades_match(data, split):
    x, y = pixels(data, split)
    return np.array_equal(x[:, 16, 16, 0], archives.STEP * y)


@pytest.mark.parametrize("name", archives.BUILDERS)
def test_official_archives_go_through_the_real_builders(name, tmp_path, monkeypatch):
    getattr(archives, name)(tmp_path)
    archives.trust(monkeypatch, tfds.builder_cls(archives.BUILDERS[name]), tmp_path)
    data = paper.load_dataset(name, source=tmp_path)
    assert (data.num_classes, data.input_shape) == (100 if name == "cifar100" else 10, (32, 32, 3))
    assert data.scale == ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))
    sizes = {"test": 10} if name == "cifar10_c" else {"train": 45, "validation": 5, "test": 10}
    for split, size in sizes.items():
        assert len(pixels(data, split)[1]) == size
        assert shades_match(data, split)
    assert (data.train is None) == (name == "cifar10_c")
    # Once prepared, it needs neither the files nor the network.
    assert paper.load_dataset(name, image_size=16).test.element_spec[0].shape[1:] == (16, 16, 3)


@pytest.mark.parametrize("form", ["zip", "folder", "parent", "download"])
def test_tiny_imagenet(form, tmp_path, monkeypatch, downloads):
    source = archives.tiny_imagenet(tmp_path)
    if form == "download":
        downloads |= archives.trust(monkeypatch, tiny_imagenet.TinyImagenet200, tmp_path)
        source = None
    elif form != "zip":
        shutil.unpack_archive(source, tmp_path / "unpacked")
        source = tmp_path / "unpacked" / ("tiny-imagenet-200" if form == "folder" else "")
    data = paper.load_dataset("tiny_imagenet", source=source)
    assert (data.class_names, data.input_shape) == (["n01", "n02", "n03"], (64, 64, 3))
    assert data.scale == ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    for split, size in [("train", 27), ("validation", 3), ("test", 12)]:
        x, y = pixels(data, split)
        assert len(y) == size
        shades = x[:, 8:-8, 8:-8].mean(axis=(1, 2))
        np.testing.assert_allclose(shades, np.tile(archives.STEP * (1 + y[:, None]), 3), atol=2)


def test_one_copy_of_tiny_imagenet_is_never_served_for_another(tmp_path):
    for count in (10, 20):
        data = paper.load_dataset("tiny_imagenet", source=archives.tiny_imagenet(tmp_path, count))
        assert len(pixels(data, "validation")[1]) == 3 * count // 10
    with pytest.raises(OSError, match="by hand"):
        paper.load_dataset("tiny_imagenet")


@pytest.mark.parametrize("lost", ["wnids.txt", "val_annotations.txt", "val_3.JPEG", "n02/images"])
def test_an_incomplete_tiny_imagenet_is_refused(lost, tmp_path):
    with (
        zipfile.ZipFile(archives.tiny_imagenet(tmp_path)) as whole,
        zipfile.ZipFile(tmp_path / "part.zip", "w") as part,
    ):
        for name in whole.namelist():
            if lost not in name:
                part.writestr(name, whole.read(name))
    with pytest.raises(ValueError, match=f"lacks '.*{lost}'"):
        paper.load_dataset("tiny_imagenet", source=tmp_path / "part.zip")


def test_following_a_failed_downloads_advice_works(tmp_path, monkeypatch):
    manual = tmp_path / "cache" / "downloads" / "manual"
    with pytest.raises(OSError, match="no network") as failure:
        paper.load_dataset("cifar10", data_dir=tmp_path / "cache")
    assert "Fetch https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz" in str(failure.value)
    assert repr(str(manual)) in str(failure.value)
    manual.mkdir()
    archives.cifar10(manual)
    with pytest.raises(OSError, match=r"(?s)by hand.*wrong checksum"):
        paper.load_dataset("cifar10", data_dir=tmp_path / "cache")
    archives.trust(monkeypatch, tfds.builder_cls("cifar10"), manual)
    assert shades_match(paper.load_dataset("cifar10", data_dir=tmp_path / "cache"), "test")


def test_splits_are_seeded_disjoint_and_complete(tmp_path):
    archives.class_folders(tmp_path / "own", ["a", "b"], 20)
    for number, path in enumerate(sorted((tmp_path / "own").glob("*/*"))):
        Image.new("RGB", (32, 32), (number,) * 3).save(path)  # Its shade survives augmentation.

    def numbers(seed, **sizes):
        data = paper.load_dataset("folder", source=tmp_path / "own", seed=seed, **sizes)
        splits = ("train", "validation", "test")
        return [pixels(data, split)[0][:, 16, 16, 0].tolist() for split in splits]

    train, validation, test = first = numbers(0)
    assert (len(validation), len(test)) == (4, 4)
    assert sorted(train + validation + test) == list(range(40))
    assert first == numbers(0)
    assert set(numbers(1)[1]) != set(validation)
    fewer = numbers(0, train_size=5)
    assert (len(fewer[0]), fewer[1:]) == (5, first[1:])
    with pytest.warns(UserWarning, match="A third of them, 13"):
        assert len(numbers(0, validation_size=40)[0]) == 23


def test_training_images_are_padded_with_black_cropped_and_flipped(tmp_path):
    image = archives.images([5])[0]
    for number in range(400):
        (folder := tmp_path / "own" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    data = paper.load_dataset("folder", source=tmp_path / "own")
    padded = np.pad(image.astype(int), [(4, 4), (4, 4), (0, 0)])
    crops = {
        padded[top : top + 32, left : left + 32][:, ::flip].tobytes(): (top, left, flip)
        for top, left in np.ndindex(9, 9)
        for flip in (1, -1)
    }
    passes = [pixels(data, "train") for _ in range(8)]
    drawn = [[crops[x.tobytes()] for x in images] for images, _ in passes]
    assert len(set().union(*drawn)) == len(crops)
    assert drawn[0] != drawn[1]
    assert passes[0][1].tolist() != passes[1][1].tolist()
    assert (pixels(data, "validation")[0] == image).all()


def test_a_folder_as_users_really_have_it(tmp_path):
    root = tmp_path / "own"
    archives.class_folders(root / "Train", ["Åland", "b b", "test"], 4)
    (folder := root / "val" / "test" / "nested").mkdir(parents=True)
    (root / "Train" / ".ipynb_checkpoints").mkdir()
    (folder / "._1.png").write_bytes(b"not an image")
    (folder / "notes.txt").write_text("not an image")
    grey = Image.new("L", (50, 70), 100)
    grey.save(folder / "1.PNG")
    grey.convert("CMYK").save(folder / "2.jpeg")
    grey.convert("RGBA").save(folder / "3.png")
    grey.convert("P").save(folder / "4.png", transparency=bytes(range(256)))
    Image.fromarray(np.full((9, 9), 100 * 257, "uint16")).save(folder / "5.png")
    data = paper.load_dataset("folder", source=root)
    assert data.class_names == ["b b", "test", "Åland"]
    x, y = pixels(data, "test")
    assert y.tolist() == [1] * 5
    np.testing.assert_allclose(x, 100, atol=2)


def test_a_folders_own_validation_split_is_used(tmp_path):
    for seed, (split, count) in enumerate([("train", 5), ("valid", 3), ("test", 2)]):
        archives.class_folders(tmp_path / "own" / split, ["a", "b"], count, seed)
    data = paper.load_dataset("folder", source=tmp_path / "own")
    assert [len(pixels(data, s)[1]) for s in ("train", "validation", "test")] == [10, 6, 4]
    assert shades_match(data, "validation")


def test_strange_images_are_scaled_like_the_ordinary_ones_and_stand_upright(tmp_path):
    ordinary = paper.load_dataset("tiny_imagenet", source=archives.tiny_imagenet(tmp_path))
    (tmp_path / "flat").mkdir()
    image, exif = np.zeros((20, 20), "uint8"), Image.Exif()
    image[:10], exif[0x0112] = 255, 3  # The tag says that it is upside down.
    Image.fromarray(image).save(tmp_path / "flat" / "1.png", exif=exif)
    strange = paper.load_dataset("folder", source=tmp_path / "flat", like=ordinary)
    assert (strange.train, strange.scale) == (None, ordinary.scale)
    assert pixels(strange, "test")[0][0, [0, 63], 0, 0].tolist() == [0, 255]


def test_splits_under_other_names_never_pass_for_classes(tmp_path):
    for name in ("training", "validation"):
        archives.class_folders(tmp_path / name, ["cat", "dog"], 6)
    data = paper.load_dataset("folder", source=tmp_path)
    assert data.class_names == ["cat", "dog"]

    (tmp_path / "validation" / "cat").rename(tmp_path / "validation" / "fox")
    other = paper.load_dataset("folder", source=tmp_path / "validation", like=data)
    assert sorted(np.concatenate([y for _, y in other.test])) == [-1] * 6 + [1] * 6

    (tmp_path / "validation" / "fox").rename(tmp_path / "validation" / "cat")
    (tmp_path / "training").rename(tmp_path / "seg_train")
    with pytest.raises(ValueError, match="look like splits"):
        paper.load_dataset("folder", source=tmp_path)


def test_bad_sources_are_refused_by_name(tmp_path):
    def refused(message, name="folder", source=tmp_path / "own", **options):
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            paper.load_dataset(name, source=source, **options)

    refused("one of", "cifar")
    refused("local file or folder")
    refused("needs `source`", source=None)
    archives.class_folders(tmp_path / "own" / "train", ["a"], 3)
    refused("1 classes")
    refused("`train_size`", train_size=0)
    refused("lacks files of 'svhn'", "svhn")
    archives.class_folders(tmp_path / "own" / "train", ["a", "b"], 3)
    (broken := tmp_path / "own" / "train" / "b" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    refused("broken.jpg")
    refused("no zip archive", "tiny_imagenet", broken)
    refused("not a folder", source=broken)
    broken.rename(tmp_path / "own" / "train" / "loose.jpg")
    refused("loose.jpg' is in no class")
    (tmp_path / "own" / "train" / "loose.jpg").unlink()
    archives.class_folders(tmp_path / "own" / "test", ["c"], 1)
    refused(r"lack: \['c'\]")
