"""Which held-out rows belong together: as the user says, or as their inputs show."""

import itertools
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.sparse import coo_array, csgraph

from keras_pcs.data.ids import of_rows, read_ids
from keras_pcs.data.neighbours import find_blocks, has_copies, link_copies
from keras_pcs.data.reading import HeldOutData, TrainingData
from keras_pcs.data.sketches import Sketcher
from keras_pcs.data.tables import Table

_FEWEST_ROWS = 30  # Fewer cannot show anything beyond chance.
_MOST_TRAINING_ROWS = 200_000
_ADVICE = "If you know which samples belong together, pass `groups=`."


class Grouping(NamedTuple):
    """The units that no split or resample may divide.

    Attributes:
        units: A number for each row of the table, or None if every row is its own unit.
        note: What was noticed and done, for the summary.
    """

    units: np.ndarray | None
    note: str | None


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


def find_groups(held_out: HeldOutData, training: TrainingData | None) -> Grouping:
    """Notices copies, near copies and neighbours in a sequence.

    Training data show which likenesses are natural. Without them, only close copies count.
    """
    table, count = held_out.table, len(held_out.table)
    if count < _FEWEST_ROWS:
        return Grouping(None, None)
    sketcher = Sketcher(table)
    points, classes = sketcher.sketch_table(), _classes(table)
    links, copies = np.empty((2, 0), int), None
    if has_copies(points, classes, sketcher, lambda: _sketch_some(training, sketcher, count)):
        links = np.hstack([link_copies(points), _link_equal(held_out.inputs)])
        copies = _join(links, count)
    copied = 0 if copies is None else np.count_nonzero(np.bincount(copies)[copies] > 1)
    # Copies that stand side by side look like a sequence, and their own sets are the finer units.
    if copied < 0.9 * count:
        blocks = find_blocks(points, classes, sketcher, np.argsort(table.rows))
        if blocks is not None:
            joined = _join(np.hstack([links, _link_equal(blocks)]), count)
            if joined is None or 2 * joined.max() < blocks.max():  # Copies chain the blocks up.
                joined = _renumber(blocks)
            return Grouping(
                joined,
                "Successive validation samples resemble each other, as frames of a video do, so "
                f"they were kept together in {joined.max() + 1:,} blocks. {_ADVICE}",
            )
    if copies is None or not copied:
        return Grouping(None, None)
    return Grouping(
        copies,
        f"{copied:,} of the {count:,} validation samples are copies or near copies of others, and "
        f"were kept together, which leaves {copies.max() + 1:,} groups. {_ADVICE}",
    )


def _classes(table: Table) -> np.ndarray:
    """Numbers each row's class. Rows with a label for each pixel or token count as one class."""
    labels = keras.tree.flatten(table.columns.y)[0]
    first = table.take(slice(1)).column(labels)
    if first.ndim > 2 or (first.size > 1 and first.max() > 1):
        return np.zeros(len(table), int)
    classes = np.empty(len(table), object if first.dtype == object else float)
    for part in table.batch_positions():
        y = table.take(part).column(labels).reshape(len(part), -1)
        classes[part] = y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0]
    return _renumber(np.rint(classes) if classes.dtype == float else classes)


def _sketch_some(training: TrainingData | None, sketcher: Sketcher, rows: int) -> np.ndarray | None:
    if training is None:
        return None
    batches = -(-min(2 * rows, _MOST_TRAINING_ROWS) // training.batch_size)
    some = itertools.islice(training.source.epoch(0), batches)
    return np.concatenate([sketcher.sketch(batch.x) for batch in some], dtype="float32")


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
