"""Scores of bootstrap resamples. A resample is a count of how often each sample was drawn."""

from collections.abc import Iterator, Sequence

import numpy as np

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.report.reliability import NUM_BINS, batch_sizes, bin_membership
from keras_pcs.report.rows import Objective, Row

_NUM_DRAWS = 2000
# An objective has to be called for each draw and row.
_NUM_OBJECTIVE_DRAWS = 500
_PROBE_SIZE = 1000


def resample_figures(rows: Sequence[Row], seed: int) -> dict[str, np.ndarray]:
    """Returns the calibrated `nll`, `error` and `ece` of resamples, each as `(draws, rows)`.

    All three come from weighted sums over samples, so one matrix product scores many resamples,
    however many classes there are.
    """
    weights = rows[0].calibrated.weights
    terms = np.hstack([_terms(row.calibrated) for row in rows]) * weights[:, None]
    means = np.vstack(
        [c @ terms / (c @ weights)[:, None] for c in _draw_counts(weights, _NUM_DRAWS, seed)]
    ).reshape(_NUM_DRAWS, len(rows), 2 + NUM_BINS)
    return {"nll": means[..., 0], "error": means[..., 1], "ece": np.abs(means[..., 2:]).sum(-1)}


def _terms(p: Predictions) -> np.ndarray:
    losses = -p.log_probabilities[np.arange(len(p)), p.labels]
    gaps = bin_membership(p) * (p.correct - p.confidences)[:, None]
    return np.column_stack([losses, ~p.correct, gaps])


def resample_objective(
    rows: Sequence[Row], objective: Objective, *, reweight: bool, seed: int
) -> np.ndarray:
    """Returns the objective of resamples as `(draws, rows)`, with NaN where it is undefined."""
    batches = _draw_counts(rows[0].calibrated.weights, _NUM_OBJECTIVE_DRAWS, seed)
    return np.array(
        [
            [score_resample(row, objective, counts, reweight=reweight) for row in rows]
            for batch in batches
            for counts in batch
        ]
    )


def _draw_counts(weights: np.ndarray, num_draws: int, seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    # A sample without weight is no evidence, and a resample of such samples has no score.
    counted = np.flatnonzero(weights)
    n = len(weights)
    for size in batch_sizes(num_draws, n):
        drawn = counted[rng.integers(len(counted), size=(size, len(counted)))]
        drawn += np.arange(size)[:, None] * n
        yield np.bincount(drawn.ravel(), minlength=size * n).reshape(size, n).astype(np.float64)


def score_resample(row: Row, objective: Objective, counts: np.ndarray, *, reweight: bool) -> float:
    """Returns the objective of one resample, or NaN if it has none.

    Args:
        row: The model to score.
        objective: The score.
        counts: How often each sample was drawn.
        reweight: Whether to multiply weights in place of repeating samples. It copies no
            predictions, but is right only for an objective that `counts_weights`.
    """
    if reweight:
        weights = row.raw.weights * counts
        raw, calibrated = (_with(p, weights=weights) for p in (row.raw, row.calibrated))
    else:
        indices = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
        raw, calibrated = row.raw.take(indices), row.calibrated.take(indices)
    try:
        score = float(objective(raw, calibrated))
    except (ValueError, ZeroDivisionError):
        # A resample can lack a rare class, and AUROC and its like then refuse it.
        return np.nan
    return score if np.isfinite(score) else np.nan


def counts_weights(row: Row, objective: Objective) -> bool:
    """Returns whether the objective is seen to treat a weight of 2 as two samples.

    A user's function may ignore its weights. Reweighting would then give every resample the same
    score, and any difference would look certain.
    """
    part = slice(None, None, max(1, len(row.raw) // _PROBE_SIZE))
    probe = Row(row.name, row.raw.take(part), row.calibrated.take(part))
    counts = np.random.default_rng(0).integers(1, 4, len(probe.raw))
    if not probe.raw.weights.any():
        return False
    plain = score_resample(probe, objective, np.ones_like(counts), reweight=True)
    weighted = score_resample(probe, objective, counts, reweight=True)
    repeated = score_resample(probe, objective, counts, reweight=False)
    return abs(weighted - repeated) < 1e-3 * abs(plain - repeated)


def relabel(row: Row, sample: int, label: int) -> Row:
    """Returns the row as it would be if one sample had this label."""
    labels = row.raw.labels.copy()
    labels[sample] = label

    def change(p: Predictions) -> Predictions:
        correct = p.correct.copy()
        correct[sample] = p.logits[sample].argmax() == label
        return _with(p, labels=labels, correct=correct)

    return Row(row.name, change(row.raw), change(row.calibrated))


def _with(p: Predictions, **arrays: np.ndarray) -> Predictions:
    # `dataclasses.replace` would drop the cached softmax.
    changed = Predictions(p.logits, p.labels, p.weights)
    vars(changed).update(vars(p), **arrays)
    return changed
