import pickle
import sys

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.special
from keras import layers
from mapie.classification import SplitConformalClassifier
from mapie.risk_control import BinaryClassificationController
from matplotlib.figure import Figure
from sklearn import base, calibration, frozen, metrics, model_selection, pipeline, preprocessing

import keras_pcs
from tests import toys

X, Y = toys.problem(2000, 5)
NAMES = np.array(["pear", "apple", "fig"])  # Not in scikit-learn's order.
ANSWERS = np.array(["repaid", "defaulted"])
X2, Y2 = toys.problem(2000, 6, classes=2)
TRUTH2 = scipy.special.expit(2 * (X2[:, 1] - X2[:, 0]))


def true_binary(activation="sigmoid"):
    model = keras.Sequential([keras.Input((6,)), layers.Dense(1, activation)])
    model.set_weights([np.array([[-2], [2], [0], [0], [0], [0]]), np.zeros(1)])
    return model


@pytest.fixture(scope="module")
def fruit():
    return keras_pcs.as_sklearn(toys.oracle(), classes=NAMES)


@pytest.fixture(scope="module")
def loans():
    return keras_pcs.as_sklearn(true_binary(), classes=ANSWERS)


def test_scorers_agree_with_our_metrics_though_the_labels_are_not_sorted(fruit, loans):
    own = fruit.model.predict_on_batch(X)
    nll = keras_pcs.metrics.negative_log_likelihood(Y, own)
    assert metrics.get_scorer("neg_log_loss")(fruit, X, NAMES[Y]) == pytest.approx(-nll)
    assert fruit.score(X, NAMES[Y]) == np.mean(own.argmax(axis=1) == Y)
    auroc = metrics.get_scorer("roc_auc")(loans, X2, ANSWERS[Y2])
    assert auroc == pytest.approx(metrics.roc_auc_score(Y2, TRUTH2))


def test_logits_become_probabilities_and_the_classes_default_to_indices():
    classifier = keras_pcs.as_sklearn(true_binary(None))
    assert classifier.classes_.tolist() == [0, 1]
    np.testing.assert_allclose(classifier.predict_proba(X2)[:, 1], TRUTH2, atol=1e-6)


def test_the_calibration_display_draws_the_named_class(loans):
    display = calibration.CalibrationDisplay.from_estimator(
        loans, X2, ANSWERS[Y2], pos_label="defaulted", ax=Figure().subplots()
    )
    np.testing.assert_allclose(display.y_prob, TRUTH2, atol=1e-6)
    np.testing.assert_allclose(display.prob_true, display.prob_pred, atol=0.06)


@pytest.mark.parametrize("wrap", [lambda own: own, frozen.FrozenEstimator])
def test_a_fixed_threshold_applies_to_the_named_class(loans, wrap):
    decider = model_selection.FixedThresholdClassifier(
        wrap(loans), threshold=0.2, pos_label="defaulted"
    )
    decided = decider.fit(X2, ANSWERS[Y2]).predict(X2)
    np.testing.assert_array_equal(decided == "defaulted", TRUTH2 >= 0.2)


@pytest.mark.parametrize("options", [{"cv": 3}, {"cv": "prefit", "refit": False}])
def test_a_tuned_threshold_is_near_the_one_that_the_costs_imply(loans, options):
    def gain(y, decided, pos_label):
        return -np.mean((y != decided) * np.where(y == pos_label, 4, 1))

    scoring = metrics.make_scorer(gain, pos_label="defaulted")
    tuned = model_selection.TunedThresholdClassifierCV(loans, scoring=scoring, **options)
    assert tuned.fit(X2[:600], ANSWERS[Y2[:600]]).best_threshold_ == pytest.approx(0.2, abs=0.1)


