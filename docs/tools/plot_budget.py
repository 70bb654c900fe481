"""Draws NLL against budget, for the manual. Run it as `python -m docs.tools.plot_budget`."""

from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks import records
from benchmarks.alternatives.ensembles import CALIBRATED, ENSEMBLE
from benchmarks.figures import change
from benchmarks.suites.budget import OURS
from benchmarks.suites.budget_curve import PLOTTED, TRAINING_ON

PICTURE = Path(__file__).resolve().parents[1] / "figures" / "budget.png"


def main() -> None:
    """Draws the published records of the suite `budget-curve`."""
    published = records.read(records.PUBLISHED / "budget-curve.jsonl")
    runs = [run for run in published if run["task"] == PLOTTED and "budget" in run]
    figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for row in (OURS, TRAINING_ON):
        points = sorted((run["budget"], change(run, row, CALIBRATED)) for run in runs)
        ax.plot(*zip(*points, strict=True), "o-", label=row)
    ax.axhline(change(runs[0], ENSEMBLE, CALIBRATED), color="C2", ls="--", label=ENSEMBLE)
    ax.axhline(0, color="grey", lw=0.5)
    ax.set(xlabel="budget, in epochs", ylabel="test NLL against calibrate, %", xlim=(0, None))
    figure.legend(loc="outside upper center", ncols=3)
    figure.savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
