import dataclasses

import keras
import numpy as np
import pandas as pd
import pytest

from keras_pcs.models.heads.kinds import Kind
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.labels import read_labels

ONE_HOT = np.eye(3)[[0, 2, 1, 2]]


def class_labels(y_true, units):
    return read_labels(y_true, Kind(), units).classes[:, 0, 0]


@pytest.mark.parametrize(
    "y_true",
    [
        [0, 2, 1, 2],
        [[0], [2], [1], [2]],
        np.array([0, 2, 1, 2], "uint8"),
        np.array([0, 2, 1, 2], "float16"),
        ONE_HOT,
        ONE_HOT.astype(bool),
        ONE_HOT * 0.9 + 0.1 / 3,
        pd.Series([0, 2, 1, 2], index=[9, 3, 5, 1]),
        pd.Series([0, 2, 1, 2], dtype="Int64"),
        pd.Series([0, 2, 1, 2], dtype="category"),
        pd.get_dummies(pd.Series([0, 2, 1, 2])),
    ],
)
def test_every_form_of_labels_gives_the_same_indices(y_true):
    labels = class_labels(y_true, 3)
    assert labels.dtype == np.int64
    assert labels.tolist() == [0, 2, 1, 2]


@pytest.mark.parametrize("width", [1, 2])
def test_booleans_are_binary_labels(width):
    assert class_labels([[True], [False]], width).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("y_true", "num_classes", "cause"),
    [
        ([1, 2, 3], 3, "out of range.*1-based"),
        ([0, 7], 3, "out of range.*order of the model's outputs"),
        ([-1, 1], 2, "out of range.*Replace -1"),
        ([0.5, 1.25], 3, "regression"),
        ([[2.5, -1.5]], 2, "regression"),
        ([[1, 0, 1], [0, 1, 0]], 3, "multi-label"),
        ([[0, 1, 0], [0, 0, 0]], 3, "multi-label.*row 1"),
        (["cat", "dog"], 2, "strings"),
        (pd.Series(["0", "1"]), 2, "strings"),
        ([0, np.nan], 2, "NaN.*sample 1"),
        (pd.Series([True, None], dtype="boolean"), 2, "NaN"),
        ([[0, 1]], 3, r"shape \(1, 2\).*3 classes"),
        (np.zeros((2, 3, 3)), 3, "shape"),
        (1, 3, "shape"),
        ([[0, 1], [1]], 2, "unequal lengths"),
        ({"head": [0, 1]}, 2, "dict.*head"),
    ],
)
def test_bad_labels_name_their_cause(y_true, num_classes, cause):
    with pytest.raises(ValueError, match=cause):
        class_labels(y_true, num_classes)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "weights", "cause"),
    [
        ([0, 1], [0.5, np.nan], None, "`y_pred` holds NaN"),
        ([0], [[np.inf, 0]], None, "`y_pred` holds an infinite"),
        ([2], [[0.5, 0.5]], None, "out of range"),
        ([], [], None, "no samples"),
        ([], np.zeros((0, 3)), None, "no samples"),
        ([0, 1], [0.5], None, "unequal lengths: 2 labels and 1"),
        ([1], [[-1, 1]], None, "from_logits"),
        ([1], [1.5], None, "from_logits"),
        ([1], [[0.9, 0.8, 0.1]], None, "from_logits.*multi-label"),
        ([0], np.full((1, 2, 2), 0.5), None, "`y_true` has shape"),
        ([0.2, 0.7], [0, 1], None, "swapped"),
        ([0, 1], [0.5, 0.5], [1], "`sample_weight` has shape"),
        ([0, 1], [0.5, 0.5], [1, -1], "negative"),
        ([0, 1], [0.5, 0.5], [0, 0], "zero for every sample"),
        ([0, 1], [0.5, 0.5], [1, np.nan], "`sample_weight` holds NaN"),
    ],
)
def test_bad_predictions_name_their_cause(y_true, y_pred, weights, cause):
    with pytest.raises(ValueError, match=cause):
        read_predictions(y_true, y_pred, from_logits=False, sample_weight=weights)