def test_mapies_sets_cover_the_users_labels(fruit):
    conformal = SplitConformalClassifier(fruit, confidence_level=0.9, prefit=True)
    sets = conformal.conformalize(X[:1000], NAMES[Y[:1000]]).predict_set(X[1000:])[1][:, :, 0]
    covered = sets[fruit.classes_ == NAMES[Y[1000:], None]]
    assert covered.mean() == pytest.approx(0.9, abs=0.03)
    assert sets.sum(axis=1).mean() < 1.7


def test_mapies_risk_control_reaches_a_precision():
    classifier = keras_pcs.as_sklearn(true_binary())
    controller = BinaryClassificationController(classifier.predict_proba, "precision", 0.9)
    flagged = controller.calibrate(X2[:1000], Y2[:1000]).predict(X2[1000:]) == 1
    assert TRUTH2[1000:][flagged].mean() > 0.9 > TRUTH2[TRUTH2 > 0.5].mean()
    assert flagged.sum() > 200


def test_clones_pickles_and_pipelines_keep_the_model(fruit):
    expected = fruit.predict_proba(X[:50])
    steps = pipeline.make_pipeline(preprocessing.FunctionTransformer(), fruit)
    refitted = [base.clone(own).fit(X, NAMES[Y[::-1]]) for own in (fruit, steps)]
    for other in [*refitted, pickle.loads(pickle.dumps(fruit))]:
        np.testing.assert_allclose(other.predict_proba(X[:50]), expected, atol=1e-7)
    scores = model_selection.cross_val_score(fruit, X, NAMES[Y], cv=model_selection.KFold(2))
    assert scores.mean() == pytest.approx(fruit.score(X, NAMES[Y]))


def test_a_pickle_of_release_54366dc_predicts(fruit):
    stored = object.__new__(type(fruit))
    vars(stored).update({k: vars(fruit)[k] for k in ("model", "classes", "from_logits", "columns")})
    loaded = pickle.loads(pickle.dumps(stored))
    np.testing.assert_allclose(loaded.predict_proba(X[:50]), fruit.predict_proba(X[:50]), atol=1e-7)


def test_tables_and_lists_give_what_arrays_do(fruit):
    x = X[:50].copy()
    x[:, 0] = x[:, 0] > 0
    table = pd.DataFrame(x, columns=list("abcdef"), index=range(50, 0, -1))
    for given in [table.astype({"a": bool, "b": "Float64"}), x.tolist()]:
        np.testing.assert_allclose(fruit.predict_proba(given), fruit.predict_proba(x), atol=1e-7)


def test_texts_come_as_a_list_a_series_or_a_column():
    counts = layers.TextVectorization(vocabulary=["good", "bad"], output_mode="count")
    model = keras.Sequential([keras.Input((1,), dtype="string"), counts, layers.Dense(1)])
    model.set_weights([np.array([[0], [1], [-1]]), np.zeros(1)])
    classifier, texts = keras_pcs.as_sklearn(model), ["very good", "bad"]
    for given in [texts, pd.Series(texts), pd.DataFrame({"text": texts})]:
        assert classifier.predict(given).tolist() == [1, 0]


