"""A sibling starts afresh, unless the user's run was a fine-tune."""

import keras
import numpy as np
import pytest

from keras_pcs.search.search import study_of
from keras_pcs.stages.further.starts import sibling_start
from tests import toys


def study(model, folder):
    run = toys.train(model, folder, toys.problem(200, 1), toys.problem(200, 2), epochs=3)
    return study_of(run.search(None))


def test_new_weights_follow_the_seed_and_leave_frozen_ones_and_the_user_alone(tmp_path):
    model = toys.network()
    model.get_layer("first").trainable = False
    own, seed = study(model, tmp_path), model.get_layer("head").kernel_initializer.seed
    (first, is_new), (again, _), (other, _) = (sibling_start(own, s) for s in (1, 1, 2))
    assert is_new
    assert list(first.weights) == [2, 3, 4, 5]
    assert toys.same_weights(first.weights.values(), again.weights.values())
    for rival in (other.weights[2], model.get_weights()[2]):
        assert abs(np.corrcoef(first.weights[2].ravel(), rival.ravel())[0, 1]) < 0.1
    assert model.get_layer("head").kernel_initializer.seed == seed


@pytest.mark.filterwarnings("ignore:The temperature fit reached its bound")
def test_a_fine_tune_is_known_by_its_weights(tmp_path):
    model = toys.oracle()
    model.compile(keras.optimizers.Adam(1e-3), toys.LOSS)
    start, is_new = sibling_start(study(model, tmp_path), 1)
    assert not is_new
    assert (set(start.combination.values()), dict(start.weights)) == ({1}, {})