@pytest.mark.parametrize(
    ("y_pred", "from_logits"), [([0.75], False), ([[0.75]], False), ([np.log(3)], True)]
)
def test_one_sigmoid_is_the_columns_zero_and_z(y_pred, from_logits):
    p = read_predictions([1], y_pred, from_logits=from_logits)
    np.testing.assert_allclose(p.logits, [[0, np.log(3)]])
    np.testing.assert_allclose(p.probabilities, [[0.25, 0.75]])
    assert p.weights.tolist() == [1.0]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rounded_thirds_are_accepted_and_kept_as_given(dtype):
    thirds = keras.ops.cast(np.full((2, 3), 1 / 3, "float32"), dtype)
    given = keras.ops.convert_to_numpy(thirds).astype("float64")
    p = read_predictions([0, 1], thirds, from_logits=False)
    np.testing.assert_array_equal(p.probabilities, given)
    np.testing.assert_array_equal(p.take([1]).probabilities, given[1:])


@pytest.mark.parametrize(
    ("label", "y_pred", "dtype", "loss"),
    [
        (1, [[1, 0]], "float32", 87.34),
        (1, [[1, 0]], "float64", 87.34),
        (1, [[1, 0]], "float16", 17.33),
        (1, [[1, 1e-20]], "float32", 46.05),
        (1, [0], "float32", 87.34),
        (0, [1], "float32", 17.33),
        (0, [1], "float64", 37.43),
    ],
)
def test_a_probability_is_floored_only_where_its_type_ends(label, y_pred, dtype, loss):
    p = read_predictions([label], np.array(y_pred, dtype), from_logits=False)
    assert scores.nll(p) == pytest.approx(loss, abs=0.01)


def test_huge_logits_do_not_overflow():
    p = read_predictions([1], [[1e4, -1e4]], from_logits=True)
    assert p.probabilities.tolist() == [[1, 0]]
    assert scores.nll(p) == 2e4


@pytest.mark.parametrize("indices", [[1, 2], slice(1, 3), np.array([False, True, True])])
def test_take_keeps_rows_together(indices):
    p = read_predictions([0, 1, 0], [1, 2, 3], from_logits=True, sample_weight=[4, 5, 6])
    assert p.correct.tolist() == [False, True, False]
    taken = p.take(indices)
    assert len(taken) == 2
    assert taken.logits[:, 1].tolist() == [2, 3]
    assert taken.labels.tolist() == [1, 0]
    assert taken.weights.tolist() == [5, 6]
    assert taken.correct.tolist() == [True, False]


def test_later_changes_to_the_callers_arrays_do_not_reach_the_predictions():
    logits = np.array([[1.0, 2.0]])
    p = read_predictions([0], logits, from_logits=True)
    logits[:] = 0
    assert p.logits.tolist() == [[1, 2]]


def test_a_sample_counts_once_however_many_rows_it_has():
    weights, stated = [1, 0, 2, 1], np.full((4, 3), 1 / 3)
    plain = read_predictions(ONE_HOT, stated, False, weights)
    labels = read_predictions(ONE_HOT, stated, False, weights, multi_label=True)
    assert (len(plain), len(labels)) == (4, 9)
    assert plain.num_samples == labels.num_samples == 3
    assert not plain.has_groups
    assert not labels.has_groups
    assert dataclasses.replace(labels, units=labels.samples // 2).has_groups
    assert [p.parts[0].contents for p in (plain, labels)] == ["3 classes", "3 labels"]


def test_a_yes_names_its_label_and_a_no_names_nothing():
    p = read_predictions([[1, 0, 1]], [[0.9, 0.8, 0.1]], False, multi_label=True)
    assert p.named(p.labels).tolist() == [0, -1, 2]
