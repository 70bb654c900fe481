"""Scores of bootstrap resamples. A resample is a count of how often each sample was drawn."""

from collections.abc import Iterator, Sequence

import numpy as np

from keras_pcs.report.compare import units
from keras_pcs.report.compare.reliability import batch_sizes, binned_gaps
from keras_pcs.report.compare.rows import Row, RowScore
from keras_pcs.scoring.predictions import Predictions

_NUM_DRAWS = 2000
_PROBE_SIZE = 1000


def sums(p: Predictions, blocks: np.ndarray | None = None) -> np.ndarray:
    """Returns, for each block or for all samples as one, the sums that `figures` reads.

    They are of the weight, the loss, the errors, and accuracy minus confidence in each bin.
    """
    blocks = np.zeros(len(p), int) if blocks is None else blocks
    gaps = binned_gaps(p.confidences, p.correct, p.weights, blocks, blocks.max() + 1)
    totals = [np.bincount(blocks, p.weights * x) for x in (1, p.losses, ~p.correct)]
    return np.column_stack([*totals, gaps])


def figures(totals: np.ndarray) -> dict[str, np.ndarray]:
    """Returns `nll`, `error` and `ece` from `sums`, which lie along the last axis."""
    means = totals[..., 1:] / totals[..., :1]
    return {"nll": means[..., 0], "error": means[..., 1], "ece": np.abs(means[..., 2:]).sum(-1)}


def resample_figures(rows: Sequence[Row], seed: int) -> dict[str, np.ndarray]:
    """Returns the calibrated `nll`, `error` and `ece` of resamples, each as `(draws, rows)`.

    All three come from sums over blocks, so one matrix product scores many resamples, however
    many samples and classes there are.
    """
    blocks = units.blocks(rows[0].raw, seed)
    terms = np.hstack([sums(row.calibrated, blocks) for row in rows])
    totals = np.vstack([counts @ terms for counts in _draw_counts(len(terms), _NUM_DRAWS, seed)])
    return figures(totals.reshape(_NUM_DRAWS, len(rows), -1))


def resample_objective(
    rows: Sequence[Row], objective: RowScore, *, reweight: bool, seed: int, num_draws: int = 500
) -> np.ndarray:
    """Returns the objective of resamples as `(draws, rows)`, with NaN where it is undefined.

    There are fewer draws than for the figures, because it is called for each draw and row.
    """
    blocks = units.blocks(rows[0].raw, seed)
    return np.array(
        [
            [score_resample(row, objective, counts[blocks], reweight=reweight) for row in rows]
            for batch in _draw_counts(int(blocks.max()) + 1, num_draws, seed)
            for counts in batch
        ]
    )


def _draw_counts(n: int, num_draws: int, seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    for size in batch_sizes(num_draws, n):
        drawn = rng.integers(n, size=(size, n))
        drawn += np.arange(size)[:, None] * n
        yield np.bincount(drawn.ravel(), minlength=size * n).reshape(size, n).astype(np.float64)


def score_resample(row: Row, objective: RowScore, counts: np.ndarray, *, reweight: bool) -> float:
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


def counts_weights(row: Row, objective: RowScore) -> bool:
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


def relabel(p: Predictions, samples: np.ndarray | slice, labels: np.ndarray) -> Predictions:
    """Returns the predictions as they would be if these samples had these labels."""
    changed, correct = p.labels.copy(), p.correct.copy()
    changed[samples] = labels
    correct[samples] = p.predicted[samples] == labels
    return _with(p, labels=changed, correct=correct, by_row=_relabelled(p, samples, labels))


def _relabelled(p: Predictions, samples: np.ndarray | slice, labels: np.ndarray) -> np.ndarray:
    some, by_row = _with(p.take(samples), labels=labels), p.by_row.copy()
    vars(some).pop("by_row", None)
    by_row[samples] = some.by_row
    return by_row


def _with(p: Predictions, **arrays: np.ndarray) -> Predictions:
    # `dataclasses.replace` would drop the cached softmax.
    changed = p.with_logits(p.stored)
    vars(changed).update(vars(p), **arrays)
    return changed
