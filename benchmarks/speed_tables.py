"""The speed benchmark's tables and plot."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.tasks import ALL_TASKS

METHODS = {"loop": "(a) own loop", "published": "(b) published", "default": "(c) default"}


def render(results: dict[str, Any]) -> str:
    """Returns a table for each task, as Markdown."""
    lines = []
    for task, figures in results.items():
        epoch, default = figures["epoch"], figures["default"]
        devices = ", ".join(sorted(set(default["devices"].values())))
        lines += [
            f"### {ALL_TASKS[task].title}\n",
            "| method | seconds | epochs | peak memory, MB | read, MB | test NLL | test error % |",
            "|---|---|---|---|---|---|---|",
        ]
        for method, name in {"epoch": "one warm epoch", **METHODS}.items():
            row = figures[method]
            gpu = f", GPU {row['gpu_peak_bytes'] / 1e6:,.0f}" if row["gpu_peak_bytes"] else ""
            _, nll, error = row.get("curve", [[None] * 3])[-1]
            quality = f"{nll:.4f} | {100 * error:.2f}" if nll else " |"
            lines.append(
                f"| {name} | {row['seconds']:,.1f} | {row['seconds'] / epoch['seconds']:.1f} "
                f"| {row['peak_bytes'] / 1e6:,.0f}{gpu} | {row.get('bytes_read', 0) / 1e6:,.0f} "
                f"| {quality} |"
            )
        costs = figures["costs"]
        lines.append(
            f"\nOver {len(costs)} pairs the default cost {min(costs):.1f} to {max(costs):.1f} "
            f"epochs. It ends {figures['loop']['seconds'] / default['seconds']:.0f} times "
            "sooner than (a).\nIts estimator and selection take "
            f"{default['strategy_seconds'] / default['trials']:.3f} s for each of "
            f"{default['trials']} trials, on {devices}.\n"
        )
    return "\n".join(lines)


def plot(results: dict[str, Any], path: Path) -> None:
    """Draws the test figures of each method's best model so far, against time."""
    figure = Figure((4.5 * len(results), 5.5), layout="constrained")
    columns = figure.subplots(2, len(results), sharex="col", squeeze=False).T
    for axes, (task, figures) in zip(columns, results.items(), strict=True):
        curves = {method: np.array(figures[method]["curve"]) for method in ("published", "default")}
        slower = figures["loop"]["seconds"] / figures["published"]["seconds"]
        curves["loop"] = curves["published"] * [slower, 1, 1]
        for method, name in METHODS.items():
            seconds, *qualities = (curves[method] * [1, 1, 100]).T
            style = ":" if method == "loop" else "-"
            label = f"{name}: (b) at the loop's pace" if method == "loop" else name
            for ax, values in zip(axes, qualities, strict=True):
                epochs = seconds / figures["epoch"]["seconds"]
                ax.step(epochs, values, f"o{style}", where="post", markevery=[-1], label=label)
        axes[0].set(ylabel="test NLL, calibrated", xscale="log")
        axes[0].set_title(ALL_TASKS[task].title, fontsize="medium")
        axes[1].set(ylabel="test error %", xlabel="time, in training epochs")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=90)
