"""Draws the manual's picture of NLL against budget. Run it as `python -m docs.tools.plot_budget`."""

from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks import records
from benchmarks.alternatives.ensembles import CALIBRATED, ENSEMBLE
from benchmarks.figures import change
from benchmarks.suites.budget import OURS
from benchmarks.suites.budget_curve import TRAINING_ON
from benchmarks.tasks.registry import TASKS

PICTURE = Path(__file__).resolve().parents[1] / "figures" / "budget.png"


def main() -> None:
    """Joins the records of `budget-curve` to those of `budget-rivals` for the same runs."""
    curve, rivals = (
        records.read(records.PUBLISHED / f"budget-{name}.jsonl") for name in ("curve", "rivals")
    )
    tasks = records.grouped((record for record in curve if "budget" in record), "task")
    figure, axes = plt.subplots(1, len(tasks), figsize=(9, 3.6), layout="constrained")
    for ax, (task, runs) in zip(axes, tasks.items(), strict=True):
        between = [r | {"budget": 4 * TASKS[task].epochs} for r in rivals if r["task"] == task]
        for row in (OURS, TRAINING_ON):
            own = (run for run in [*runs, *between] if row in run["rows"])
            points = sorted((run["budget"], change(run, row, CALIBRATED)) for run in own)
            ax.plot(*zip(*points, strict=True), "o-", label=row)
        ax.axhline(change(runs[0], ENSEMBLE, CALIBRATED), color="C2", ls="--", label=ENSEMBLE)
        ax.axhline(0, color="grey", lw=0.5)
        ax.set(title=task, xlabel="budget, in epochs", xlim=(0, None))
    axes[0].set_ylabel("test NLL against calibrate, %")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
