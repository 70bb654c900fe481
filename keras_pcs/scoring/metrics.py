"""Calibration metrics, public as `keras_pcs.metrics`.

Each function returns a fraction or a mean as a `float`, and lower is better.
"""

from typing import Any

from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions


def expected_calibration_error(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    num_bins: int = 15,
    sample_weight: Any = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
    axis: int | None = -1,
) -> float:
    """Returns the top-label expected calibration error (ECE).

    Samples are put in equal-width `(low, high]` bins by their confidence, the probability of the
    predicted class. ECE is Σ over bins of (share of samples) × |accuracy - mean confidence|.
    Each token, each pixel and each label of a multi-label output counts as one sample.

    Args:
        y_true: Class indices, one-hot rows or rows of shares, for each sample or position. For a
            sigmoid, and for each of several labels, 0, 1 or a share between them.
        y_pred: Outputs of shape `(n, classes)`, or `(n,)` or `(n, 1)` for one sigmoid. Tokens or
            pixels have axes of their own before the last.
        from_logits: Whether `y_pred` holds logits and not probabilities.
        num_bins: The number of bins.
        sample_weight: One weight for each sample, position or label. A weight of 2 counts as two.
        multi_label: Whether each column is a sigmoid of its own. By default the arrays show it.
        ignore_label: The label of whatever is not to be scored, such as padding or void.
        axis: Where the classes are in `y_pred`: -1, 1 for channels first, or None for one sigmoid
            without an axis of its own.

    Raises:
        ValueError: If the labels, predictions or weights are not those of a classifier.

    Examples:
        >>> expected_calibration_error([0, 0], [0.25, 0.75])
        0.25
    """
    p = read_predictions(
        y_true, y_pred, from_logits, sample_weight, multi_label, ignore_label, axis
    )
    return scores.ece(p, num_bins)


def maximum_calibration_error(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    num_bins: int = 15,
    sample_weight: Any = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
    axis: int | None = -1,
) -> float:
    """Returns the largest |accuracy - mean confidence| of a bin that has samples (MCE).

    A bin with one sample can decide it, so it is noisy on small data.
    The arguments are those of `expected_calibration_error`.
    """
    p = read_predictions(
        y_true, y_pred, from_logits, sample_weight, multi_label, ignore_label, axis
    )
    return scores.mce(p, num_bins)


def adaptive_calibration_error(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    num_bins: int = 15,
    sample_weight: Any = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
    axis: int | None = -1,
) -> float:
    """Returns the ECE over bins that hold equal shares of the samples.

    Samples of equal confidence that straddle an edge are shared between its two bins, so their
    order does not matter. The arguments are those of `expected_calibration_error`.
    """
    p = read_predictions(
        y_true, y_pred, from_logits, sample_weight, multi_label, ignore_label, axis
    )
    return scores.adaptive_ece(p, num_bins)


def classwise_calibration_error(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    num_bins: int = 15,
    sample_weight: Any = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
    axis: int | None = -1,
) -> float:
    """Returns the mean over classes of the ECE of a class's probability against "is that class".

    For two classes this is what other tools call binary ECE, and for several labels its mean.
    The arguments are those of `expected_calibration_error`.
    """
    p = read_predictions(
        y_true, y_pred, from_logits, sample_weight, multi_label, ignore_label, axis
    )
    return scores.classwise_ece(p, num_bins)


def negative_log_likelihood(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    sample_weight: Any = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
    axis: int | None = -1,
) -> float:
    """Returns the mean of -log(probability of the true class), in nats.

    A probability of 0 counts as 1.2e-38 (3e-8 in float16), so the result is finite. Logits need
    no floor. The arguments are those of `expected_calibration_error`, without bins.
    """
    p = read_predictions(
        y_true, y_pred, from_logits, sample_weight, multi_label, ignore_label, axis
    )
    return scores.nll(p)


def brier_score(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    sample_weight: Any = None,
    multi_label: bool | None = None,
    ignore_label: int | None = None,
    axis: int | None = -1,
) -> float:
    """Returns the mean of Σ over classes of (one-hot - probability)², from 0 to 2.

    One sigmoid has two classes, so its score is twice the mean of (label - probability)².
    The arguments are those of `expected_calibration_error`, without bins.
    """
    p = read_predictions(
        y_true, y_pred, from_logits, sample_weight, multi_label, ignore_label, axis
    )
    return scores.brier(p)
