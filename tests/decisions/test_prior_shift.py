import keras
import numpy as np
import pandas as pd
import pytest
import scipy.special
import tensorflow as tf
from keras import layers

import keras_pcs
from keras_pcs import Calibration
from keras_pcs.calibration.fold.into_head import fold
from keras_pcs.decisions.prevalence import estimate_shares
from tests import toys
from tests.one_head import read_head

X = 2 * toys.problem(200, 0)[0]
SHARES = {2: ([0.9, 0.1], [0.6, 0.4]), 3: ([0.5, 0.3, 0.2], [0.1, 0.2, 0.7])}


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.top = layers.Dense(3, "softmax")

    def call(self, x):
        return self.top(x)


def stack(*tail):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((6,)), *tail])


def calibrated(model, **parts):
    return fold(model, [read_head(model, X[:4])], Calibration(1.5, **parts), X[:4])


def predicted(model, from_logits=False, x=X):
    values = model.predict_on_batch(x).astype(float)
    if values.shape[1] == 1:
        values = np.hstack([0 * values if from_logits else 1 - values, values])
    return scipy.special.softmax(values, axis=1) if from_logits else values


def check_shift(model, from_logits=False, **options):
    before = predicted(model, from_logits)
    old, new = SHARES[before.shape[1]]
    shifted = keras_pcs.shift_prior(model, old, new, **options)
    expected = before * new / old
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(predicted(shifted, from_logits), expected, rtol=1e-3, atol=1e-6)
    np.testing.assert_array_equal(predicted(model, from_logits), before)
    return shifted


HEADS = [(3, "softmax"), (1, "sigmoid"), (3, None), (1, None)]


@pytest.mark.parametrize(("units", "activation"), HEADS)
def test_a_linear_head_takes_the_shift_in_its_bias(units, activation):
    model = stack(layers.Dense(units, activation))
    assert len(check_shift(model, activation is None, multi_label=False).layers) == 1


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize(("units", "activation"), HEADS)
def test_the_shift_follows_added_layers_and_survives_saving(
    units, activation, functional, tmp_path
):
    model = (
        toys.network(units, activation) if functional else stack(layers.Dense(units, activation))
    )
    model = calibrated(model, bend=(0.8, 0.2, -0.1), floor=0.02)
    shifted = check_shift(model, activation is None)
    shifted.save(tmp_path / "shifted.keras")
    loaded = keras.saving.load_model(tmp_path / "shifted.keras")
    np.testing.assert_allclose(loaded(X), shifted(X), atol=1e-6)


def test_a_floor_too_low_to_show_on_ordinary_inputs_still_comes_before_the_shift():
    model = stack(layers.Dense(1, "sigmoid"))
    model.set_weights([np.array([[4], [-4], [0], [0], [0], [0]]), np.zeros(1)])
    model = calibrated(model, floor=1e-4)
    assert predicted(model).min() < 6e-5
    check_shift(model, inputs=X / 100)


def test_a_subclass_stays_one_and_a_head_without_a_bias_is_followed_by_layers():
    (model := Subclassed())(X)
    assert type(check_shift(model)) is Subclassed
    check_shift(stack(layers.Dense(3, "softmax", use_bias=False)))


def test_every_way_to_write_a_prevalence_gives_the_same_model():
    model = stack(layers.Dense(1, "sigmoid"))
    by_frequency = pd.Series([1, 1, 1, 0]).value_counts()
    for old in [0.75, [0.25, 0.75], [100, 300], {1: 0.75, 0: 0.25}, by_frequency]:
        bias = keras_pcs.shift_prior(model, old, 0.5).get_weights()[1]
        assert bias == pytest.approx(-np.log(3))


def test_a_class_that_no_longer_occurs_is_never_predicted():
    shifted = keras_pcs.shift_prior(stack(layers.Dense(3, "softmax")), [1, 1, 1], [1, 1, 0])
    assert predicted(shifted)[:, 2].max() < 1e-6


