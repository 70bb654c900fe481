"""Packs all that the suite `gpu` needs on a machine with JAX or PyTorch and no network."""

import argparse
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.tasks.splits import located

_ROOT = Path(__file__).parents[1]
_PARTS = ("keras_pcs", "benchmarks", "tests", "setup.cfg")
# What a usual image for JAX and PyTorch lacks.
_WHEELS = ("keras", "optree", "typing-extensions", "namex", "msgspec", "cachetools")
_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux2014_x86_64")


def pack(folder: Path, python: str, wheels: Sequence[str]) -> None:
    """Writes the code, the wheels at their locked versions, CIFAR-10 and `run.sh` into a folder."""
    images = located("CIFAR10_DIR")
    folder.mkdir(parents=True)
    with tarfile.open(folder / "project.tar.gz", "w:gz") as archive:
        for part in _PARTS:
            archive.add(_ROOT / part, part, filter=lambda f: None if "__pycache__" in f.name else f)
    with tarfile.open(folder / "cifar10.tar.gz", "w:gz") as archive:
        for part in ("train", "test"):
            archive.add(images / part, f"cifar10/{part}")
    shutil.copy(_ROOT / "benchmarks" / "gpu_bundle.sh", folder / "run.sh")
    lock = (_ROOT / "requirements.lock").read_text("utf-8").splitlines()
    pins = {line.partition("==")[0]: line.split()[0] for line in lock if "==" in line}
    download = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-deps",
        "--only-binary=:all:",
    ]
    target = [f"--python-version={python}", *(f"--platform={name}" for name in _PLATFORMS)]
    wanted = [pins.get(name, name) for name in wheels]
    subprocess.run([*download, *target, f"--dest={folder / 'wheels'}", *wanted], check=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_bundle", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--python", default="3.12", help="the version on that machine")
    parser.add_argument("--also", nargs="+", default=[], help="further packages that it lacks")
    given = parser.parse_args()
    pack(given.folder, given.python, [*_WHEELS, *given.also])


if __name__ == "__main__":
    main()
