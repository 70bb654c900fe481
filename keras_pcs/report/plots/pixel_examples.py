"""An image, the result's confidence in each of its pixels, and its mistakes."""

from typing import TYPE_CHECKING

import numpy as np

from keras_pcs.report.compare.pixel_examples import Picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANELS = ("input", "confidence", "mistakes")


def draw_picture(ax: "Axes", picture: Picture, panel: str) -> None:
    """Draws one of `PANELS`."""
    layers = picture.layers()
    if panel == "confidence":
        shown = ax.imshow(layers[..., 3] / 255, cmap="magma", vmin=0, vmax=1, interpolation="none")
        ax.figure.colorbar(shown, cax=ax.inset_axes((0, -0.08, 1, 0.05)), orientation="horizontal")
    else:
        colours = np.array([[225, 225, 225], [217, 112, 26], [110, 110, 110]], "uint8")
        states = colours.take(layers[..., 4], axis=0, mode="clip")
        ax.imshow(layers[..., :3] if panel == "input" else states, interpolation="none")
    ax.set(xticks=[], yticks=[], anchor="N")
    ax.set_title(picture.title if panel == "input" else panel, parse_math=False, fontsize=10)
