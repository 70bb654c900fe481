"""A mean of weights that each obey a constraint need not obey it."""

import keras
import numpy as np
from keras import constraints, layers

from tests import toys


def test_every_constraint_holds_in_every_candidate(tmp_path):
    keras.utils.set_random_seed(0)
    kinds = [constraints.UnitNorm(), constraints.MinMaxNorm(1.5, 1.5), constraints.NonNeg()]
    body = [layers.Dense(8, "tanh", kernel_constraint=kind) for kind in kinds]
    head = layers.Dense(3, "softmax", kernel_constraint=constraints.MaxNorm(0.7))
    model = keras.Sequential([keras.Input((toys.FEATURES,)), *body, head])
    run = toys.train(model, tmp_path, toys.problem(300, 0), toys.problem(200, 1), batch_size=8)
    result = run.search(None, batch_size=128).search(3, verbose=0)
    names = list(result.to_dict()["rows"])
    assert {"plain average", "best trial", "cool-down", "blend"} <= set(names)
    for name in names:
        unit, fixed, positive, bounded = result.candidate(name).get_weights()[:8:2]
        np.testing.assert_allclose(np.linalg.norm(unit, axis=0), 1, rtol=2e-5, err_msg=name)
        np.testing.assert_allclose(np.linalg.norm(fixed, axis=0), 1.5, rtol=2e-5, err_msg=name)
        assert positive.min() >= 0, name
        assert np.linalg.norm(bounded, axis=0).max() <= 0.7 * (1 + 2e-5), name
