"""Cutting the validation data off the end of the training arrays, as `fit` does."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from keras_pcs.data.batches import count_rows, map_arrays, unpack
from keras_pcs.data.ids import read_ids
from keras_pcs.data.streams import is_stream

# Of the validation samples. Data that are sorted by group have one group on both sides of the cut.
_MOST_SHARED = 0.1


class Parts(NamedTuple):
    """What the search's arguments of these names would have been."""

    train_data: tuple[Any, ...]
    validation_data: tuple[Any, ...]
    groups: Any


def split_off(data: Any, share: Any, groups: Any, allow_overlap: bool) -> Parts:
    """Returns the two parts of `data`. `groups` has ids for all of it, or for the last part."""
    if not isinstance(share, numbers.Real) or not 0 < float(share) < 1:
        raise ValueError(
            "`validation_split` must be the fraction that you gave to `fit`, such as 0.2. "
            f"Received: {share!r}."
        )
    if is_stream(data):
        raise ValueError(
            "`validation_split` needs arrays, as it does in `fit`, but `train_data` comes in "
            "batches. Pass the held-out samples as `validation_data`."
        )
    whole = unpack(data, "train_data")
    count = count_rows(whole)
    cut = math.floor(count * (1.0 - float(share)))
    if not 0 < cut < count:
        raise ValueError(
            f"`validation_split={share}` leaves {cut} of {count} samples to train on, and "
            f"{count - cut} to validate. Both parts need some."
        )

    def part(rows: slice) -> tuple[Any, ...]:
        return tuple(map_arrays(lambda array: array[rows], own) for own in whole)

    if groups is not None:
        groups = _held_out_groups(groups, cut, count, allow_overlap)
    return Parts(part(np.s_[:cut]), part(np.s_[cut:]), groups)


def _held_out_groups(groups: Any, cut: int, count: int, allow_overlap: bool) -> list[Any]:
    codes, ids = read_ids(groups, "groups", "train_data")
    if len(codes) not in (count, count - cut):
        raise ValueError(
            f"`groups` has {len(codes):,} ids, but `train_data` has {count:,} samples. Pass one id "
            "for each sample, in the same order."
        )
    trained, held_out = np.split(codes, [len(codes) - (count - cut)])
    shared = held_out[np.isin(held_out, trained)]
    is_leak = len(shared) > _MOST_SHARED * len(held_out) and len(np.unique(shared)) > 1
    if is_leak and not allow_overlap:
        raise ValueError(
            f"{len(shared) / len(held_out):.0%} of the samples that `validation_split` holds out "
            "are of groups that the model was trained on, so they flatter it. Sort the arrays by "
            "group, and train again. If the model will be used on those same groups, pass "
            "`allow_overlap=True`."
        )
    return [ids[code] for code in held_out]
