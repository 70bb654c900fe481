"""What `block_overfitting` returns."""

import dataclasses
from typing import TYPE_CHECKING, Any

from keras_pcs.report.plots.block_overfitting import draw_overfitting
from keras_pcs.report.text import layout
from keras_pcs.study.records import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Curve = dict[float, Trial]

FIGURE_OPTIONS: dict[str, Any] = {"figsize": (10.0, 6.2), "layout": "constrained"}


@dataclasses.dataclass(frozen=True, repr=False)
class BlockOverfitting:
    """Validation figures against the epoch of each block. It prints as a table.

    Attributes:
        whole: `{epoch: trial}` with all blocks at that epoch.
        anchors: The best of those epochs by `"loss"`, which is NLL, and by `"error"`.
        curves: `{criterion: {block: {epoch: trial}}}`, with the other blocks at that criterion's
            anchor.
    """

    whole: Curve
    anchors: dict[str, float]
    curves: dict[str, dict[str, Curve]]

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draws the curves on an empty figure with constrained layout, or on a new pyplot one."""
        if figure is None:
            from matplotlib import pyplot

            figure = pyplot.figure(**FIGURE_OPTIONS)
        draw_overfitting(figure, self.whole, self.curves, self.anchors)
        return figure

    def __repr__(self) -> str:
        blocks = self.curves["loss"]
        curves = [*blocks.values(), self.whole]
        columns = [
            (f"best by {label}", [f"{best_epoch(curve, field):g}" for curve in curves])
            for field, label in [("nll", "NLL"), ("error", "error"), ("ece", "ECE")]
        ]
        rises = [c[max(c)].nll - c[best_epoch(c, "nll")].nll for c in curves]
        columns.append(("NLL lost by the end", [f"{rise:.4f}" for rise in rises]))
        caption = (
            "Each block's best epoch on the validation data, with the other blocks at epoch "
            f"{self.anchors['loss']:g}. A block that overfits loses NLL between its best epoch "
            "and its last."
        )
        return layout.as_text([layout.TextTable(caption, [*blocks, "all together"], columns, None)])


def best_epoch(curve: Curve, field: str) -> float:
    """Returns the earliest epoch at which a figure of the trials is lowest."""
    return min(curve, key=lambda epoch: (curve[epoch].failed, getattr(curve[epoch], field)))
