"""Finding rows that are closer to each other than independent samples would be."""

from collections.abc import Callable, Iterator

import numpy as np

from keras_pcs.data.sketches import Sketcher

_PROBES = 300  # The rows that are tested before any work is done on all.
_NEIGHBOURS = 64  # Also the size of the largest set of copies that can be seen.
_LEAF = 1024
_FEWEST_BLOCKS = 10
_LAGS_IN_BLOCK = 4  # A block is so many times as long as rows stay alike.
# The distance to a row's last copy is at most this share of that to the next row.
_LOOSE, _TIGHT = 0.75, 0.5
_LINKED = 0.85  # Once there are copies, a link too many costs less than a link too few.


def has_copies(
    points: np.ndarray,
    classes: np.ndarray,
    sketcher: Sketcher,
    read_reference: Callable[[], np.ndarray | None],
) -> bool:
    """Tells whether a tenth of the rows have copies that chance does not explain.

    Args:
        points: The rows' sketches, in a random order.
        classes: Their classes.
        sketcher: What made the sketches.
        read_reference: Returns the sketches of some training rows, if there are any.
    """
    probes = np.arange(min(len(points), _PROBES))
    enough = max(len(probes) / 10, 12)
    nearest, distances = _nearest(points, probes)
    sizes = _count_copies(distances, _LOOSE)
    # A cluster that makes up most of a class is that class.
    members = np.bincount(classes)[classes[probes]]
    eligible = (members > 2 * (sizes + 1)) | (distances[:, 0] < distances[probes, sizes] / 100)
    found = np.flatnonzero(eligible & (sizes > 0))
    if len(found) < enough:
        return False
    varied = sketcher.differ_widely(found, nearest[found, sizes[found]])
    reference = read_reference()
    if reference is None:
        return varied and int(np.count_nonzero(_count_copies(distances, _TIGHT)[found])) >= enough
    # Clusters that belong to the population, as a table's cells do, have training rows in them.
    nearest, distances = _nearest(np.concatenate([points, reference]), probes)
    sizes = _count_copies(distances, _LOOSE) * eligible
    unshared = np.cumprod(nearest < len(points), axis=1).sum(axis=1)
    count = int(np.count_nonzero((sizes > 0) & (unshared >= sizes)))
    chance = np.sum((len(points) / (len(points) + len(reference))) ** sizes[sizes > 0])
    # The leading rows of a sorted stream miss many cells, so plain rows need more evidence.
    return count - chance >= enough + 3 * chance**0.5 and (varied or count > 0.9 * len(probes))


def link_copies(points: np.ndarray) -> np.ndarray:
    """Returns the pairs of rows that are each other's copies, in an array of shape `(2, pairs)`."""
    rng = np.random.default_rng(0)
    links = []
    # Comparing within leaves keeps the cost near linear. What one tree parts, another joins.
    for _ in range(1 if len(points) <= _LEAF else 4):
        for leaf in _leaves(points, np.arange(len(points)), rng):
            nearest, distances = _nearest(points[leaf], np.arange(len(leaf)))
            sizes = _count_copies(distances, _LINKED)
            rows, ranks = np.nonzero(np.arange(nearest.shape[1]) < sizes[:, None])
            linked = np.zeros((len(leaf), len(leaf)), bool)
            linked[rows, nearest[rows, ranks]] = True
            mutual = linked & linked.T
            # One link for each row, to its first copy, is enough to join them all.
            rows = np.flatnonzero(mutual.any(axis=1))
            links.append(leaf[np.stack([rows, mutual[rows].argmax(axis=1)])])
    return np.concatenate(links, axis=1)


