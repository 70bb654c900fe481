"""Prints the paper's tables from the finished runs in a folder, and draws its last two figures."""

import argparse
import re
import sys
from pathlib import Path
from types import SimpleNamespace

from replication import records, tables
from replication.setups import Setup, setups


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="?", default=Path("runs"), help="(runs)")
    parser.add_argument("--figures", type=Path, help="a folder to draw the figures in")
    parser.add_argument(
        "--good-nll",
        type=float,
        help="the most validation NLL of a good combination (the paper's 0.2 where CIFAR-10 "
        "trials reach it; otherwise that of the best fifth)",
    )
    options = parser.parse_args(arguments)
    folders = sorted(path.parent for path in options.runs.glob("*/settings.json"))
    rows = [row for folder in folders for row in records.rows(folder)]
    if not rows:
        raise SystemExit(f"{options.runs} holds no finished run of cifar.py or tiny_imagenet.py.")
    print(tables.report(rows, options.good_nll))
    for number, setup in enumerate(setups(rows) if options.figures else [], 1):
        options.figures.mkdir(parents=True, exist_ok=True)
        name = re.sub(r"\W+", "-", "{name} {network}".format(**setup.training)).lower()
        draw(setup, options.figures / f"{number}-{name[-80:].strip('-')}", options.good_nll)


def draw(setup: Setup, stem: Path, good_nll: float | None) -> None:
    """Draws the usual search's trials, for the first loss that has any, over all seeds."""
    from keras_pcs import plots

    rows = [row for row in setup.rows if setup.usual(row, but="sampling") and row.search["trials"]]
    rows = [row for row in rows if row.training["loss"] == rows[0].training["loss"]]
    if not rows:
        return
    trials = {}
    for row in rows:
        found = [SimpleNamespace(**trial) for trial in row.search["trials"]]
        trials.setdefault(row.training["sampling"], []).extend(found)
    plots.error_against_ece(trials).figure.savefig(f"{stem}-error_against_ece.png")
    sampling = setup.sampling if setup.sampling in trials else next(iter(trials))
    usual = [row for row in rows if row.training["sampling"] == sampling]
    try:
        ax = plots.good_epochs(trials[sampling], max_nll=tables.good_threshold(usual, good_nll))
    except ValueError:
        print(f"{stem.name} has no good combination to draw. Raise --good-nll.", file=sys.stderr)
    else:
        ax.figure.savefig(f"{stem}-good_epochs.png")


if __name__ == "__main__":
    main()
