"""Finding padding, special tokens and categories in some batches of one input."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_NEARLY_ALL = 0.95
_SHORTEST_TEXT = 8  # Without padding, fewer ids in a row are taken for the columns of a table.
_SMALLEST_VOCABULARY = 4
_MOST_CATEGORIES = 32
_UNEVEN = 0.3  # By so much may the commonest ids of a text prefer odd or even positions.


class TokenLayout(NamedTuple):
    """What rows of ids look like.

    Attributes:
        padding: Its id, if there is any.
        pads_left: Whether it comes before the tokens.
        special: The ids that nearly every row has once or twice, such as those of start and end.
        vocabulary: How many different ids were seen.
        lengths: Each row's, without its padding.
    """

    padding: int | None
    pads_left: bool
    special: tuple[int, ...]
    vocabulary: int
    lengths: tuple[int, ...]


def of_tokens(batches: Sequence[np.ndarray]) -> TokenLayout | None:
    """Returns the layout of some ids, or None if they are no text, as a table's codes are not."""
    if batches[0].shape[1] < 2 or not all(map(_is_whole, batches)):
        return None
    ids = [(batch[..., 0] if batch.ndim > 2 else batch).astype(int) for batch in batches]
    rows = [row for batch in ids for row in batch]
    vocabulary = len(np.unique(np.concatenate(rows)))
    value, left = _padding(ids, [batch[:, end] for batch in ids for end in (0, -1)])
    padding = None if value is None else int(value)
    rows = [row[row != padding] for row in rows]
    special = _in_nearly_all([row.tolist() for row in rows])
    is_long = max(map(len, rows)) >= _SHORTEST_TEXT
    if vocabulary < _SMALLEST_VOCABULARY or not (
        padding is not None or (is_long and _share_ids([r[~np.isin(r, special)] for r in rows]))
    ):
        return None
    return TokenLayout(padding, left, tuple(special), vocabulary, tuple(map(len, rows)))


def special_words(batches: Sequence[np.ndarray]) -> tuple[str, ...] | None:
    """Returns the words that nearly every string has, or None if most are a single word."""
    texts = (text for batch in batches for text in batch.flat)
    rows = [(t.decode(errors="replace") if isinstance(t, bytes) else t).split() for t in texts]
    return tuple(_in_nearly_all(rows)) if np.median(list(map(len, rows))) > 1 else None


def of_series(batches: Sequence[np.ndarray]) -> tuple[float | None, list[float]]:
    """Returns the value of any padding, and each channel's deviation: 0 if it holds categories."""
    series = [batch.reshape(*batch.shape[:2], -1) for batch in batches]
    level = [np.where((s == s[..., :1]).all(axis=2), s[..., 0], np.nan) for s in series]
    padding, _ = _padding(level, [own[:, end] for own in level for end in (0, -1)])
    steps = np.concatenate([s[own != padding] for s, own in zip(series, level, strict=True)])

    def deviation(values: np.ndarray) -> float:
        is_category = _is_whole(values) and len(np.unique(values)) <= _MOST_CATEGORIES
        is_free = values.dtype.kind == "f" and not is_category
        return float(np.nan_to_num(values.std(dtype=float))) if is_free else 0.0

    return padding, list(map(deviation, steps.T))


def column_groups(table: np.ndarray) -> np.ndarray:
    """Numbers a table's columns. Neighbours that may be one category, one-hot, share a number.

    They may have been standardised, so any column of two values counts, with the higher as yes.
    """
    low, high = table.min(axis=0), table.max(axis=0)
    is_flag, yes = ((table == low) | (table == high)).all(axis=0), table != low
    groups, taken = np.zeros(table.shape[1], int), yes[:, 0]
    for column in range(1, len(groups)):
        joins = is_flag[column - 1 : column + 1].all() and not (taken & yes[:, column]).any()
        groups[column] = groups[column - 1] + (not joins)
        taken = yes[:, column] | (taken & joins)
    return groups


def _is_whole(array: np.ndarray) -> bool:
    return array.dtype.kind in "iub" or bool((array == np.round(array)).all())


def _padding(
    batches: Sequence[np.ndarray], ends: Sequence[np.ndarray]
) -> tuple[float | None, bool]:
    """Returns the value that fills one end of the rows to different lengths, and if on the left."""
    values = np.concatenate(ends)
    for value, _ in collections.Counter(values[values == values].tolist()).most_common(3):
        masks = [(batch == value).astype(int) for batch in batches]
        if len({int(count) for mask in masks for count in mask.sum(axis=1)}) == 1:
            continue
        for left in (False, True):
            steps = (np.diff(mask, axis=1) * (-1 if left else 1) for mask in masks)
            unbroken = np.concatenate([(step >= 0).all(axis=1) for step in steps])
            has_run = any((mask.sum(axis=1) > 1).any() for mask in masks)
            if has_run and unbroken.mean() >= _NEARLY_ALL:
                return float(value), left
    return None, False


def _share_ids(rows: Sequence[np.ndarray]) -> bool:
    """Tells whether each position has about the same ids, as columns of a table do not."""
    halves = [
        collections.Counter(token for row in rows for token in row[side::2].tolist())
        for side in (0, 1)
    ]
    common = [token for token, _ in (halves[0] + halves[1]).most_common(_MOST_CATEGORIES)]
    even, odd = np.array([[half[token] for token in common] for half in halves])
    return bool(np.abs(even - odd).sum() < _UNEVEN * (even + odd).sum())


def _in_nearly_all(rows: Sequence[list]) -> list:
    counts = [collections.Counter(row) for row in rows]
    seen = collections.Counter(token for own in counts for token, n in own.items() if n <= 2)
    return sorted(token for token, n in seen.items() if n >= _NEARLY_ALL * len(rows))