def test_a_tables_columns_feed_named_inputs():
    inputs = {
        "age": keras.Input((1,), name="age"),
        "city": keras.Input((1,), None, "string", name="city"),
    }
    city = layers.StringLookup(vocabulary=["Oslo", "Rome"], output_mode="one_hot")(inputs["city"])
    joined = layers.Concatenate()([inputs["age"], keras.ops.cast(city, "float32")])
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(joined))
    model.set_weights([np.array([[1], [0], [2], [-2]]), np.zeros(1)])
    classifier = keras_pcs.as_sklearn(model)
    table = pd.DataFrame({"id": [7, 8], "city": ["Oslo", "Rome"], "age": [0.5, 1.0]})
    assert classifier.predict_proba(table)[:, 1] == pytest.approx(scipy.special.expit([2.5, -1]))
    with pytest.raises(ValueError, match=r"lacks the columns \['age'\]"):
        classifier.predict(table.drop(columns="age"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["a", "b", "c"]}, "3 labels, and the model has 2 classes"),
        ({"classes": ["a", "b", "a"]}, "repeats a label"),
        ({"classes": ["a", 1]}, "all strings or all numbers"),
        ({"classes": {"a", "b"}}, "must list the labels in the order"),
        ({"from_logits": True}, "returns probabilities"),
    ],
)
def test_bad_arguments_are_refused_at_once(loans, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        keras_pcs.as_sklearn(loans.model, **options)


def test_other_models_are_refused_at_once():
    inputs = keras.Input((6,))
    with pytest.raises(ValueError, match="2 outputs"):
        keras_pcs.as_sklearn(keras.Model(inputs, [layers.Dense(3)(inputs) for _ in range(2)]))
    steps = layers.Reshape((2, 3))(inputs)
    with pytest.raises(ValueError, match="each token or pixel"):
        keras_pcs.as_sklearn(keras.Model(inputs, layers.Dense(3, "softmax")(steps)))


@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_several_labels_each_get_a_column_in_the_models_order(activation):
    model = keras.Sequential([keras.Input((6,)), layers.Dense(3, activation)])
    model.set_weights([2 * np.eye(6, 3), np.zeros(3)])
    told = None if activation else True
    classifier = base.clone(keras_pcs.as_sklearn(model, classes=NAMES, multi_label=told))
    truth = scipy.special.expit(2 * X[:200, :3])
    y = (np.random.default_rng(0).random(truth.shape) < truth).astype(int)
    assert classifier.classes_.tolist() == NAMES.tolist()
    np.testing.assert_allclose(classifier.predict_proba(X[:200]), truth, atol=1e-6)
    np.testing.assert_array_equal(classifier.predict(X[:200]), truth > 0.5)
    auroc = metrics.get_scorer("roc_auc")(classifier, X[:200], y)
    assert auroc == pytest.approx(metrics.roc_auc_score(y, truth))


class Logits(keras.Model):
    def build(self, shape):
        self.top = layers.Dense(3)
        self.top.build(shape)

    def call(self, x):
        return self.top(x)


@pytest.mark.parametrize("several", [True, False], ids=["labels", "classes"])
@pytest.mark.parametrize("last", ["Dense", "subclassed", "normalised"])
def test_calibrated_logits_say_what_they_are_for_even_after_saving(last, several, tmp_path):
    tail = [layers.LayerNormalization()] * (last == "normalised")
    model = Logits() if last == "subclassed" else keras.Sequential([layers.Dense(3), *tail])
    model(X[:1])
    model.set_weights([4 * np.eye(6, 3), *model.get_weights()[1:]])
    y = X[:256, :3] + np.random.default_rng(0).normal(size=(256, 3)) > 0 if several else Y[:256]
    calibrated = keras_pcs.calibrate(model, (X[:256], y), method="temperature", from_logits=True)
    calibrated.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"Logits": Logits})
    logits = keras.ops.convert_to_numpy(loaded(X[:9]))
    expected = scipy.special.expit(logits) if several else scipy.special.softmax(logits, axis=1)
    np.testing.assert_allclose(keras_pcs.as_sklearn(loaded).predict_proba(X[:9]), expected, 1e-5)


def test_logits_that_nothing_explains_are_refused():
    model = toys.network(3, None)
    with pytest.raises(ValueError, match="`multi_label=False` if each sample"):
        keras_pcs.as_sklearn(model)
    model.compile(loss=lambda y, z: keras.ops.sparse_categorical_crossentropy(y, z, True))
    assert not keras_pcs.as_sklearn(model).multi_label


def test_a_log_sigmoid_gives_probabilities():
    found = keras_pcs.as_sklearn(true_binary("log_sigmoid")).predict_proba(X2[:50])
    np.testing.assert_allclose(found[:, 1], TRUTH2[:50], atol=1e-6)


def test_without_scikit_learn_the_message_says_to_install_it(loans, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        keras_pcs.as_sklearn(loans.model)
