"""The command line of an experiment."""

import argparse
import math
from pathlib import Path
from typing import NamedTuple, TypeVar

from replication import published

SAMPLINGS = ("random", "uniform", "laplace", "piecewise_laplace", "full")

_Number = TypeVar("_Number", int, float)
_COUNTS = {
    "epochs": "of training; the rate drops at the paper's fractions of them",
    "predecessors": "K, the epochs to store",
    "warmup": "S, the random trials",
    "steps": "the guided trials that follow",
    "train_size": "the most training images",
    "validation_size": "the training images to hold out; otherwise a tenth",
    "test_size": "the most test images, and the most of each --ood set",
}


class Size(NamedTuple):
    """The defaults that `--quick` changes."""

    network: str
    epochs: int
    predecessors: int
    warmup: int
    steps: int
    train_size: int | None = None
    validation_size: int | None = None
    test_size: int | None = None


def parser(description: str | None, paper: Size, quick: Size) -> argparse.ArgumentParser:
    """Returns the flags that every experiment has."""

    def defaults(name: str) -> str:
        usual = getattr(paper, name)
        return f"({'' if usual is None else f'{usual}; '}--quick {getattr(quick, name)})"

    result = argparse.ArgumentParser(description=description)
    add = result.add_argument
    add("--quick", action="store_true", help="a size for a CPU; other flags still override it")
    add("--runs", type=Path, default=Path("runs"), help="the folder for all runs (runs)")
    data = result.add_mutually_exclusive_group().add_argument
    data("--source", type=Path, help="a local copy of the official files, to spare the download")
    data("--images", type=Path, help="your own: <class>/ folders, or train/ and test/ with those")
    add("--name", help="what tables call the data")
    add("--image-size", type=_count, help="the side to scale images to (the data set's own)")
    add(
        "--ood",
        nargs="*",
        metavar="NAME[=PATH]",
        help="out-of-distribution images: svhn, cifar10_c, folder=PATH "
        "(the first two for CIFAR-10 at full size; otherwise none)",
    )
    add("--network", help=f"a name for paper.build_network {defaults('network')}")
    add("--loss", choices=published.LOSSES, default="cross_entropy", help="(cross_entropy)")
    add("--sampling", choices=SAMPLINGS, default="random", help="which epochs to store (random)")
    add(
        "--search",
        choices=["pcs", "random", "loss", "default", "none"],
        default="pcs",
        help="as published; with random trials alone; on NLL; keras-pcs's default; no search (pcs)",
    )
    add("--lambda", dest="weight", type=_weight, default=25.0, help="the weight of ECE (25)")
    for name, meaning in _COUNTS.items():
        add(f"--{name.replace('_', '-')}", type=_count, help=f"{meaning} {defaults(name)}")
    add("--seed", type=_seed, default=1, help="of the splits, the training and the search (1)")
    add(
        "--diagnose",
        type=int,
        nargs="?",
        const=10,
        metavar="EPOCHS",
        help="also draw how each block overfits, at so many stored epochs (10)",
    )
    return result


def parse(
    parser: argparse.ArgumentParser, arguments: list[str] | None, paper: Size, quick: Size
) -> argparse.Namespace:
    """Reads the flags, and fills in those that the size decides."""
    options = parser.parse_args(arguments)
    for name, value in (quick if options.quick else paper)._asdict().items():
        if getattr(options, name) is None:
            setattr(options, name, value)
    for name in ("epochs", "predecessors", "diagnose"):
        if (count := getattr(options, name)) is not None and count < 2:
            parser.error(f"argument --{name}: expected 2 or more, and received {count}")
    return options


def _count(text: str) -> int:
    return _at_least(1, int(text))


def _seed(text: str) -> int:
    return _at_least(0, int(text))


def _weight(text: str) -> float:
    return _at_least(0, float(text))


def _at_least(least: int, value: _Number) -> _Number:
    if not least <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected {least} or more, and received {value}")
    return value