def find_blocks(
    points: np.ndarray, classes: np.ndarray, sketcher: Sketcher, order: np.ndarray
) -> np.ndarray | None:
    """Returns each row's block, if the rows form a sequence when they are taken in `order`."""
    count, rng = len(order), np.random.default_rng(0)
    longest = count // _FEWEST_BLOCKS
    starts = rng.permutation(count - 1)[:_PROBES]
    by_class, sizes = np.argsort(classes, kind="stable"), np.bincount(classes)

    def later(lag: int) -> np.ndarray:
        return order[np.where(starts + lag < count, starts + lag, starts - lag)]

    def strangers(rows: np.ndarray) -> np.ndarray:
        """Draws rows of the same classes: data that are sorted by class are no sequence."""
        own = classes[rows]
        return by_class[np.cumsum(sizes)[own] - 1 - rng.integers(sizes[own])]

    def reach(view: Callable[[np.ndarray], np.ndarray]) -> int:
        """Returns the lag at which rows are no longer alike, or 0 if they never are."""
        here = view(later(0))

        def closer(near: np.ndarray, far: np.ndarray, share: float, errors: float) -> bool:
            a, b = (np.linalg.norm(view(rows) - here, axis=1) for rows in (near, far))
            return np.mean(b - a) > max(share * b.mean(), errors * np.std(b - a) / len(a) ** 0.5)

        if not closer(later(1), strangers(later(1)), 0.12, 5):
            return 0
        # Rows that are sorted by one column stay as alike over a long way.
        if not closer(later(1), later(max(count // 20, 4)), 0.1, 4):
            return 0
        lag = 2
        while _LAGS_IN_BLOCK * lag < longest and closer(later(lag), strangers(later(lag)), 0.04, 3):
            lag *= 2
        return lag

    lag = reach(points.__getitem__)
    if _LAGS_IN_BLOCK * lag < longest:
        lag = max(lag, reach(sketcher.bags))
    if not lag:
        return None
    jumps = np.linalg.norm(np.diff(points[order], axis=0), axis=1)
    moved = starts[jumps[starts] > 1e-3]
    if not sketcher.differ_widely(order[moved], order[moved + 1]):  # A sorted table of categories.
        return None
    # Only rows near a cut resemble another block's, and a change of scene is the best place for it.
    length = min(_LAGS_IN_BLOCK * lag, longest)
    slack = length // 3
    cuts = [
        cut - slack + jumps[cut - slack - 1 : cut + slack].argmax()
        for cut in range(length, count - length // 2, length)
    ]
    return np.searchsorted(cuts, np.argsort(order), side="right")


def _nearest(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the nearest other points of some rows and their distances, the closest first."""
    count = min(_NEIGHBOURS, len(points) // 2)
    queries = points[rows].astype(float)
    kept, squares = [], []
    for start in range(0, len(points), 4096):
        part = points[start : start + 4096].astype(float)
        square = -2 * queries @ part.T
        square += np.sum(part**2, axis=1)
        own = np.flatnonzero((rows >= start) & (rows < start + len(part)))
        square[own, rows[own] - start] = np.inf
        best = np.argpartition(square, min(count, len(part)) - 1)[:, :count]
        kept.append(start + best)
        squares.append(np.take_along_axis(square, best, 1))
    best = np.argsort(np.hstack(squares))[:, :count]
    square = np.take_along_axis(np.hstack(squares), best, 1) + np.sum(queries**2, axis=1)[:, None]
    # The floor lies above rounding errors, which would look like gaps between exact copies.
    return np.take_along_axis(np.hstack(kept), best, 1), np.sqrt(square.clip(1e-8))


def _count_copies(distances: np.ndarray, ratio: float) -> np.ndarray:
    """Counts each row's neighbours before a gap that is too wide for chance, if it has one.

    Among independent points in `d` dimensions, `k * d * log(r[k + 1] / r[k])` is exponential with
    mean 1, where `r[k]` is the distance to the k-th neighbour. The outer neighbours give `d`.
    """
    gaps = np.diff(np.log(distances))
    weighted = gaps * np.arange(1, distances.shape[1])
    usual = np.median(weighted[:, weighted.shape[1] // 2 :].mean(axis=1))
    # There is at least one dimension, though large sets of copies make it seem less.
    wide = (weighted > 5 * min(usual, 1)) & (gaps > -np.log(ratio))
    return np.where(wide.any(axis=1), np.argmax(gaps * wide, axis=1) + 1, 0)


def _leaves(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if len(rows) <= _LEAF:
        yield rows
        return
    first, second = points[rng.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[np.argsort(points[rows] @ (first - second), kind="stable")], 2):
        yield from _leaves(points, half, rng)
