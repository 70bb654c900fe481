"""Finding rows that are closer to each other than independent samples would be."""

from collections.abc import Callable, Iterator

import numpy as np

from keras_pcs.data.checks.sketches import Sketcher

_PROBES = 300  # The rows that are tested before any work is done on all.
_NEIGHBOURS = 64  # Also the size of the largest set of copies that can be seen.
_LEAF, _AT_ONCE = 1024, 4096
_FEWEST_BLOCKS = 10
_LAGS_IN_BLOCK = 4  # A block is so many times as long as rows stay alike.
# The distance to a row's last copy is at most this share of that to the next row.
_LOOSE, _TIGHT = 0.75, 0.5
LINKED = 0.85  # Once there are copies, a link too many costs less than a link too few.


def has_copies(points: np.ndarray, classes: np.ndarray, sketcher: Sketcher) -> bool:
    """Tells whether a tenth of the rows have close copies, with too much detail to meet by chance.

    Args:
        points: The rows' sketches, in a random order.
        classes: Their classes.
        sketcher: What made the sketches.
    """
    probes = np.arange(min(len(points), _PROBES))
    neighbours, distances = nearest(points, points[probes], _NEIGHBOURS, probes)
    sizes = count_copies(distances, _TIGHT)
    # A cluster that makes up most of a class is that class.
    members = np.bincount(classes)[classes[probes]]
    eligible = (members > 2 * (sizes + 1)) | (distances[:, 0] < distances[probes, sizes] / 100)
    found = np.flatnonzero(eligible & (sizes > 0))
    if len(found) < max(len(probes) / 10, 12):
        return False
    return sketcher.differ_widely(found, neighbours[found, sizes[found]])


def link_copies(points: np.ndarray) -> np.ndarray:
    """Returns the pairs of rows that are each other's copies, in an array of shape `(2, pairs)`."""
    rng = np.random.default_rng(0)
    links = []
    # Comparing within leaves keeps the cost near linear. What one tree parts, another joins.
    for _ in range(1 if len(points) <= _LEAF else 4):
        for leaf in _leaves(points, np.arange(len(points)), rng):
            found, distances = nearest(
                points[leaf], points[leaf], _NEIGHBOURS, np.arange(len(leaf))
            )
            sizes = count_copies(distances, LINKED)
            rows, ranks = np.nonzero(np.arange(found.shape[1]) < sizes[:, None])
            linked = np.zeros((len(leaf), len(leaf)), bool)
            linked[rows, found[rows, ranks]] = True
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


def nearest(
    points: np.ndarray, queries: np.ndarray, count: int, own: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each query's nearest points and their distances, the closest first.

    Args:
        points: The sketches to search.
        queries: Other sketches.
        count: How many to find, which is cut to half the points.
        own: Each query's own position among the points, which is left out, or else -1.
    """
    count, own = min(count, len(points) // 2), np.full(len(queries), -1) if own is None else own
    doubled = -2 * queries
    for start in range(0, len(points), _AT_ONCE):
        part = points[start : start + _AT_ONCE]
        squares = doubled @ part.T
        squares += np.einsum("nk,nk->n", part, part)
        inside = np.flatnonzero((own >= start) & (own < start + len(part)))
        squares[inside, own[inside] - start] = np.inf
        if not start:
            found = np.argpartition(squares, count - 1)[:, :count]
            best = np.take_along_axis(squares, found, 1)
            continue
        # Few points beat the best so far, and sorting only those is several times faster.
        hits = np.flatnonzero(squares < best.max(axis=1, keepdims=True))
        rows, columns = np.divmod(hits, len(part))
        places = count + np.arange(len(rows)) - np.searchsorted(rows, rows)
        room = [(0, 0), (0, places.max(initial=count) + 1 - count)]
        found, best = np.pad(found, room), np.pad(best, room, constant_values=np.inf)
        found[rows, places], best[rows, places] = start + columns, squares[rows, columns]
        kept = np.argpartition(best, count - 1)[:, :count]
        found, best = (np.take_along_axis(array, kept, 1) for array in (found, best))
    differences = points[found] - queries[:, None]
    # The floor lies above rounding errors, which would look like gaps between exact copies.
    distances = np.sqrt(np.einsum("qnk,qnk->qn", differences, differences).clip(1e-8))
    order = np.lexsort((found, distances))
    return np.take_along_axis(found, order, 1), np.take_along_axis(distances, order, 1)


def count_copies(distances: np.ndarray, ratio: float = _LOOSE) -> np.ndarray:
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
