"""One head of each kind that four samples, or a look at `activation`, would misread."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_pcs
from keras_pcs.models.heads.probe import is_direct
from tests import toys
from tests.one_head import read_head
from tests.sweep import checks, heads

X = toys.problem(4, 0)[0]


@pytest.mark.parametrize(
    "name",
    ["ops.softmax as the activation", "SimpleRNN", "float8", "rare offset", "rare second head"],
)
def test_it_gets_the_best_temperature(name, tmp_path):
    rng = checks.seeded(name)
    checks.check_temperature(*heads.build(name, rng), rng, tmp_path)


def test_a_search_reports_the_figures_of_a_model_with_a_rare_offset(tmp_path):
    rng = checks.seeded("rare offset")
    model, x = heads.build("rare offset", rng)
    y = checks.labels_for(np.log(checks.run(model, x)), rng)
    store = toys.drifted_store(model, tmp_path)
    run = toys.Run(model, store, toys.problem(32, 0), (x, y))
    result = run.search(None, fine_tune=None, blend=False).search(0, verbose=0)
    x = x + np.float32([9, 0, 0, 0, 0, 0])
    row = result.compare((x, y)).rows[result.to_dict()["result"]]
    found = keras_pcs.metrics.negative_log_likelihood(y, checks.run(result.model, x))
    assert row["calibrated_nll"] == pytest.approx(found, rel=1e-3)


def test_a_shift_of_the_prior_is_exact_where_a_rare_second_head_takes_over():
    model, x = heads.build("rare second head", checks.seeded("shift"))
    expected = checks.run(model, x) * [1, 2, 7]
    found = checks.run(keras_pcs.shift_prior(model, [1, 1, 1], [1, 2, 7], inputs=x), x)
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-5)


def functional(wire):
    inputs = keras.Input((6,))
    return keras.Model(inputs, wire(layers.Dense(3)(inputs), inputs))


@pytest.mark.parametrize(
    ("make", "direct"),
    [
        (toys.network, True),
        (lambda: keras.Sequential([keras.Input((6,)), toys.network(), layers.Flatten()]), True),
        (lambda: functional(lambda z, x: layers.Activation("softmax")(layers.Flatten()(z))), True),
        (lambda: functional(lambda z, x: layers.Softmax()(z, mask=x[:, :3] < 9)), False),
        (lambda: functional(lambda z, x: layers.Softmax()(ops.minimum(z, 99))), False),
        (lambda: functional(lambda z, x: layers.ReLU(negative_slope=1.0, max_value=99)(z)), False),
    ],
)
def test_only_a_head_whose_graph_leaves_doubt_costs_more_predictions(make, direct):
    model = make()
    head = read_head(model, X)
    assert head.linear is not None
    assert is_direct(model, head) == direct
