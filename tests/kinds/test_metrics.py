"""Scores of several labels, tokens and pixels, from arrays and during training."""

import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import expit, softmax
from sklearn import metrics as reference

import keras_pcs
from keras_pcs import metrics
from keras_pcs.report.compare import confusion
from keras_pcs.report.compare.outputs import measures_of
from keras_pcs.scoring.arrays import read_predictions
from tests.kinds.runs import flags, pick

RNG = np.random.default_rng(0)
LOGITS = 2 * RNG.normal(size=(30, 5, 6, 4))
SOFTMAX, SIGMOID = softmax(LOGITS, axis=-1), expit(LOGITS)
CLASSES, FLAGS = pick(LOGITS / 2, RNG), flags(LOGITS / 2 - 1, RNG)
KEPT = RNG.random(CLASSES.shape) < 0.8
ONE_HOT = np.eye(4)[CLASSES]
SCORES = [
    metrics.expected_calibration_error,
    metrics.maximum_calibration_error,
    metrics.adaptive_calibration_error,
    metrics.classwise_calibration_error,
    metrics.negative_log_likelihood,
    metrics.brier_score,
]


def usual_figures(p):
    return measures_of(p).figures(p)


def first(array):
    return np.moveaxis(array, -1, 1)


ROWS = CLASSES[KEPT], SOFTMAX[KEPT]
BINARY = FLAGS[..., 0][KEPT], SIGMOID[..., 0][KEPT]
# Labels, outputs and arguments, and the plain rows that they stand for.
FORMS = {
    "void": (np.where(KEPT, CLASSES, 255), SOFTMAX, {"ignore_label": 255}, ROWS),
    "weights": (np.where(KEPT, CLASSES, -7), SOFTMAX, {"sample_weight": KEPT}, ROWS),
    "column": (CLASSES[..., None], SOFTMAX, {"sample_weight": KEPT[..., None]}, ROWS),
    "one-hot with zeros": (ONE_HOT * KEPT[..., None], SOFTMAX, {}, ROWS),
    "logits": (ONE_HOT * KEPT[..., None], LOGITS, {"from_logits": True}, ROWS),
    "first": (np.where(KEPT, CLASSES, -1), first(SOFTMAX), {"axis": 1, "ignore_label": -1}, ROWS),
    "first, one-hot": (first(ONE_HOT), first(SOFTMAX), {"axis": 1, "sample_weight": KEPT}, ROWS),
    "tokens": (
        CLASSES[:, 0],
        SOFTMAX[:, 0],
        {},
        (CLASSES[:, 0].ravel(), SOFTMAX[:, 0].reshape(-1, 4)),
    ),
    "sigmoid": (FLAGS[..., 0], SIGMOID[..., :1], {"sample_weight": KEPT}, BINARY),
    "no axis": (FLAGS[..., 0], SIGMOID[..., 0], {"sample_weight": KEPT, "axis": None}, BINARY),
    "ignored samples": (
        np.where(KEPT, CLASSES, 9).ravel(),
        SOFTMAX.reshape(-1, 4),
        {"ignore_label": 9},
        ROWS,
    ),
}
LABELS = FLAGS.reshape(-1, 4), SIGMOID.reshape(-1, 4)
UNKNOWN = RNG.random(LABELS[0].shape) < 0.2
LABEL_FORMS = {
    "labels": (*LABELS, {}, (FLAGS.ravel(), SIGMOID.ravel())),
    "their logits": (
        LABELS[0],
        LOGITS.reshape(-1, 4),
        {"from_logits": True},
        (FLAGS.ravel(), SIGMOID.ravel()),
    ),
    "soft": (0.9 * LABELS[0] + 0.05, LABELS[1], {}, (0.9 * FLAGS.ravel() + 0.05, SIGMOID.ravel())),
    "unknown": (
        np.where(UNKNOWN, -1, LABELS[0]),
        LABELS[1],
        {"ignore_label": -1},
        [a[~UNKNOWN] for a in LABELS],
    ),
    "overlapping masks": (FLAGS, SIGMOID, {}, (FLAGS.ravel(), SIGMOID.ravel())),
    "one each": (ONE_HOT, SIGMOID, {"multi_label": True}, (ONE_HOT.ravel(), SIGMOID.ravel())),
}


@pytest.mark.parametrize("form", FORMS)
def test_positions_score_as_the_rows_that_they_stand_for(form):
    y_true, y_pred, options, rows = FORMS[form]
    for score in SCORES:
        assert score(y_true, y_pred, **options) == pytest.approx(score(*rows))


@pytest.mark.parametrize("form", FORMS | LABEL_FORMS)
def test_the_streaming_ece_is_that_of_the_rows_however_they_are_batched(form):
    y_true, y_pred, options, rows = (FORMS | LABEL_FORMS)[form]
    expected = metrics.expected_calibration_error(*rows)
    assert metrics.expected_calibration_error(y_true, y_pred, **options) == pytest.approx(expected)
    options = dict(options)
    weights = options.pop("sample_weight", np.ones(len(y_true)))
    metric = metrics.ExpectedCalibrationError(**options)
    metric = metrics.ExpectedCalibrationError.from_config(metric.get_config())
    for batch in (slice(1), slice(1, None)):
        metric.update_state(y_true[batch], y_pred[batch], weights[batch])
    assert float(metric.result()) == pytest.approx(expected, abs=1e-5)


