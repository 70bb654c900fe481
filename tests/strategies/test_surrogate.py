import pytest

from keras_pcs.strategies.base import Space
from keras_pcs.strategies.surrogate import Surrogate

LINE = Space((101,), (1.0,))


def told(scores, space=LINE):
    surrogate = Surrogate(space)
    for index, score in scores.items():
        surrogate.add((index,), None if score is None else (score,))
    return surrogate


def parabola(step):
    return {index: (index - 33) ** 2 for index in range(0, 101, step)}


def untried(scores):
    return [(index,) for index in range(101) if index not in scores]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 5), (1e12, -1e15)])
def test_finds_the_minimum_between_trials_at_any_scale(scale, shift):
    scores = {index: scale * score + shift for index, score in parabola(10).items()}
    surrogate = told(scores)
    assert surrogate.best == (30,)
    assert abs(surrogate.choose(untried(scores), [])[0] - 33) <= 1


@pytest.mark.parametrize("accident", [None, 1e300])
def test_one_accident_does_not_hide_the_minimum(accident):
    scores = parabola(10) | {100: accident}
    assert abs(told(scores).choose(untried(scores), [])[0] - 33) <= 3


def test_a_pending_trial_sends_the_next_one_elsewhere():
    surrogate, candidates = told({0: 1.0, 48: 0.0, 52: 0.0, 100: 1.0}), [(35,), (65,)]
    assert surrogate.choose(candidates, [(36,)]) == (65,)
    assert surrogate.choose(candidates, [(64,)]) == (35,)


def test_equal_scores_leave_the_choice_to_the_first_draw():
    assert told({0: 2.0, 50: 2.0, 70: None}).choose([(9,), (90,)], []) == (9,)


def test_the_best_trial_is_by_the_weighted_sum():
    surrogate = Surrogate(Space((3,), (1.0, 25.0)))
    for index, terms in enumerate([None, (0.1, 0.1), (0.5, 0.0)]):
        surrogate.add((index,), terms)
    assert surrogate.best == (2,)
