"""Whether held-out inputs were prepared as the training inputs were."""

import numpy as np

_RATIO = 10
_FEWEST_ROWS, _MOST_COLUMNS = 30, 256


def check_scales(held: list[np.ndarray], training: list[list[np.ndarray]], name: str) -> None:
    """Refuses inputs in which most columns vary far more or less than in training.

    Args:
        held: Each input of some held-out samples.
        training: The same for some training samples, one at a time.
        name: The argument that the first came from.
    """
    for own, rows in zip(held, zip(*training, strict=True), strict=False):
        alike = [row for row in rows if row.shape[1:] == own.shape[1:]]
        if min(len(own), len(alike)) < _FEWEST_ROWS or own.dtype == object:
            continue
        known = np.concatenate(alike)
        spreads = np.array([_spreads(own), _spreads(known)])
        spreads = spreads[:, (spreads > 0).all(axis=0)]
        if spreads.shape[1] < 3:  # One column can drift, as a date does.
            continue
        ratio = np.median(spreads[0] / spreads[1])
        if not 1 / _RATIO < ratio < _RATIO:
            raise ValueError(
                f"The inputs in `{name}` vary {max(ratio, 1 / ratio):,.0f} times "
                f"{'more' if ratio > 1 else 'less'} than those in `train_data`. Scale and "
                "normalise both in the same way, as you did for `fit`."
            )


def _spreads(array: np.ndarray) -> np.ndarray:
    flat = array.reshape(len(array), -1)
    flat = flat[:, :: flat.shape[1] // _MOST_COLUMNS + 1].astype(float)
    return np.subtract(*np.quantile(np.nan_to_num(flat, posinf=0, neginf=0), [0.9, 0.1], axis=0))
