"""Which held-out rows belong together: as the user says, or as their inputs show."""

from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.sparse import coo_array, csgraph

from keras_pcs.data.checks.exchange import Neighbours
from keras_pcs.data.checks.neighbours import find_blocks, has_copies, link_copies
from keras_pcs.data.checks.sketches import Sketcher
from keras_pcs.data.checks.survey import Survey, TrainingSurvey
from keras_pcs.data.ids import of_rows, read_ids
from keras_pcs.data.reading import HeldOutData

_FEWEST_ROWS = 30  # Fewer cannot show anything beyond chance.
_ADVICE = "If you know which samples belong together, pass `groups=`."


class Grouping(NamedTuple):
    """The units that no split or resample may divide.

    Attributes:
        units: A number for each row of the table, or None if every row is its own unit.
        note: What was noticed and done, for the summary.
        redundancy: Above 1, there are groups of about so many units that could not be told apart.
    """

    units: np.ndarray | None
    note: str | None
    redundancy: float = 1.0


def given_groups(
    groups: Any, held_out: HeldOutData, data: Any, name: str = "validation_data"
) -> Grouping:
    """Reads `groups`, which has one id for each sample of `data`, in the order of `data`."""
    codes, ids = read_ids(groups, "groups", name)
    for code, key in enumerate(ids):
        if key is None or (isinstance(key, tuple) and None in keras.tree.flatten(key)):
            raise ValueError(
                f"`groups` has a missing id at position {np.argmax(codes == code)}. Give a sample "
                "that belongs to no group an id of its own."
            )
    units = _renumber(of_rows(codes, held_out.table, data, "groups", name))
    if len(units) > 1 and not units.any():
        raise ValueError(
            f"`groups` puts all of `{name}` in one group, which leaves nothing to judge on. Add "
            "samples of other groups, or use smaller ones, such as visits in place of patients."
        )
    return Grouping(units if units.max() + 1 < len(units) else None, None)


def find_groups(
    held: Survey, sketcher: Sketcher, rows: np.ndarray, training: TrainingSurvey | None
) -> Grouping:
    """Notices copies, neighbours in a sequence, and groups that only their labels give away.

    Args:
        held: The held-out samples.
        sketcher: What sketched them.
        rows: Their places in the user's data.
        training: It shows which likenesses are natural. Without it, only close copies count.
    """
    if len(held) < _FEWEST_ROWS:
        return Grouping(None, None)
    classes = _renumber(held.classes.numbers) * held.classes.plain
    neighbours = training and Neighbours.of(held, training)
    if not neighbours:
        return _tell_apart(
            held, classes, sketcher, rows, has_copies(held.points, classes, sketcher)
        )
    linked = neighbours.show_copies or neighbours.group_size(None) > 1
    grouping = _tell_apart(held, classes, sketcher, rows, linked)
    if neighbours.group_size(grouping.units) == 1:
        return grouping
    # The estimate misses the members of a group that lie further apart than strangers do.
    units = len(held) if grouping.units is None else grouping.units.max() + 1
    size = np.ceil(1.5 * neighbours.group_size(None) * units / len(held)).clip(2, max(units / 5, 2))
    note = (
        "Validation samples that look alike share their label more often than chance explains, as "
        "several of one patient would. These groups could not all be told apart, so no weight was "
        "fitted to validation labels, and the intervals are those of about "
        f"{units / size:,.0f} independent samples. {_ADVICE}"
    )
    return Grouping(grouping.units, note, float(size))


def _tell_apart(
    held: Survey, classes: np.ndarray, sketcher: Sketcher, rows: np.ndarray, linked: bool
) -> Grouping:
    points, count = held.points, len(held)
    links, copies = np.empty((2, 0), int), None
    if linked:
        links = np.hstack([link_copies(points), _link_equal(held.inputs)])
        copies = _join(links, count)
    copied = 0 if copies is None else np.count_nonzero(np.bincount(copies)[copies] > 1)
    # Copies that stand side by side look like a sequence, and their own sets are the finer units.
    if copied < 0.9 * count:
        blocks = find_blocks(points, classes, sketcher, np.argsort(rows))
        if blocks is not None:
            joined = _join(np.hstack([links, _link_equal(blocks)]), count)
            if joined is None or 2 * joined.max() < blocks.max():  # Copies chain the blocks up.
                joined = _renumber(blocks)
            return Grouping(
                joined,
                "Successive samples resemble each other, as frames of a video do, so "
                f"they were kept together in {joined.max() + 1:,} blocks. {_ADVICE}",
            )
    if copies is None or not copied:
        return Grouping(None, None)
    return Grouping(
        copies,
        f"{copied:,} of the {count:,} validation samples are copies or near copies of others, and "
        f"were kept together, which leaves {copies.max() + 1:,} groups. {_ADVICE}",
    )


def _link_equal(values: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(values)), first[inverse]])


def _join(links: np.ndarray, count: int) -> np.ndarray | None:
    """Returns the sets that the links form, or None if one of them leaves too little to split."""
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (count, count))
    units = _renumber(csgraph.connected_components(graph, directed=False)[1])
    return units if np.bincount(units).max() <= count / 2 else None


def _renumber(values: np.ndarray) -> np.ndarray:
    """Numbers values by their first appearance, which does not depend on how they are spelled."""
    return np.unique(_link_equal(values)[1], return_inverse=True)[1].astype("int64")