def population(size, share, seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(size) < share * size
    return rng.normal(size=(size, 6)) + 2 * y[:, None] * np.eye(6)[0], y


@pytest.fixture(scope="module")
def exact():
    """The true probabilities of `population` at a prevalence of 10%."""
    model = stack(layers.Dense(1, "sigmoid"))
    model.set_weights([2 * np.eye(6, 1), np.array([-2 - np.log(9)])])
    return model


def test_a_move_from_ten_to_forty_percent_is_estimated_from_inputs_in_any_form(exact):
    x, y = population(5000, 0.4, 0)
    assert exact.predict_on_batch(x).mean() < 0.3
    shifted = keras_pcs.shift_prior(exact, 0.1, inputs=x)
    assert shifted.predict_on_batch(x).mean() == pytest.approx(0.4, abs=0.02)
    streams = [tf.data.Dataset.from_tensor_slices(part).batch(1024) for part in (x, (x, y))]
    for inputs in [pd.DataFrame(x), *streams]:
        again = keras_pcs.shift_prior(exact, 0.1, inputs=inputs)
        assert again.get_weights()[1] == pytest.approx(shifted.get_weights()[1], abs=1e-4)


def test_many_shares_are_estimated_and_an_absent_class_keeps_a_little():
    rng, old = np.random.default_rng(0), np.arange(1, 21) / 210
    new = np.append(old[:0:-1], 0) / old[1:].sum()
    y = rng.choice(20, 20_000, p=new)
    x = rng.normal(size=(len(y), 20)) + 3 * np.eye(20)[y]
    shares = estimate_shares(scipy.special.softmax(3 * x + np.log(old), axis=1), old)
    np.testing.assert_allclose(shares, new, atol=0.006)
    assert shares[-1] > 1e-5


def test_an_estimate_from_too_little_is_refused(exact):
    with pytest.raises(ValueError, match=r"20 inputs do not show the prevalence.*`new=`"):
        keras_pcs.shift_prior(exact, 0.1, inputs=population(20, 0.4, 0)[0])
    with pytest.raises(ValueError, match=r"100 inputs .* give or take 1\d points"):
        keras_pcs.shift_prior(exact, 0.1, inputs=population(100, 0.4, 0)[0])
    with pytest.raises(ValueError, match="5,000 inputs do not show"):
        estimate_shares(np.tile([0.9, 0.1], (5000, 1)), np.array([0.9, 0.1]))


@pytest.mark.parametrize(
    ("separation", "drift"),
    [(0.6, -4), (0.6, -0.05), (0.6, 0.05), (0.6, 0.3), (0.8, 0.1), (2, -5), (2, 7)],
)
def test_a_change_within_the_classes_is_not_taken_for_a_new_prevalence(separation, drift):
    """The first is like flights in December, to a model that took the month for a number."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 6))
    x[:, 0] += separation * (rng.random(len(x)) < 0.3)
    x[:, 1] = drift
    model = stack(layers.Dense(1, "sigmoid"))
    bias = scipy.special.logit(0.3) - separation**2 / 2
    model.set_weights([np.array([[separation, 1, 0, 0, 0, 0]]).T, np.array([bias])])
    with pytest.raises(ValueError, match=r"no mixture of the classes.*`new=`"):
        keras_pcs.shift_prior(model, 0.3, inputs=x)


def test_a_class_that_became_rare_is_estimated_where_it_stands_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000) + 3 * (np.arange(20_000) < 200)
    yes = scipy.special.expit(3 * x - 4.5)
    shares = estimate_shares(np.column_stack([1 - yes, yes]), np.array([0.5, 0.5]))
    assert shares[1] == pytest.approx(0.01, abs=0.002)


def test_a_rare_class_is_not_ruled_out_by_a_few_inputs_that_lack_it():
    shares = estimate_shares(np.eye(3)[np.arange(200) % 2], np.array([0.5, 0.499, 0.001]))
    assert shares[2] == pytest.approx(0.001, rel=0.2)


OLD_LABELS, NEW_LABELS = np.array([0.1, 0.5, 0.7]), np.array([0.4, 0.2, 0.9])


def tagger(activation, separations=(2.5, 2.5, 2.5), **options):
    """The true probabilities of three labels at `OLD_LABELS`, and inputs at `NEW_LABELS`."""
    model, rng = stack(layers.Dense(3, activation, **options)), np.random.default_rng(0)
    bias = scipy.special.logit(OLD_LABELS) - np.square(separations) / 2
    model.set_weights([np.eye(6, 3) * separations, bias][: len(model.weights)])
    y = rng.random((4000, 3)) < NEW_LABELS
    return model, rng.normal(size=(4000, 6)) + (y * separations) @ np.eye(3, 6)


@pytest.mark.parametrize("use_bias", [True, False])
@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_each_labels_odds_move_on_their_own(activation, use_bias):
    model, _ = tagger(activation, (1, 1, 1), use_bias=use_bias)
    told = {} if activation else {"multi_label": True}
    shifted = keras_pcs.shift_prior(model, OLD_LABELS, NEW_LABELS, **told)
    before, after = (m.predict_on_batch(X / 2) for m in (model, shifted))
    logit = scipy.special.logit
    moved = logit(after) - logit(before) if activation else after - before
    np.testing.assert_allclose(moved - logit(NEW_LABELS) + logit(OLD_LABELS), 0, atol=1e-3)


def test_each_label_is_estimated_on_its_own_unless_it_is_told():
    model, x = tagger(None)
    model.compile(loss=keras.losses.BinaryCrossentropy(from_logits=True))
    logits = keras_pcs.shift_prior(model, OLD_LABELS, inputs=x).predict_on_batch(x)
    np.testing.assert_allclose(scipy.special.expit(logits).mean(axis=0), NEW_LABELS, atol=0.02)

    model, x = tagger("sigmoid", (2.5, 0.3, 2.5))
    with pytest.raises(ValueError, match=r"of label 1: .*`new=\{1: share\}`"):
        keras_pcs.shift_prior(model, OLD_LABELS, inputs=x)
    shifted = keras_pcs.shift_prior(model, OLD_LABELS, {1: 0.2}, inputs=x)
    np.testing.assert_allclose(shifted.predict_on_batch(x).mean(axis=0), NEW_LABELS, atol=0.02)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ([10, 50, 70], NEW_LABELS, r"y.mean\(axis=0\)"),
        (OLD_LABELS, 0.4, "the model has 3 labels"),
        ([0.1, 0, 0.7], NEW_LABELS, "below 1 for label 1"),
        (OLD_LABELS, {"cat": 0.4}, "`new` has the keys"),
        (OLD_LABELS, {0: 0.4}, "leaves out some labels"),
    ],
)
def test_bad_shares_of_labels_are_refused_by_name(old, new, message):
    with pytest.raises(ValueError, match=message):
        keras_pcs.shift_prior(tagger("sigmoid")[0], old, new)


@pytest.mark.parametrize(
    ("old", "options", "message"),
    [
        (0.1, {}, "Pass the `new` prevalence"),
        (10, {"new": 40}, "such as 0.1 for 10%"),
        ([0.1, 0.2], {"new": 0.4}, "shares that sum to 1"),
        ([0, 1, 1, 0], {"new": 0.4}, "np.bincount"),
        ([5, 0], {"new": 0.4}, "class 1 a share of 0"),
        (0.1, {"new": {"bad": 0.4, "good": 0.6}}, "`new` has the keys"),
        (0.1, {"new": np.nan}, "`new` holds NaN"),
        (0.1, {"inputs": X[:0]}, "`inputs` has no samples"),
        (0.1, {"inputs": (X, X[:, 0] > 0)}, "without labels"),
        (0.1, {"inputs": np.vstack([X, np.full(6, np.nan)])}, "first at position 200"),
    ],
)
def test_bad_arguments_are_refused_by_name(exact, old, options, message):
    with pytest.raises(ValueError, match=message):
        keras_pcs.shift_prior(exact, old, **options)


class Picky(layers.Layer):
    def call(self, x):
        return x + keras.ops.sqrt(-keras.ops.min(x))


def test_a_model_that_made_up_inputs_do_not_suit_asks_for_what_it_needs():
    model = stack(Picky(), layers.Dense(3, "softmax"))
    with pytest.raises(ValueError, match="a few real ones as `inputs`"):
        keras_pcs.shift_prior(model, *SHARES[3])
    check_shift(model, inputs=X)
    with pytest.raises(ValueError, match="both `classes` and `from_logits`"):
        keras_pcs.as_sklearn(model)
    classifier = keras_pcs.as_sklearn(model, classes=list("abc"), from_logits=False)
    np.testing.assert_allclose(classifier.predict_proba(X[:50]), model(X[:50]), atol=1e-6)