def test_the_streaming_ece_skips_what_a_keras_mask_hides():
    x = RNG.integers(0, 5, (40, 6))
    y = RNG.integers(0, 3, x.shape) * (x > 0)
    embedding = layers.Embedding(5, 4, keras.initializers.RandomNormal(0, 2, 0), mask_zero=True)
    model = keras.Sequential(
        [keras.Input((6,), dtype="int32"), embedding, layers.Dense(3, "softmax")]
    )
    model.compile(
        loss="sparse_categorical_crossentropy", metrics=[metrics.ExpectedCalibrationError()]
    )
    expected = metrics.expected_calibration_error(y, model.predict_on_batch(x), sample_weight=x > 0)
    assert model.test_on_batch(x, y, return_dict=True)["ece"] == pytest.approx(expected, abs=1e-5)


def test_several_labels_agree_with_scikit_learn():
    (y, p), found = LABELS, usual_figures(read_predictions(*LABELS, False))
    assert found["micro_f1"] == pytest.approx(reference.f1_score(y, p > 0.5, average="micro"))
    assert found["macro_f1"] == pytest.approx(reference.f1_score(y, p > 0.5, average="macro"))
    assert found["auroc"] == pytest.approx(reference.roc_auc_score(y, p))
    assert found["average_precision"] == pytest.approx(reference.average_precision_score(y, p))
    assert metrics.negative_log_likelihood(y, p) == pytest.approx(
        reference.log_loss(y.ravel(), p.ravel())
    )
    assert metrics.brier_score(y, p) == pytest.approx(
        2 * reference.brier_score_loss(y.ravel(), p.ravel())
    )


def test_pixels_agree_with_scikit_learn():
    weights = RNG.uniform(0, 2, CLASSES.shape)
    found = usual_figures(read_predictions(CLASSES, SOFTMAX, False, weights))
    pair, options = (
        (CLASSES.ravel(), SOFTMAX.argmax(-1).ravel()),
        {"sample_weight": weights.ravel()},
    )
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(*pair, **options))
    options["average"] = "macro"
    assert found["macro_f1"] == pytest.approx(reference.f1_score(*pair, **options))
    assert found["mean_iou"] == pytest.approx(reference.jaccard_score(*pair, **options))


def test_calibration_errors_agree_with_torchmetrics():
    peer = pytest.importorskip("torchmetrics.functional.classification")
    import torch

    y, p = np.where(KEPT, CLASSES, 255), first(SOFTMAX)
    for score, norm in zip(SCORES, ("l1", "max"), strict=False):
        expected = peer.multiclass_calibration_error(
            torch.tensor(p), torch.tensor(y), 4, norm=norm, ignore_index=255
        )
        assert score(y, p, axis=1, ignore_label=255) == pytest.approx(float(expected), abs=1e-5)
    y, p = (torch.tensor(array.T.copy()) for array in LABELS)
    by_label = list(map(peer.binary_calibration_error, p, y.long()))
    assert metrics.classwise_calibration_error(*LABELS) == pytest.approx(
        np.mean(by_label), abs=1e-5
    )


def test_background_flatters_the_ece_but_not_that_of_each_class():
    y, p = np.zeros((1, 1000), int), np.tile([0.999, 0.001], (1, 1000, 1))
    p[0, :10], y[0, :5] = [0.05, 0.95], 1
    assert metrics.expected_calibration_error(y, p) < 0.01
    assert confusion.class_eces(read_predictions(y, p, False)) == pytest.approx([0.001, 0.45])


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        (np.where(KEPT, CLASSES, 255), SOFTMAX, {}, "`ignore_label=255`"),
        (255 * FLAGS[..., 0], SIGMOID[..., :1], {}, "Divide a mask"),
        (CLASSES, first(SOFTMAX), {}, "`axis=1`"),
        (ONE_HOT, SIGMOID, {}, "`multi_label=True`"),
        (RNG.normal(size=SIGMOID.shape), SIGMOID, {}, "regression"),
        (CLASSES, SOFTMAX, {"sample_weight": np.ones((30, 6))}, r"Expected \(30,\).*\(30, 5, 6\)"),
        (CLASSES, SOFTMAX, {"ignore_label": [0, 1]}, "one integer"),
        (CLASSES, SOFTMAX, {"axis": 2}, "`axis` must be"),
        (0 * CLASSES, SOFTMAX, {"ignore_label": 0}, "nothing is left"),
    ],
)
def test_what_is_unclear_is_refused_with_its_remedy(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.expected_calibration_error(y_true, y_pred, **options)


@pytest.mark.parametrize("method", ["temperature", "auto", "matrix", "grid"])
@pytest.mark.parametrize("form", ["void", "first", "no axis", "labels", "overlapping masks"])
def test_a_calibration_applies_in_the_shape_that_it_was_fitted_to(form, method):
    y_true, y_pred, options, _ = (FORMS | LABEL_FORMS)[form]
    calibration = keras_pcs.fit_calibration(y_true, y_pred, method=method, **options)
    calibrated = calibration.apply(y_pred)
    assert calibrated.shape == y_pred.shape
    before, after = (
        metrics.negative_log_likelihood(y_true, p, **options) for p in (y_pred, calibrated)
    )
    assert after < 0.97 * before


def test_strange_images_are_told_by_the_mean_doubt_of_their_pixels():
    auroc = keras_pcs.diagnosis.out_of_distribution_auroc
    assert auroc(LOGITS, LOGITS[:9] / 3, from_logits=True) == {"entropy": 1, "confidence": 1}
    assert auroc(SIGMOID, expit(3 * LOGITS), multi_label=True) == {"entropy": 0, "confidence": 0}
