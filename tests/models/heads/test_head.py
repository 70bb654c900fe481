"""A head that rules out some classes for some samples."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_pcs
from keras_pcs.calibration.fold.into_head import fold
from keras_pcs.models.copy.model import run_eagerly
from tests import toys
from tests.one_head import read_head

X, Y = toys.problem(1200, 0)


def allowed(first_masked_row):
    """A quarter of the rows allow only their label and one other class."""
    mask, rows = np.ones((len(X), 3), bool), np.arange(first_masked_row, len(X), 4)
    mask[rows, (Y[rows] + 1) % 3] = False
    return mask


def masked(mask=None, **options):
    inputs = [keras.Input((6,)), keras.Input((3,), dtype="bool")]
    top = layers.Dense(3, **options)
    outputs = layers.Softmax()(top(inputs[0]), mask=inputs[1] if mask is None else mask)
    top.set_weights([6 * np.eye(6, 3), np.zeros(3)])
    return keras.Model(inputs if mask is None else inputs[0], outputs)


@pytest.mark.parametrize("first_masked_row", [0, 4], ids=["probed", "not probed"])
def test_the_temperature_is_that_of_the_masked_logits(first_masked_row):
    mask = allowed(first_masked_row)
    logits = np.where(mask, 6 * X[:, :3], -1e9)
    expected = keras_pcs.fit_calibration(Y, logits, from_logits=True)
    calibrated = keras_pcs.calibrate(masked(), ([X, mask], Y), method="temperature")
    assert 6 / calibrated.get_weights()[0][0, 0] == pytest.approx(expected.temperature, rel=1e-4)


@pytest.mark.parametrize("constant", [False, True], ids=["an input", "a constant"])
def test_added_layers_keep_a_masked_class_impossible(constant, tmp_path):
    mask = np.array([[True, False, True]]) if constant else allowed(4)
    x = X if constant else [X, mask]
    sample = keras.tree.map_structure(lambda array: array[:4], x)
    model = masked(mask if constant else None, kernel_constraint=keras.constraints.UnitNorm())
    calibration = keras_pcs.Calibration(20, bend=(1.1, 0.2, -0.1))
    fold(model, [read_head(model, sample)], calibration, sample).save(tmp_path / "model.keras")
    after = run_eagerly(keras.saving.load_model(tmp_path / "model.keras"), x)
    expected = calibration.apply(np.where(mask, 6 * X[:, :3], -1e9), from_logits=True)
    np.testing.assert_allclose(after, expected, atol=1e-5)


def test_a_label_that_the_mask_rules_out_is_refused_unless_it_has_no_weight():
    mask = allowed(4)
    mask[9, Y[9]] = False
    with pytest.raises(ValueError, match="label of 1 of the samples, first in row 9"):
        keras_pcs.calibrate(masked(), ([X, mask], Y))
    calibrated = keras_pcs.calibrate(masked(), ([X, mask], Y, 1.0 * (np.arange(len(Y)) != 9)))
    assert calibrated.get_weights()[0][0, 0] == pytest.approx(2, abs=0.3)  # The labels' own.


def test_a_search_scores_the_masked_probabilities(tmp_path):
    model, mask = masked(), allowed(4)
    # Keras's losses would take the output's mask for sample weights.
    model = keras.Model(model.input, keras.ops.copy(model.output))
    train, validation = (((X[part], mask[part]), Y[part]) for part in (np.s_[:200], np.s_[200:]))
    run = toys.train(model, tmp_path, train, validation, epochs=3)
    result = run.search(None).search(0, verbose=0)
    predicted = run_eagerly(result.model, [X, mask])
    assert not predicted[~mask].any()
    scored = result.compare(((X, mask), Y)).rows[result.to_dict()["result"]]["calibrated_nll"]
    assert keras_pcs.metrics.negative_log_likelihood(Y, predicted) == pytest.approx(
        scored, abs=1e-5
    )
