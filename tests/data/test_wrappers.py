"""A `SKLearnClassifier` with its own labels gives what its model gives with one-hot rows."""

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import keras_pcs
from keras_pcs.search.search import study_of
from tests import toys

NAMES = np.array(["apple", "fig", "pear"])
COLUMNS = list("abcdef")


def plain(seed):
    x, y = toys.problem(160, seed)
    return x, np.eye(3)[y]


def own(seed, labels=NAMES):
    """The same samples as a user has them."""
    x, y = toys.problem(160, seed)
    return pd.DataFrame(x, columns=COLUMNS), pd.Series(labels[y], index=range(160, 0, -1))


def fitted(data, **options):
    def build(X, y):
        model = toys.network()
        model.compile(keras.optimizers.Adam(0.01), "categorical_crossentropy")
        return model

    return keras.wrappers.SKLearnClassifier(build).fit(*data, epochs=3, verbose=0, **options)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def wrapper(store):
    return fitted(own(1), callbacks=[keras_pcs.PredecessorCheckpoint(store)])


def test_a_search_and_its_saved_result_read_the_users_labels(wrapper, store, tmp_path):
    searches = [
        keras_pcs.PredecessorCombinationSearch(
            model, store, train_data=data(1), validation_data=data(2), holdout=data(3), blend=False
        )
        for model, data in [(wrapper, own), (wrapper.model_, plain)]
    ]
    assert study_of(searches[0]).data.class_names == NAMES.tolist()
    result, expected = (search.search(0, verbose=0) for search in searches)
    assert toys.same_weights(result.model.get_weights(), expected.model.get_weights())
    assert result.to_dict()["rows"] == expected.to_dict()["rows"]

    result.save(tmp_path)
    x, y = own(4)
    rows = keras_pcs.load_result(tmp_path).compare((x[COLUMNS[::-1]], y.astype("category"))).rows
    assert rows == expected.compare(plain(4)).rows


def test_whole_numbers_are_labels_and_not_indices():
    wrapper, weights = fitted(own(1, labels := np.array([1, 2, 5]))), np.arange(160) % 3
    given = keras_pcs.calibrate(wrapper, (*own(2, labels), weights))
    expected = keras_pcs.calibrate(wrapper.model_, (*plain(2), weights))
    assert toys.same_weights(given.get_weights(), expected.get_weights())


def test_decisions_take_the_wrappers_classes_and_columns(wrapper):
    x = own(2)[0]
    classifier = keras_pcs.as_sklearn(wrapper)
    np.testing.assert_array_equal(classifier.predict(x[COLUMNS[::-1]]), wrapper.predict(x))
    shifted = keras_pcs.shift_prior(wrapper, [1, 1, 1], {"pear": 4, "apple": 1, "fig": 1})
    change = shifted.get_weights()[-1] - wrapper.model_.get_weights()[-1]
    assert change == pytest.approx(np.log([1, 1, 4]), abs=1e-6)


def test_what_the_wrapper_could_not_read_is_refused_by_name(wrapper):
    x, y = own(2)
    for data, message in [
        ((x, y.replace("fig", "plum")), r"not fitted on: \['plum'\]"),
        ((x, y.where(y != "fig")), r"not fitted on: \[nan"),
        ((x.drop(columns="c"), y), r"lacks the columns \['c'\]"),
        ((x, y[:-1]), "unequal lengths"),
        (x, "needs labels"),
        (iter([(x, y)]), "comes in batches"),
    ]:
        with pytest.raises(ValueError, match=message):
            keras_pcs.calibrate(wrapper, data)
    with pytest.raises(ValueError, match="is not fitted"):
        keras_pcs.calibrate(keras.wrappers.SKLearnClassifier(toys.network), (x, y))
    with pytest.raises(TypeError, match=r"pass `pipeline\[-1\]`"):
        keras_pcs.calibrate(make_pipeline(wrapper), (x, y))
