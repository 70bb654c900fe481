"""Whether held-out inputs were prepared as the training inputs were."""

import numpy as np

from keras_pcs.data.checks.sketches import is_image

_FEWEST_ROWS, _MOST_COLUMNS = 30, 256
# Columns drift with time, so most of them must differ, and by far. Shifts are in spreads.
_RATIO, _SHIFT, _MOST = 10, 3, 0.75
_RATIO_OF_PIXELS, _SHIFT_OF_PIXELS = 1.7, 0.7  # Augmentation stays below these.
_CLEAR = 4.5  # Standard errors.


def check_scales(held: list[np.ndarray], training: list[list[np.ndarray]], name: str) -> None:
    """Refuses inputs that vary far more or less than in training, or lie far from them.

    Args:
        held: Each input of some held-out samples.
        training: The same for some training samples, one at a time.
        name: The argument that the first came from.
    """
    for own, rows in zip(held, zip(*training, strict=True), strict=False):
        alike = [row for row in rows if row.shape[1:] == own.shape[1:]]
        if min(len(own), len(alike)) < _FEWEST_ROWS or own.dtype == object:
            continue
        sides = _columns(own), _columns(np.concatenate(alike))
        is_dense = own.dtype.kind == "f" and own[0].size >= _MOST_COLUMNS
        fault = _compare_columns(*sides)
        if not fault and (is_image(own) or is_dense):
            fault = _compare_samples(*sides, is_image(own))
        if fault:
            raise ValueError(
                f"The inputs in `{name}` {fault} those in `train_data`. Scale and normalise both "
                "in the same way, as you did for `fit`. If new samples will differ from the "
                "training data just as much, pass `allow_shift=True`."
            )


def _columns(array: np.ndarray) -> np.ndarray:
    flat = array.reshape(len(array), -1)
    kept = np.random.default_rng(0).permutation(flat.shape[1])[:_MOST_COLUMNS]
    return np.nan_to_num(flat[:, kept].real.astype(float), posinf=0, neginf=0)


def _compare_columns(held: np.ndarray, training: np.ndarray) -> str | None:
    low, middle, high = np.stack([np.quantile(x, [0.1, 0.5, 0.9], 0) for x in (held, training)], 1)
    are_flags = np.isin(held, (0, 1)).all(axis=0) & np.isin(training, (0, 1)).all(axis=0)
    vary = (high > low).all(axis=0) & ~are_flags
    if vary.sum() < 3:
        return None
    spreads, middle = (high - low)[:, vary], middle[:, vary]
    ratios, shifts = spreads[0] / spreads[1], (middle[0] - middle[1]) / spreads.max(axis=0)
    differ = (np.maximum(ratios, 1 / ratios) > _RATIO) | (np.abs(shifts) > _SHIFT)
    return _describe(np.median(ratios), _RATIO) if differ.mean() > _MOST else None


def _compare_samples(held: np.ndarray, training: np.ndarray, are_images: bool) -> str | None:
    """Compares each sample's own mean and deviation, where all its values have one scale."""
    sides = [x[x.std(axis=1) > 0] for x in (held, training)]
    if min(map(len, sides)) < _FEWEST_ROWS:
        return None

    def clear_gap(values: list[np.ndarray]) -> float:
        gap = values[0].mean() - values[1].mean()
        return float(gap * (gap**2 > _CLEAR**2 * sum(x.var() / len(x) for x in values)))

    deviations = [x.std(axis=1) for x in sides]
    ratio = np.exp(clear_gap([np.log(x) for x in deviations]))
    shift = abs(clear_gap([x.mean(axis=1) for x in sides])) / np.median(deviations[1])
    # Windows of a long series may well lie elsewhere than the earlier ones, and be calmer.
    if ratio > _RATIO_OF_PIXELS or (
        are_images and (1 / ratio > _RATIO_OF_PIXELS or shift > _SHIFT_OF_PIXELS)
    ):
        return _describe(ratio, _RATIO_OF_PIXELS)
    return None


def _describe(ratio: float, limit: float) -> str:
    if (times := max(ratio, 1 / ratio)) <= limit:
        return "lie far from"
    return f"vary {times:,.{int(times < 10)}f} times {'more' if ratio > 1 else 'less'} than"
