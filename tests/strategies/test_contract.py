"""What every strategy promises to the search."""

import dataclasses
import itertools
import json
import math
import random

import keras
import numpy as np
import pytest

from keras_pcs.strategies import GumbelSearch, RandomSearch
from keras_pcs.strategies.base import Space
from keras_pcs.strategies.settings import PRESETS

STRATEGIES = {
    "random": RandomSearch(),
    "gumbel": GumbelSearch(warmup_trials=3),
    "published": dataclasses.replace(GumbelSearch(preset="published"), warmup_trials=3),
}


@pytest.fixture(params=STRATEGIES)
def strategy(request, monkeypatch):
    # The contract holds however well the estimator fits, so the fits are kept short.
    for name, settings in PRESETS.items():
        short = dataclasses.replace(settings, warmup_steps=5, refit_steps=2)
        monkeypatch.setitem(PRESETS, name, short)
    return STRATEGIES[request.param]


def run(proposer, num_trials, terms_of):
    asked = []
    for _ in range(num_trials):
        asked.append(proposer.ask())
        proposer.tell(asked[-1], terms_of(asked[-1]))
    return asked


def everything(sizes):
    return list(itertools.product(*map(range, sizes)))


def test_settings_are_frozen_and_fit_in_json(strategy):
    fields = json.loads(json.dumps(dataclasses.asdict(strategy)))
    assert type(strategy)(**fields) == strategy
    with pytest.raises(dataclasses.FrozenInstanceError):
        strategy.warmup_trials = 1


@pytest.mark.parametrize("sizes", [(1,), (9,), (5, 1, 2, 3)], ids=str)
def test_proposes_every_combination_once_and_then_none(strategy, sizes):
    proposer = strategy.start(Space(sizes, (1.0, 25.0)), seed=0)
    asked = run(proposer, math.prod(sizes), lambda indices: (sum(indices) / 10, 0.02))
    assert sorted(asked) == everything(sizes)
    assert all(type(index) is int for indices in asked for index in indices)
    assert proposer.ask() is None
    assert proposer.ask() is None


def test_pending_and_foreign_trials_are_not_proposed(strategy):
    sizes = (4, 3, 3)
    proposer = strategy.start(Space(sizes, (1.0,)), seed=0)
    foreign = everything(sizes)[::7]
    for indices in foreign:
        proposer.tell(np.array(indices), [sum(indices)])
    proposer.tell(foreign[0], [0.5])
    asked = []
    while pending := list(itertools.islice(iter(proposer.ask, None), 4)):
        asked += pending
        # The first of each four is never answered.
        for indices in reversed(pending[1:]):
            proposer.tell(indices, [sum(indices)])
    assert sorted(asked + foreign) == everything(sizes)


def test_survives_failures_in_a_huge_space(strategy):
    proposer = strategy.start(Space((50,) * 12, (1.0,)), seed=0)
    outcomes = [None] * 5 + [[1.0], None, [math.nan], [-math.inf], [1.0], [-3e9], [7.0], None]
    results = iter(outcomes)
    asked = run(proposer, len(outcomes), lambda _: next(results))
    assert len(set(asked)) == len(outcomes)
    assert np.shape(asked) == (len(outcomes), 12)
    assert 0 <= np.min(asked) <= np.max(asked) < 50


def test_depends_on_its_seed_and_on_no_global_state(strategy):
    space = Space((20, 7), (1.0,))

    def search():
        return run(strategy.start(space, seed=3), 15, lambda indices: [indices[0] / 20])

    def draw_from_global_generators():
        from_keras = keras.ops.convert_to_numpy(keras.random.uniform(()))
        return random.random(), np.random.random(), float(from_keras)  # noqa: NPY002

    keras.utils.set_random_seed(1)
    undisturbed = draw_from_global_generators()
    keras.utils.set_random_seed(1)
    first = search()
    assert draw_from_global_generators() == undisturbed

    keras.utils.set_random_seed(2)
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_float16")
    try:
        assert search() == first
    finally:
        keras.config.set_dtype_policy(policy)

    other = strategy.start(space, seed=4)
    assert [other.ask() for _ in range(3)] != first[:3]


@pytest.mark.parametrize(
    ("indices", "terms", "message"),
    [
        ((0,), [1.0], "one index for each block"),
        ((0, 3), [1.0], "one index for each block"),
        ((-1, 0), [1.0], "one index for each block"),
        ((0, 0), [1.0, 2.0], "one for each term weight"),
    ],
)
def test_refuses_a_trial_from_another_space(strategy, indices, terms, message):
    with pytest.raises(ValueError, match=message):
        strategy.start(Space((2, 3), (1.0,)), seed=0).tell(indices, terms)


@pytest.mark.parametrize(
    ("sizes", "term_weights"), [((), (1.0,)), ((2, 0), (1.0,)), ((2,), ()), ((2,), (math.nan,))]
)
def test_refuses_an_empty_or_unscorable_space(sizes, term_weights):
    with pytest.raises(ValueError, match="A space needs"):
        Space(sizes, term_weights)
